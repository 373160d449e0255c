"""A page that shows what denoising would do to a recording, before the whole of it is done."""
