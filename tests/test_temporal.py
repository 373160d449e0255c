import cv2
import numpy as np
import pytest
import torch
from recordings import clean_frames, psnr, with_noise
from torch.nn import functional

from streamdenoise.temporal.flow import motion_between, pyramid_of
from streamdenoise.temporal.fusion import Fusion
from streamdenoise.temporal.noise import NoiseTracker, noise_curve
from streamdenoise.temporal.resampling import local_mean, pooled, resized
from streamdenoise.temporal.warp import warp, warp_with_kornia


def tensor(frame):
    return torch.from_numpy(frame).permute(2, 0, 1)[None].float() / 255


def fuse(frames, radius=2):
    fusion = Fusion(radius)
    pushed = [fusion.push(tensor(frame)) for frame in frames]
    return [fused for results in [*pushed, fusion.flush()] for fused in results]


def motion(first, second, device="cpu"):
    pyramids = (pyramid_of(tensor(x)[:, 1:2].to(device) * 255) for x in (second, first))
    return motion_between(*pyramids)


@pytest.mark.parametrize("bicubic", [False, True])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_kornia_and_opencv_warp_alike(bicubic, channels, device):
    generator = torch.Generator().manual_seed(0)
    pictures = torch.rand(2, channels, 48, 64, generator=generator)
    flow = torch.randn(2, 6, 8, 2, generator=generator) * 0.1
    theirs = warp_with_kornia(pictures.to(device), flow.to(device), bicubic).cpu()
    # For two channels, OpenCV's bilinear positions are rounded to a thirty-second of a pixel.
    tolerance = 0.03 if (channels, bicubic) == (2, False) else 1e-3
    assert (warp(pictures, flow, bicubic=bicubic) - theirs).abs().max() < tolerance


@pytest.mark.parametrize("speed", [0, 7, 21])
def test_flow_finds_a_pan_through_noise(speed, device):
    flow, cut = motion(*with_noise(clean_frames(2, 320, 180, speed=speed)), device)
    assert not cut
    assert np.median(flow.cpu(), (0, 1, 2)) * (320, 180) == pytest.approx((speed, 0), abs=0.3)


def test_another_scene_is_a_cut_and_noise_in_the_dark_is_not():
    assert motion(clean_frames(1, 320, 180)[0], clean_frames(1, 320, 180, seed=1)[0]).cut
    assert not motion(*with_noise([np.full((180, 320, 3), 20)] * 2, 30)).cut


@pytest.mark.parametrize("sigma", [5, 25])
def test_white_noise_is_measured(sigma):
    (clean,) = clean_frames(1, 400, 300)
    texture, found = (
        float(noise_curve(tensor(frame)).mean()) * 255
        for frame in (clean, *with_noise([clean], sigma))
    )
    # Where no block is flat, some texture counts as noise.
    assert texture < 4
    assert found == pytest.approx(np.hypot(sigma, texture), rel=0.1)


def test_correlated_noise_is_not_missed():
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 20, (300, 400, 3)), (0, 0), 0.7)
    noisy = (clean_frames(1, 400, 300)[0] + noise).astype("f4")
    assert noise.std() < float(noise_curve(tensor(noisy)).mean()) * 255 < 20


def test_the_estimate_follows_brightness_and_time():
    rng, tracker = np.random.default_rng(0), NoiseTracker()
    halves = np.repeat([[[48], [208]]], 200, 1).repeat(300, 0).repeat(3, 2)
    for gain in (1, 2):
        for _ in range(10):
            noisy = halves + rng.normal(0, np.where(halves < 100, 10, 6) * gain)
            sigma = tracker.follow(tensor(noisy), afresh=False)[0, 0] * 255
        assert [sigma[:, :190].mean(), sigma[:, 210:].mean()] == pytest.approx(
            [10 * gain, 6 * gain], rel=0.15
        )


def test_fusion_averages_moving_neighbours_and_knows_what_is_left():
    clean = clean_frames(5, 256, 192, speed=4)
    middle = fuse(with_noise(clean, 20))[2]
    error = (middle.picture - tensor(clean[2])).std()
    assert error * 255 < 11
    assert float(middle.sigma.mean()) == pytest.approx(float(error), rel=0.25)


def test_repeated_noise_is_not_counted_as_removed():
    middle = fuse(with_noise(clean_frames(1, 256, 192), 20) * 5)[2]
    assert float(middle.sigma.mean()) * 255 == pytest.approx(20, rel=0.15)


def test_fusion_never_crosses_a_cut():
    first, second = (with_noise(clean_frames(3, 192, 128, seed=seed)) for seed in (0, 1))
    for together, apart in zip(fuse(first + second), fuse(first) + fuse(second), strict=True):
        assert torch.equal(together.picture, apart.picture)


def test_fusion_keeps_an_object_that_its_neighbours_lack():
    clean = [frame // 2 for frame in clean_frames(5, 192, 128, speed=0)]
    clean[2][60:72, 90:102] += 30
    for fused, truth in zip(fuse(with_noise(clean, 10)), clean, strict=True):
        spot = (fused.picture - tensor(truth))[..., 62:70, 92:100]
        assert abs(spot.mean()) * 255 < 3
        assert psnr(fused.picture * 255, tensor(truth) * 255) > 30


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("channels", [1, 2, 3])
def test_resampling_agrees_with_torch(channels, layout, device):
    picture = torch.rand(1, channels, 12, 20).contiguous(memory_format=layout).to(device)
    padded = functional.pad(picture, [2] * 4, "replicate")
    for ours, theirs in (
        (pooled(picture), functional.avg_pool2d(picture, 2)),
        (pooled(picture, (1, 2)), functional.avg_pool2d(picture, (1, 2))),
        (resized(picture, 24, 40), functional.interpolate(picture, (24, 40), mode="bilinear")),
        (local_mean(picture, 5), functional.avg_pool2d(padded, 5, 1)),
    ):
        assert torch.allclose(ours, theirs, atol=1e-5)
