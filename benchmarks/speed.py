"""Speed and memory through the command line. Run it on an idle machine.

    python benchmarks/speed.py [peer] [folder] [resume] [fusion] [help]

`peer` needs ffmpeg on PATH, and `fusion` FFDNet's weights.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import av
from mosaics import SAMPLE, mosaic_frames

COMMAND = [sys.executable, "-m", "streamdenoise"]
ENCODER = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "20"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(*command: object) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return Cost(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6)


def denoising(source: Path, *flags: object) -> Cost:
    output = source.with_stem(source.stem + "-out")
    return cost_of(*COMMAND, "run", source, "-o", output, "--overwrite", "--device", "cpu", *flags)


def footage(path: Path, frames: int, tiles: int = 1, rate: int = 25) -> Path:
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate, {"preset": "veryfast", "bf": "0"})
        stream.width, stream.height = 640 * tiles, 360 * tiles
        stream.bit_rate = 12_000_000 * tiles**2 // 9 * rate // 25
        for mosaic in mosaic_frames(frames, tiles, "yuv444p"):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(mosaic, "yuv444p")))
        file.mux(stream.encode())
    return path


def peer(folder: Path, arguments: argparse.Namespace) -> None:
    for frames in (arguments.frames // 10, arguments.frames):
        clip = footage(folder / f"{frames}.mp4", frames, arguments.tiles)
        theirs = cost_of("ffmpeg", "-y", "-i", clip, "-vf", "hqdn3d", *ENCODER, folder / "o.mp4")
        ours = denoising(clip, "--preset", "veryfast", "--crf", 20)
        print(
            f"{360 * arguments.tiles}p, {frames} frames: {frames / ours.seconds:.1f} fps in "
            f"{ours.megabytes:.0f} MB; hqdn3d {frames / theirs.seconds:.1f} fps; "
            f"ratio {theirs.seconds / ours.seconds:.2f}"
        )


def folder(folder: Path, arguments: argparse.Namespace) -> None:
    (card := folder / "card").mkdir()
    for index in range(arguments.clips):
        shutil.copy(SAMPLE, card / f"{index}.mp4")
    (folder / "list.txt").write_text("".join(f"file '{clip}'\n" for clip in card.iterdir()))
    joined = ["-f", "concat", "-safe", "0", "-i", folder / "list.txt", "-c", "copy"]
    cost_of("ffmpeg", *joined, folder / "whole.mp4")
    many, one = denoising(card).seconds, denoising(folder / "whole.mp4").seconds
    print(
        f"{arguments.clips} clips: {many:.1f} s; as one file: {one:.1f} s; ratio {many / one:.2f}"
    )


def resume(folder: Path, _: argparse.Namespace) -> None:
    """Output to a pipe cannot be resumed, so it shows the cost of doing without pieces."""
    clip = footage(folder / "minute.mkv", 1500)
    pieces = min(denoising(clip).seconds for _ in range(2))
    piped = min(
        cost_of(*COMMAND, "run", clip, "-o", "-", "--device", "cpu").seconds for _ in range(2)
    )
    print(f"resumable: {pieces:.1f} s; not: {piped:.1f} s; ratio {pieces / piped:.3f}")


def fusion(folder: Path, arguments: argparse.Namespace) -> None:
    """Each time is that of 25 frames less that of one, which leaves out the start-up."""
    clips = [footage(folder / f"{frames}.mp4", frames) for frames in (25, 1)]
    times = []
    for flags in (["--temporal"], ["--no-temporal", "--sigma", 20]):
        long, short = (denoising(c, "--model", arguments.ffdnet, *flags).seconds for c in clips)
        times.append((long - short) / 24)
    print("FFDNet at 360p: {:.3f} s a frame fused; {:.3f} s alone".format(*times), end="; ")
    print(f"ratio {times[0] / times[1]:.2f}")


def help_time(*_: object) -> None:
    print(f"--help: {min(cost_of(*COMMAND, '--help').seconds for _ in range(5)):.2f} s")


BENCHMARKS = {"peer": peer, "folder": folder, "resume": resume, "fusion": fusion, "help": help_time}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", default=["peer"], help=", ".join(BENCHMARKS))
    parser.add_argument("--frames", type=int, default=750)
    parser.add_argument("--tiles", type=int, default=3, help="1 for 360p, 3 for 1080p, 6 for 4K")
    parser.add_argument("--clips", type=int, default=100)
    parser.add_argument("--ffdnet", default="ffdnet", help="the model's name, or its weights")
    arguments = parser.parse_args()
    for name in arguments.benchmarks:
        with tempfile.TemporaryDirectory() as scratch:
            BENCHMARKS[name](Path(scratch), arguments)
