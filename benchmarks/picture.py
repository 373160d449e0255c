"""Picture quality beyond the scorecard's means. It needs the scorecard's clips.

python benchmarks/picture.py [clips] [mosaic] [sizes] [--models MODEL...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scorecard import footage
from staging import cleaned

import streamdenoise

# Which clip lies at each place of a 1080p picture.
MOSAIC = [[0, 1, 2], [3, 4, 5], [2, 0, 4]]


def paths(condition):
    return [footage.noisy_file(clip, condition) for clip in sorted(footage.CLIPS.glob("*.mkv"))]


def read(condition):
    return [footage.read(path) for path in paths(condition)]


def clips(model):
    """The scorecard's means, and each condition's worst clip."""
    for condition in [*footage.CONDITIONS, "clean"]:
        before, after = np.array(
            [
                [[*footage.measure(x, clean).values()] for x in (noisy, cleaned(noisy, model))]
                for noisy, clean in zip(read(condition), read("clean"), strict=True)
            ]
        ).swapaxes(0, 1)
        means = " / ".join(f"{mean:.2f}" for mean in after.mean(0))
        worst = "lowest" if condition == "clean" else "least gain"
        overall, moving, _ = (after if condition == "clean" else after - before).min(0)
        print(f"{model}, {condition}: {means}; {worst} {overall:.2f} / {moving:.2f}", flush=True)


def tiled(parts):
    def frame(moments):
        planes = zip(*map(footage.planes, moments), strict=True)
        joined = [np.block([[plane[clip] for clip in row] for row in MOSAIC]) for plane in planes]
        return np.concatenate([plane.ravel() for plane in joined]).reshape(-1, joined[0].shape[1])

    return np.stack([frame(moments) for moments in zip(*parts, strict=True)])


def mosaic(model):
    noisy, clean = read("camera"), tiled(read("clean"))
    apart = footage.psnr(tiled([cleaned(clip, model) for clip in noisy]), clean)
    whole = footage.psnr(cleaned(tiled(noisy), model), clean)
    print(f"{model}, camera: clip by clip {apart:.2f} dB; as one 1080p picture {whole:.2f} dB")


def sizes(model):
    """With the default encoder, against the noisy clip through the same one."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.mp4")

        def size(path, **options):
            return streamdenoise.denoise(path, output, overwrite=True, **options).output_bytes

        for condition in ("sensor", "mild", "camera", "night"):
            shares = [size(p, model=model) / size(p, strength=0) for p in paths(condition)]
            print(f"{model}, {condition}: {np.mean(shares):.0%} of the size", flush=True)
        losses, shares = [], []
        for path, clean in zip(paths("camera"), read("clean"), strict=True):
            shares.append(size(path, model=model) / path.stat().st_size)
            results = cleaned(footage.read(path), model), footage.read(output)
            losses.append(footage.psnr(results[0], clean) - footage.psnr(results[1], clean))
    print(
        f"{model}, camera: the encoder loses {np.mean(losses):.2f} dB, at worst {max(losses):.2f}, "
        f"in at most {max(shares):.0%} of the input's bytes"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (clips, mosaic, sizes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--models", nargs="+", default=["fast", "quality"])
    arguments = parser.parse_args()
    for name in arguments.parts:
        for model in arguments.models:
            parts[name](model)
