"""A live feed through a real MediaMTX, measured from outside. It needs the `test` extra.

    python benchmarks/live.py [pace] [recovery] [soak]

Run `pace` and `recovery` on an idle machine.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from datetime import datetime
from pathlib import Path

import av
import numpy as np
import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from commands import COMMAND, wait_until
from mosaics import mosaic_frames
from recordings import packets_of, write_video
from servers import Camera, Server, free_port

CLIP_FRAMES, KEYFRAME_EVERY = 100, 50
# Each frame carries its number in binary, as squares along its top edge.
BITS, SQUARE = 7, 16


def clip(tiles):
    frames = list(mosaic_frames(CLIP_FRAMES, tiles, "rgb24"))
    for number, frame in enumerate(frames):
        for bit in range(BITS):
            frame[:SQUARE, bit * SQUARE : (bit + 1) * SQUARE] = 255 * (number >> bit & 1)
    options = {"preset": "veryfast", "bf": "0", "g": str(KEYFRAME_EVERY), "sc_threshold": "0"}
    options |= {"maxrate": f"{tiles**2}M", "bufsize": f"{tiles**2}M"}
    return write_video("clip.mov", frames, options=options, audio="pcm_mulaw")


def number_of(frame):
    row = frame.to_ndarray(format="gray")[SQUARE // 2, SQUARE // 2 :: SQUARE]
    return sum(int(row[bit] > 128) << bit for bit in range(BITS))


class Viewer(threading.Thread):
    """Notes when each packet arrives. Decoding waits until afterwards, to leave the cores free."""

    def __init__(self, url):
        super().__init__(daemon=True)
        self.url, self.packets = url, []
        self.start()

    def run(self):
        options = {"rtsp_transport": "tcp", "probesize": "32", "analyzeduration": "1"}
        while not self.packets:
            with contextlib.suppress(av.FFmpegError), av.open(self.url, options=options) as feed:
                self.decoder = feed.streams.video[0].codec_context
                for packet in feed.demux(video=0):
                    self.packets.append((time.time(), packet))
            time.sleep(0.1)

    def sightings(self):
        for moment, packet in self.packets:
            with contextlib.suppress(av.FFmpegError):
                yield from ((moment, number_of(frame)) for frame in self.decoder.decode(packet))


@contextlib.contextmanager
def denoising(*words):
    with open("log.txt", "w") as log:
        process = subprocess.Popen([*COMMAND, "run", *map(str, words)], stderr=log)
    try:
        yield process
    finally:
        process.kill()


def logged(words):
    return Path("log.txt").read_text().count(words)


def pace(server, arguments):
    outputs = ["-o", "a.mp4", "-o", server.url("out"), "--original", "b.mkv", "--report", "r.json"]
    outputs += ["--metrics", port := free_port()]
    with (
        Camera(clip(arguments.tiles), server.url("in")),
        denoising(server.url("in"), *outputs, *arguments.flags.split()) as run,
    ):
        before, after = Viewer(server.url("in")), Viewer(server.url("out"))
        wait_until(lambda: after.packets)
        process = psutil.Process(run.pid)
        process.cpu_percent()
        time.sleep(arguments.seconds)
        load, memory = process.cpu_percent(), process.memory_info().rss / 1e6
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as metrics:
            within = float(re.findall(r"delay_seconds\S* ([\d.]+)", metrics.read().decode())[0])
        server.freeze()
        time.sleep(1)
        signalled = time.monotonic()
        run.terminate()
        run.wait()
        stopping = time.monotonic() - signalled
    server.kill()
    before.join()
    after.join()
    sent = list(before.sightings())
    delays = [
        moment - max(earlier)
        for moment, number in after.sightings()
        if (earlier := [then for then, other in sent if other == number and then < moment])
    ]
    (figures,) = json.loads(Path("r.json").read_text())["cameras"].values()
    print(
        f"{360 * arguments.tiles}p: {figures['frames']} frames, {figures['bypassed']} bypassed, "
        f"{figures['dropped']} dropped; {load:.0f}% of a core, {memory:.0f} MB\n"
        f"from packet in to packet out: 95th percentile {within * 1000:.0f} ms\n"
        f"from the camera's viewer to ours: median {np.median(delays) * 1000:.0f} ms, "
        f"95th percentile {np.quantile(delays, 0.95) * 1000:.0f} ms\n"
        f"SIGTERM with the server frozen: {stopping:.1f} s"
    )


def recovery(server, arguments):
    def size():
        return Path("a.mp4").stat().st_size if Path("a.mp4").exists() else 0

    def began():
        with av.open("a.mp4") as file:
            return datetime.fromisoformat(file.metadata["creation_time"]).timestamp()

    camera, returns = Camera(clip(arguments.tiles), server.url("in")), []
    with denoising(server.url("in"), "-o", "a.mp4") as run, camera:
        wait_until(lambda: size() > 10_000)
        print(f"from the first keyframe to its frame on disk: {time.time() - began():.2f} s")
        for outage in (1, 4, 4.5, 5, 9):
            camera.kill()
            time.sleep(outage)
            before, returned = size(), time.monotonic()
            camera.start()
            wait_until(lambda before=before: size() > before + 200_000)
            returns.append(time.monotonic() - returned)
        print(f"from the camera's return to its frames on disk: at most {max(returns):.1f} s")
        time.sleep(3.3)
        run.kill()
        lost = time.time() - began() - float(packets_of("a.mp4", "video")[-1][0])
    print(f"lost to kill -9: {lost:.1f} s")


def soak(server, arguments):
    """On a small picture, since leaks go by connections and frames rather than by pixels."""
    frames = [frame[:96, :160].copy() for frame in mosaic_frames(50, 1, "rgb24")]
    source = write_video("clip.mov", frames, options={"bf": "0", "g": "25"}, audio="pcm_mulaw")
    outputs = ["-o", "a.mp4", "-o", server.url("out"), "--original", "b.mkv", "--segment", 60]
    began, reconnects = time.monotonic(), arguments.reconnects
    with Camera(source, server.url("in")), denoising(server.url("in"), *outputs) as run:
        process = psutil.Process(run.pid)
        for count in range(reconnects + 1):
            wait_until(lambda count=count: logged("receiving") > count, 600)
            due = began + arguments.minutes * 60 * (count + 1) / reconnects
            time.sleep(max(due - time.monotonic(), 5))
            if count % max(reconnects // 10, 1) == 0:
                print(
                    f"{(time.monotonic() - began) / 60:4.1f} min, {count:3} reconnects: "
                    f"{process.memory_info().rss / 1e6:.0f} MB, {process.num_threads()} threads, "
                    f"{process.num_fds()} open files, {len(process.children())} children",
                    flush=True,
                )
            server.kill()
            server.start()


BENCHMARKS = {"pace": pace, "recovery": recovery, "soak": soak}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", default=["pace", "recovery"])
    parser.add_argument("--tiles", type=int, default=2, help="1 for 360p, 2 for 720p")
    parser.add_argument("--seconds", type=float, default=60, help="for pace")
    parser.add_argument("--flags", default="", help="for pace: more of streamdenoise's own")
    parser.add_argument("--minutes", type=float, default=30, help="for soak")
    parser.add_argument("--reconnects", type=int, default=200, help="for soak")
    arguments = parser.parse_args()
    for name in arguments.benchmarks:
        with tempfile.TemporaryDirectory() as scratch, Server(scratch) as server:
            os.chdir(scratch)
            BENCHMARKS[name](server, arguments)
