"""Every CUDA test, failing where it would skip, and then each denoiser's speed alone at 1080p.

python benchmarks/gpu.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from mosaics import mosaic_file
from stages import frames_of, model_named, seconds_each

MODELS = {
    "fast": {},
    "quality": {},
    "drunet": {"temporal": False, "sigma": 20},
    "rrednet": {"temporal": False, "passes": 1},
}

if __name__ == "__main__":
    tests = [sys.executable, "-m", "pytest", "-m", "cuda", Path(__file__).parents[1] / "tests"]
    if subprocess.run(tests, env=os.environ | {"STREAMDENOISE_REQUIRE_CUDA": "1"}).returncode:
        sys.exit(1)
    with tempfile.TemporaryDirectory() as scratch:
        frames, form = frames_of(mosaic_file(Path(scratch), 100, 3), "cuda")
        for name, options in MODELS.items():
            push = model_named(name, Path(scratch), device="cuda", **options).denoiser(form).push
            seconds = seconds_each(push, frames, 10, torch.cuda.synchronize)
            print(f"{name} on {torch.cuda.get_device_name()}: {1 / seconds:.0f} fps")
