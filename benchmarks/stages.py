"""The parts of the pipeline, timed apart in this process. speed.py and gpu.py run it.

    python benchmarks/stages.py [stages] [api] [models] [fusion]

Speed does not depend on weights, so a model that is not shipped gets random ones.
"""

import collections
import sys
import tempfile
import time
from pathlib import Path

import streamdenoise  # isort: skip
import av
import cv2
import torch
from mosaics import mosaic_file, mosaic_frames

from streamdenoise.denoisers import steps, view
from streamdenoise.denoisers.model import Model
from streamdenoise.frames import FrameFormat
from streamdenoise.media.video import plane_views
from streamdenoise.models.catalogue import CATALOGUE
from streamdenoise.models.weights import build_network, save_network
from streamdenoise.settings import Settings

STAGES = {
    "planes to canvas": (view.View, "see"),
    "flow and cuts": (steps, "_motion"),
    "warp and network": (steps.CompiledStreamNet, "__call__"),
    "canvas to planes": (view.View, "restore"),
}


def model_named(name, folder, **options):
    entry = CATALOGUE[name]
    if name not in ("fast", "quality", "rrednet"):
        name = folder / f"{name}.safetensors"
        save_network(build_network(entry.architecture, entry.shape), name)
    return Model(Settings.from_options(model=name, **{"device": "cpu"} | options))


def frames_of(path, device="cpu"):
    with av.open(path) as file:
        hosts = [tuple(map(torch.tensor, plane_views(frame))) for frame in file.decode(video=0)]
    height, width = hosts[0][0].shape
    frames = [tuple(plane.to(device) for plane in host) for host in hosts]
    return frames, FrameFormat(width, height, "yuv", 8, (2, 2), full_range=False)


@torch.inference_mode()
def seconds_each(push, frames, settling, wait=lambda: None):
    for frame in frames[:settling]:
        push(frame)
    wait()
    started = time.perf_counter()
    for frame in frames[settling:]:
        push(frame)
    wait()
    return (time.perf_counter() - started) / (len(frames) - settling)


def stages(folder):
    """On one thread, so that each figure is what the stage takes from one core."""
    clip, model, spent = mosaic_file(folder, 75, 3), model_named("fast", folder), {}
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    model.warm_up()
    with av.open(clip) as file:
        file.streams.video[0].thread_count = 1
        spent["decode"] = seconds_each(lambda p: p.decode(), list(file.demux(video=0)), 0)
    (frames, form), within, results = frames_of(clip), collections.Counter(), []

    def timed(name, method):
        def run(*arguments):
            started, result = time.perf_counter(), method(*arguments)
            within[name] += (time.perf_counter() - started) / len(frames)
            return result

        return run

    for name, (owner, method) in STAGES.items():
        setattr(owner, method, timed(name, getattr(owner, method)))
    denoiser = model.denoiser(form)
    whole = seconds_each(lambda frame: results.extend(denoiser.push(frame)), frames, 0)
    spent |= {**within, "still tiles and the rest": whole - within.total()}
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = form.width, form.height, "yuv420p"
    encoder.options, encoder.thread_count = {"preset": "veryfast", "crf": "20"}, 1
    flat = (torch.cat([plane.flatten() for plane in x]).view(-1, form.width) for x in results)
    pictures = [av.VideoFrame.from_ndarray(planes.numpy(), "yuv420p") for planes in flat]
    spent["encode"] = seconds_each(encoder.encode, [*pictures, None], 0)
    print("fast at 1080p, ms:", "; ".join(f"{name} {s * 1000:.1f}" for name, s in spent.items()))


def api(folder):
    images, model = list(mosaic_frames(40, 3, "rgb24")), model_named("fast", folder)
    planes = [tuple(torch.from_numpy(image).permute(2, 0, 1).contiguous()) for image in images]
    yuv, form = frames_of(mosaic_file(folder, 40, 3))
    ways = {
        "the API on RGB arrays": (streamdenoise.Denoiser(device="cpu"), images),
        "bare, on RGB planes": (
            model.denoiser(FrameFormat(form.width, form.height, "rgb")).push,
            planes,
        ),
        "bare, on 4:2:0": (model.denoiser(form).push, yuv),
    }
    rounds = [{name: seconds_each(*way, 3) for name, way in ways.items()} for _ in range(4)]
    for name in ways:
        print(f"{name}, 1080p: {min(times[name] for times in rounds) * 1000:.1f} ms")


def models(folder):
    frames, form = frames_of(mosaic_file(folder, 3))
    for name in CATALOGUE:
        if name not in ("fast", "quality") and "gray" not in name:
            push = model_named(name, folder, temporal=False).denoiser(form).push
            print(f"{name}, 360p, frame by frame: {1 / seconds_each(push, frames, 1):.2f} fps")


def fusion(folder):
    for tiles, count in ((1, 40), (3, 13)):
        frames, form = frames_of(mosaic_file(folder, count, tiles))
        fused, alone = (
            seconds_each(model_named("ffdnet", folder, **options).denoiser(form).push, frames, 7)
            for options in ({}, {"temporal": False, "sigma": 20})
        )
        print(f"FFDNet, {form.height}p: {alone:.3f} s a frame; {fused / alone:.2f} times, fused")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (api, models, fusion, stages)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
