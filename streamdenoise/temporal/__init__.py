"""Motion between frames: optical flow, scene cuts and warping."""
