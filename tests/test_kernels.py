"""Each compiled shortcut of the CPU against the plain torch that a GPU runs."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recordings import clean_frames, psnr, rgb_of, with_noise

from streamdenoise import Denoiser, denoise
from streamdenoise.denoisers import lookahead, rgb_steps, steps
from streamdenoise.denoisers.canvas import Canvas
from streamdenoise.kernels import running
from streamdenoise.kernels.planes import join_planes, split_planes
from streamdenoise.models.blocks import warp_and_pack, warp_and_pack_in_torch
from streamdenoise.temporal import refining, searching
from streamdenoise.temporal.flow import motion_between, pyramid_of
from streamdenoise.temporal.refining import refined, refined_in_torch


def denoised(frames, **options):
    return list(Denoiser(device="cpu", **options).stream(frames))


def grey(frame):
    return torch.from_numpy(frame[..., 1]).float()[None, None]


@given(
    st.integers(2, 9), st.integers(16, 40), st.sampled_from([0, 0.02, 0.3, 5]), st.integers(0, 99)
)
def test_blocks_move_as_in_torch_even_past_the_edges(rows, columns, reach, seed):
    generator = torch.Generator().manual_seed(seed)
    luma = torch.rand(2, 1, 4 * rows, 4 * columns, generator=generator)
    chroma = torch.rand(2, 2, 2 * rows, 2 * columns, generator=generator)
    flow = torch.randn(2, rows, columns, 2, generator=generator) * reach
    difference = warp_and_pack(luma, chroma, flow) - warp_and_pack_in_torch(luma, chroma, flow)
    assert difference.abs().max() < 1e-3


@pytest.mark.parametrize("wild", [float("nan"), float("inf"), -1e30])
def test_no_flow_reads_outside_the_picture(wild):
    planes = torch.ones(1, 1, 16, 64), torch.ones(1, 2, 8, 32)
    assert warp_and_pack(*planes, torch.full((1, 4, 16, 2), wild)).allclose(torch.tensor(1.0))


def test_refining_mends_a_rough_flow_as_in_torch(device):
    before, now = clean_frames(2, speed=2)
    (noisy,) = with_noise([now], 5)
    rough = torch.tensor([1.3 / 96, 0.4 / 64]).expand(1, 16, 24, 2)
    pictures = (rough, grey(noisy), grey(before))
    flow, size = refined(*pictures), torch.tensor([96, 64])
    twice = refined(flow, *pictures[1:]) * size
    assert twice.flatten(0, 2).median(0).values.tolist() == pytest.approx([2, 0], abs=0.2)
    theirs = refined_in_torch(*(tensor.to(device) for tensor in pictures)).cpu()
    assert ((flow - theirs) * size).abs().max() < 0.01


@pytest.mark.parametrize("sigma", [0, 4, 30])
@pytest.mark.parametrize("strength", [1, 2])
@pytest.mark.parametrize("model", ["fast", "quality"])
def test_byte_arithmetic_agrees_with_floats(sigma, strength, model, monkeypatch):
    frames = with_noise(clean_frames(9), sigma)
    in_bytes = denoised(frames, model=model, strength=strength)
    for module in (steps, lookahead):
        monkeypatch.setattr(module, "can_compile", lambda _: False)
        monkeypatch.setattr(module, "fastest_precision", lambda _: torch.float32)
    assert 47 < psnr(in_bytes, denoised(frames, model=model, strength=strength)) < 100


@given(
    st.integers(1, 3),
    st.integers(1, 40),
    st.integers(1, 70),
    st.sampled_from([(torch.uint8, 1, 255), (torch.uint16, 4, 1023)]),
)
def test_planes_are_rounded_limited_and_come_back_whole(channels, height, width, form):
    dtype, scale, largest = form
    picture = torch.linspace(-20, 300, height * width * channels).view(height, width, channels)
    picture = picture.permute(2, 0, 1)
    expected = (picture * scale).clamp(0, largest).round()
    planes = split_planes(picture, dtype, scale, largest)
    assert torch.stack(planes).float().equal(expected)
    join_planes(planes, picture, 1 / scale)
    assert picture.equal(expected / scale)


@given(st.integers(1, 2), st.integers(1, 70), st.integers(1, 70))
def test_margins_mirror_a_picture_of_any_size(channels, height, width):
    canvas = Canvas(channels, (height, width), (80, 128), 4, torch.device("cpu"))
    picture = np.arange(channels * height * width, dtype="f4").reshape(-1, height, width)
    canvas.inside.copy_(torch.from_numpy(picture))
    margins = [(0, 0), (4, 76 - height), (4, 124 - width)]
    assert np.array_equal(canvas.mirror()[0], np.pad(picture, margins, "symmetric"))


@pytest.mark.parametrize("width", [16, 42])
@pytest.mark.parametrize(("dtype", "scale"), [("u1", 1), ("u2", 256), ("f4", 1 / 255)])
def test_rgb_kernels_agree_with_torch(width, dtype, scale, monkeypatch):
    frames = [frame.astype(dtype) * scale for frame in with_noise(clean_frames(2, width, 18))]
    monkeypatch.setattr(steps, "can_compile", lambda _: False)
    monkeypatch.setattr(steps, "fastest_precision", lambda _: torch.float32)
    ours = np.array(denoised(frames, strength=0.8), float)
    monkeypatch.setattr(rgb_steps, "suits_kernels", lambda *_: False)
    assert psnr(ours / scale, np.array(denoised(frames, strength=0.8)) / scale) > 65


@pytest.mark.parametrize("thorough", [False, True])
def test_flow_is_found_as_in_torch(thorough, monkeypatch):
    frames = with_noise(clean_frames(2, 344, 200, speed=9), 10)
    frames[1][40:120, 80:200] = frames[0][50:130, 70:190]
    pyramids = [pyramid_of(grey(frame)) for frame in frames]
    ours = motion_between(*pyramids, thorough=thorough).flow
    for module in (refining, searching):
        monkeypatch.setattr(module, "suits_kernels", lambda _: False)
    theirs = motion_between(*pyramids, thorough=thorough).flow
    assert ((ours - theirs) * 344).abs().quantile(0.99) < 0.01


@pytest.mark.parametrize(
    ("obstacle", "model"), [("older processor", "quality"), ("no folder for the code", "fast")]
)
def test_kernels_give_the_same_anywhere(obstacle, model, cam, monkeypatch):
    denoise(cam, "usual.mkv", model=model, lossless=True, device="cpu")
    if obstacle == "older processor":
        monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    else:
        monkeypatch.setenv("XDG_CACHE_HOME", str(cam))
    words = ["run", cam, "-o", "other.mkv", "--lossless", "--device", "cpu", "--model", model]
    subprocess.run([sys.executable, "-m", "streamdenoise", *words], check=True)
    assert psnr(rgb_of("other.mkv"), rgb_of("usual.mkv")) > 50


@pytest.mark.parametrize("model", ["fast", "quality"])
def test_threads_change_nothing(model, monkeypatch):
    frames = with_noise(clean_frames(3))
    alone = denoised(frames, model=model)
    monkeypatch.setattr(running, "FEWEST_ROWS", 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert np.array_equal(alone, denoised(frames, model=model))
