"""Work on files: one or many, in resumable pieces, here or on workers."""
