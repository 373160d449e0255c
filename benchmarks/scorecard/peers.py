#!/usr/bin/env python3
"""Tune each peer's strengths per clip against the clean clip, and record its best in peers.json.

Needs ffmpeg on PATH. V-BM3D and MVTools need Python 3.12 with vapoursynth==77,
vapoursynth-bm3dcpu and vapoursynth-mvtools; FFDNet needs torch.

    peers.py hqdn3d nlmeans vbm3d [--clips DIR]
"""

import argparse
import functools
import json
import subprocess
from collections.abc import Callable
from pathlib import Path

import footage
import numpy as np

Peer = Callable[[np.ndarray, float], np.ndarray]


def ffmpeg(graph: Callable[[float], str]) -> Peer:
    def run(clip: np.ndarray, strength: float) -> np.ndarray:
        size = f"{clip.shape[2]}x{clip.shape[1] * 2 // 3}"
        raw = ["-f", "rawvideo", "-pix_fmt", "yuv420p"]
        command = ["ffmpeg", "-v", "error", *raw, "-s", size, "-i", "-"]
        command += ["-vf", graph(strength), *raw, "-"]
        done = subprocess.run(command, input=clip.tobytes(), stdout=subprocess.PIPE, check=True)
        return np.frombuffer(done.stdout, "u1").reshape(clip.shape)

    return run


def vapoursynth(graph: Callable) -> Peer:
    def run(clip: np.ndarray, strength: float) -> np.ndarray:
        import vapoursynth as vs

        def fill(n: int, f: vs.VideoFrame) -> vs.VideoFrame:
            frame = f.copy()
            for index, plane in enumerate(footage.planes(clip[n])):
                np.copyto(np.asarray(frame[index]), plane)
            return frame

        width, height = clip.shape[2], clip.shape[1] * 2 // 3
        blank = vs.core.std.BlankClip(None, width, height, vs.YUV420P8, len(clip))
        frames = graph(vs, blank.std.ModifyFrame(blank, fill), strength).frames()
        flat = [np.concatenate([np.asarray(f[i]).ravel() for i in range(3)]) for f in frames]
        return np.stack(flat).reshape(clip.shape)

    return run


def vbm3d(vs, source, sigma: float):
    """Both passes, over five frames."""
    noisy = source.resize.Point(format=vs.YUV420PS)
    basic = noisy.bm3dcpu.BM3Dv2(sigma=[sigma] * 3, radius=2)
    final = noisy.bm3dcpu.BM3Dv2(ref=basic, sigma=[sigma] * 3, radius=2)
    return final.resize.Point(format=vs.YUV420P8)


def mvtools(vs, source, strength: float):
    """Degrain over seven frames, with motion searched on a blurred copy."""
    mv = vs.core.mv
    search = mv.Super(source.std.Convolution([1, 2, 1, 2, 4, 2, 1, 2, 1]), pel=2)
    vectors = [
        mv.Analyse(search, isb=backward, delta=delta, blksize=16, overlap=8, truemotion=False)
        for delta in (1, 2, 3)
        for backward in (True, False)
    ]
    return mv.Degrain3(
        source, mv.Super(source, pel=2), *vectors, thsad=int(strength * 60), thscd1=2000
    )


def ffdnet(clip: np.ndarray, sigma: float) -> np.ndarray:
    """The authors' colour FFDNet, frame by frame."""
    import torch
    from torch.nn import functional

    state = torch.load(footage.CLIPS.parents[1] / "weights/ffdnet_color.pth", weights_only=True)
    tensors = [t.bfloat16() for t in state.values()]
    result = []
    for frame in clip:
        x = functional.pixel_unshuffle(torch.from_numpy(footage.to_rgb(frame)).permute(2, 0, 1), 2)
        x = torch.cat([x, torch.full_like(x[:1], sigma / 255)])[None]
        x = x.to(torch.bfloat16, memory_format=torch.channels_last)
        for index in range(0, len(tensors), 2):
            x = functional.conv2d(x.relu_() if index else x, *tensors[index : index + 2], padding=1)
        rgb = functional.pixel_shuffle(x[0].float(), 2).permute(1, 2, 0).contiguous()
        result.append(footage.from_rgb(rgb.numpy()))
    return np.stack(result)


# Each peer, and how many frames its tuning needs.
PEERS: dict[str, tuple[Peer, int]] = {
    "input": (lambda clip, _: clip, 1),
    "hqdn3d": (ffmpeg(lambda s: f"hqdn3d={s}:{s}:{s * 1.5}:{s * 1.5}"), 30),
    "atadenoise": (
        ffmpeg(
            lambda s: (
                "atadenoise="
                + ":".join(f"{p}a={min(s / 128, 0.3)}:{p}b={s / 64}" for p in range(3))
            )
        ),
        30,
    ),
    "nlmeans": (ffmpeg(lambda s: f"nlmeans=s={min(max(s, 1), 30)}"), 2),
    "mvtools": (vapoursynth(mvtools), 10),
    "vbm3d": (vapoursynth(vbm3d), 7),
    "ffdnet": (ffdnet, 2),
}


def climb(score: Callable[[int], float]) -> int:
    best = 0
    for direction in (1, -1):
        while abs(best) < 13 and score(best + direction) > score(best):
            best += direction
    return best


def tuned(peer: Peer, noisy: np.ndarray, clean: np.ndarray, frames: int) -> dict[str, float]:
    """The peer's figures with luma and chroma each at its best strength for PSNR."""
    start = (len(noisy) - frames) // 3
    window = slice(start, start + frames)
    trial = functools.cache(lambda step: peer(noisy[window], 10 * 1.25**step))
    whole = functools.cache(lambda step: peer(noisy, 10 * 1.25**step))
    height = clean.shape[1] * 2 // 3
    result, strengths = np.empty_like(noisy), {}
    for name, rows in (("luma", slice(height)), ("chroma", slice(height, None))):
        step = climb(lambda s, rows=rows: footage.psnr(trial(s)[:, rows], clean[window, rows]))
        result[:, rows] = whole(step)[:, rows]
        strengths[name] = 10 * 1.25**step
    return {**footage.measure(result, clean), **strengths}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="+", choices=PEERS)
    parser.add_argument("--clips", type=Path, default=footage.CLIPS)
    args = parser.parse_args()
    record = args.clips / "peers.json"
    table = json.loads(record.read_text()) if record.exists() else {}
    for name in args.peers:
        peer, frames = PEERS[name]
        for condition in footage.CONDITIONS:
            for path in sorted(args.clips.glob("*.mkv")):
                clean, noisy = footage.read(path), footage.read(footage.noisy_file(path, condition))
                row = tuned(peer, noisy, clean, frames)
                cell = table.setdefault(name, {}).setdefault(condition, {})
                cell[path.stem] = {key: round(value, 2) for key, value in row.items()}
            record.write_text(json.dumps(table, indent=1))


if __name__ == "__main__":
    main()
