"""The frame-by-frame API, and what the default model does to pictures."""

import cv2
import numpy as np
import pytest
import torch
from recordings import clean_frames, noisy_frames, psnr, with_noise

from streamdenoise import DenoiseError, Denoiser


def denoised(frames, **options):
    return list(Denoiser(**options).stream(frames))


def test_in_an_opencv_loop(cam):
    capture, denoiser, results = cv2.VideoCapture(str(cam)), Denoiser(order="bgr"), []
    while (frame := capture.read()[1]) is not None:
        results.append(denoiser(frame)[..., ::-1])
    assert psnr(results, clean_frames(25)) > 29


@pytest.mark.parametrize(
    ("there", "back"),
    [
        (lambda x: x.astype("u2") * 256, lambda x: x / 256),
        (lambda x: x / 255, lambda x: x * 255),
        (lambda x: torch.from_numpy(x), lambda x: x.numpy()),
        (
            lambda x: torch.from_numpy(x).permute(2, 0, 1) / 255,
            lambda x: x.permute(1, 2, 0).numpy() * 255,
        ),
    ],
)
def test_results_are_of_the_kind_that_came_in(there, back):
    frames = [there(frame) for frame in noisy_frames(3)]
    results = denoised(frames)
    assert [(type(x), x.shape, x.dtype) for x in results] == [
        (type(x), x.shape, x.dtype) for x in frames
    ]
    assert psnr([back(result) for result in results], denoised(noisy_frames(3))) > 45


def test_bgr_is_rgb_reversed():
    results = denoised([frame[..., ::-1] for frame in noisy_frames(3)], order="bgr")
    assert np.array_equal(np.flip(results, 3), denoised(noisy_frames(3)))


def test_a_model_that_looks_ahead_gives_every_frame_in_order(idle_model):
    frames = clean_frames(4, speed=9) + clean_frames(3, 40, 40, speed=9)
    denoiser = Denoiser(model=idle_model, strength=0)
    assert denoiser.delay == 3
    assert all(np.array_equal(*pair) for pair in zip(denoiser.stream(frames), frames, strict=True))
    with pytest.raises(DenoiseError, match="looks ahead"):
        denoiser(frames[0])


@pytest.mark.parametrize(
    "frame",
    [
        None,
        np.zeros((8, 8, 4), "u1"),
        np.zeros((8, 8), "i4"),
        np.full((8, 8), 255.0),
        np.full((8, 8), np.nan),
    ],
)
def test_what_is_no_frame_is_refused(frame):
    with pytest.raises(DenoiseError, match="a frame"):
        Denoiser()(frame)


def test_neighbours_help_even_when_the_camera_pans():
    clean = clean_frames(12, 192, 128, speed=5)
    noisy = with_noise(clean, 25)
    alone = denoised(noisy, temporal=False)
    assert psnr(denoised(noisy)[-1], clean[-1]) > psnr(alone[-1], clean[-1]) + 1
    assert np.array_equal(alone[-1], denoised(noisy[-1:])[0])


def test_nothing_crosses_a_cut():
    second = noisy_frames(3, 192, 128, seed=1)
    assert np.array_equal(denoised(noisy_frames(5, 192, 128) + second)[5:], denoised(second))


def test_clean_footage_and_its_finest_colour_are_left_alone():
    frames = clean_frames(8, speed=0)
    for frame in frames:
        # Of equal brightness, so that the stripes are in the chroma alone.
        frame[20:40, 20:60:2] = (200, 60, 60)
        frame[20:40, 21:60:2] = (60, 88, 200)
    assert psnr(denoised(frames), frames) > 45


@pytest.mark.parametrize("model", ["fast", "quality"])
def test_a_repeated_frame_comes_out_repeated(model):
    results = denoised([frame for frame in noisy_frames(4, 91, 61) for _ in range(2)], model=model)
    assert np.array_equal(results[::2], results[1::2])
    assert not np.array_equal(results[0], results[2])


def test_quality_gives_every_frame_in_order_and_cleaner():
    clean = clean_frames(9, 192, 128, speed=3) + clean_frames(2, 192, 128, seed=1)
    fast, quality = (denoised(with_noise(clean, 25), model=name) for name in ("fast", "quality"))
    gains = [psnr(q, c) - psnr(f, c) for f, q, c in zip(fast, quality, clean, strict=True)]
    assert min(gains) > -0.5 and np.mean(gains) > 0.1


def test_grey_stays_grey():
    results = np.array(denoised([np.dstack([frame[..., 0]] * 3) for frame in noisy_frames(4)]))
    assert (results == results[..., :1]).all()


def test_an_object_seen_in_one_frame_survives_and_leaves_no_trail():
    clean = [frame // 2 for frame in clean_frames(12, speed=0)]
    clean[8][30:38, 40:48] += 50
    spot = np.array(denoised(with_noise(clean, 10)))[:, 31:37, 41:47].mean((1, 2, 3))
    assert spot[8] - spot[7] > 40
    assert abs(spot[9] - spot[7]) < 4


def test_a_fixed_camera_does_not_drift():
    clean = clean_frames(600, 64, 48, speed=0)
    results = denoised(with_noise(clean))
    assert psnr(results[-50:], clean[0]) > psnr(results[30:80], clean[0]) - 0.3
