"""Speed and memory, beside the peers. Run it on an idle machine; it takes about 20 minutes.

    python benchmarks/speed.py [PART...] [--vapoursynth PYTHON]

It needs ffmpeg on PATH. MVTools and V-BM3D need a Python set up as scorecard/peers.py says.
Whole runs include start-up, and encode with x264 at preset veryfast and CRF 20.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import mosaics
from mosaics import SAMPLE

HERE, COMMAND = Path(__file__).parent, [sys.executable, "-m", "streamdenoise"]
ENCODER = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "20"]
OUR_ENCODER = ["--codec", "h264", "--preset", "veryfast", "--crf", "20"]
# Each case's frames, tiles, whether its camera is fixed, and depth.
CASES = {
    "360p, 2 s": (50, 1, False, 8),
    "360p": (1500, 1, False, 8),
    "720p": (750, 2, False, 8),
    "1080p, 3 s": (75, 3, False, 8),
    "1080p": (750, 3, False, 8),
    "1080p, fixed camera": (750, 3, True, 8),
    "1080p, 10 bits": (375, 3, False, 10),
    "4K": (200, 6, False, 8),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def mosaic_file(*arguments):
    """In another process, because a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1) as other:
        return other.submit(mosaics.mosaic_file, *arguments).result()


def cost_of(*command, **environment):
    started = time.perf_counter()
    quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    process = subprocess.Popen(list(map(str, command)), env=os.environ | environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return Cost(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6)


def denoising(source, *flags, **environment):
    output = ["-o", source.with_stem(source.stem + "-out"), "--overwrite"]
    words = ["run", source, *output, "--device", "cpu", *OUR_ENCODER, *flags]
    return cost_of(*COMMAND, *words, **environment)


def filtering(source, graph):
    return cost_of("ffmpeg", "-y", "-i", source, "-vf", graph, *ENCODER, source.with_stem("peer"))


def show(name, frames, cost, more=""):
    figures = f"{frames / cost.seconds:.2f} fps, {cost.seconds:.1f} s, {cost.megabytes:.0f} MB"
    print(f"{name}: {figures}{more}", flush=True)


def start(folder, _):
    print(f"--help: {min(cost_of(*COMMAND, '--help').seconds for _ in range(5)):.2f} s")
    clip = mosaic_file(folder, 2)
    first, later = (denoising(clip, XDG_CACHE_HOME=folder / "kernels").seconds for _ in range(2))
    print(f"two frames at 360p: {later:.1f} s; the first time after installing: {first:.1f} s")
    denoising(clip)


def fast(folder, arguments):
    for name in arguments.cases:
        clip, frames = mosaic_file(folder, *CASES[name]), CASES[name][0]
        theirs, ours = filtering(clip, "hqdn3d"), denoising(clip)
        beside = f"; hqdn3d {frames / theirs.seconds:.1f} fps"
        show(f"fast, {name}", frames, ours, f"{beside}; ratio {theirs.seconds / ours.seconds:.2f}")
        if name == "1080p":
            show("  held to AVX2", frames, denoising(clip, ONEDNN_MAX_CPU_ISA="AVX2"))


def peers(folder, arguments):
    show("nlmeans, 1080p", 12, filtering(mosaic_file(folder, 12, 3), "nlmeans=s=10"))
    for name, frames in (("mvtools", 75), ("vbm3d", 25)) if arguments.vapoursynth else ():
        script, clip = HERE / "scorecard/peer_run.py", mosaic_file(folder, frames, 3)
        cost = cost_of(arguments.vapoursynth, script, name, clip, folder / "peer.mp4")
        show(f"{name}, 1080p", frames, cost)


def quality(folder, _):
    for name, frames, tiles in (("360p", 750, 1), ("1080p", 200, 3), ("4K", 60, 6)):
        cost = denoising(mosaic_file(folder, frames, tiles), "--model", "quality")
        show(f"quality, {name}", frames, cost)


def folders(folder, arguments):
    (card := folder / "card").mkdir()
    for index in range(arguments.clips):
        shutil.copy(SAMPLE, card / f"{index}.mp4")
    (folder / "list.txt").write_text("".join(f"file '{clip}'\n" for clip in card.iterdir()))
    joined = ["-f", "concat", "-safe", "0", "-i", folder / "list.txt", "-c", "copy"]
    cost_of("ffmpeg", *joined, folder / "whole.mp4")
    many, one = denoising(card).seconds, denoising(folder / "whole.mp4").seconds
    print(f"{arguments.clips} clips: {many:.1f} s; one file: {one:.1f} s; ratio {many / one:.2f}")


def resume(folder, _):
    """Output to a pipe cannot be resumed, so it shows the cost of doing without pieces."""
    clip = mosaic_file(folder, 1500)
    piping = [*COMMAND, "run", clip, "-o", "-", "--device", "cpu", *OUR_ENCODER]
    times = [(denoising(clip).seconds, cost_of(*piping).seconds) for _ in range(3)]
    pieces, piped = map(min, zip(*times, strict=True))
    print(f"resumable: {pieces:.1f} s; not: {piped:.1f} s; ratio {pieces / piped:.3f}")


def script(name, *words):
    return lambda *_: subprocess.run([sys.executable, HERE / name, *words], check=True)


PARTS = {part.__name__: part for part in (start, fast, peers, quality, folders, resume)}
PARTS |= {name: script("stages.py", name) for name in ("stages", "api", "models", "fusion")}
PARTS["live"] = script("live.py")

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="for fast")
    parser.add_argument("--clips", type=int, default=100, help="for folders")
    parser.add_argument("--vapoursynth", metavar="PYTHON")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.parts:
            PARTS[name](Path(scratch), arguments)
