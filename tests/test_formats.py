"""Every pixel format, size, length and timing comes through whole."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import (
    clean_frames,
    frames_of,
    noisy_frames,
    psnr,
    rgb_of,
    samples_of,
    times_of,
    write_video,
)

from streamdenoise import DenoiseError, denoise

FORMATS = ["gray", "gray10le", "yuv420p", "yuv422p", "yuv444p", "yuv420p10le", "yuv422p10le"]
FORMATS += ["yuv444p12le", "gbrp10le", "gbrp16le", "yuva420p"]


@pytest.mark.parametrize("pixel_format", FORMATS)
def test_strength_zero_and_lossless_is_bit_exact(pixel_format, device):
    write_video("in.mkv", noisy_frames(4), codec="ffv1", pixel_format=pixel_format)
    denoise("in.mkv", "out.mkv", strength=0, lossless=True, device=device)
    assert frames_of("out.mkv")[0].format.name == pixel_format
    assert samples_of("out.mkv") == samples_of("in.mkv")


@pytest.mark.parametrize(
    ("codec", "pixel_format"), [("png", "rgb24"), ("ffv1", "bgr0"), ("mjpeg", "yuvj422p")]
)
def test_packed_rgb_and_full_range_are_bit_exact_too(codec, pixel_format):
    write_video("in.avi", noisy_frames(4), codec=codec, pixel_format=pixel_format)
    denoise("in.avi", "out.mp4", strength=0, lossless=True)
    assert np.array_equal(rgb_of("out.mp4"), rgb_of("in.avi"))


@pytest.mark.parametrize("pixel_format", [*FORMATS, "bgr0"])
def test_each_format_is_denoised_and_kept(pixel_format):
    write_video("clean.mkv", clean_frames(8), codec="ffv1", pixel_format=pixel_format)
    write_video("in.mkv", noisy_frames(8), codec="ffv1", pixel_format=pixel_format)
    denoise("in.mkv", "out.mkv", crf=10)
    assert frames_of("out.mkv")[0].format.name == pixel_format.replace("bgr0", "gbrp")
    clean = rgb_of("clean.mkv")
    assert psnr(rgb_of("out.mkv"), clean) > psnr(rgb_of("in.mkv"), clean) + 4


def test_ten_bits_are_not_rounded_to_eight():
    write_video("in.mkv", noisy_frames(2), codec="ffv1", pixel_format="yuv420p10le")
    denoise("in.mkv", "out.mkv", lossless=True)
    luma = np.frombuffer(samples_of("out.mkv")[1][0], "u2")
    assert np.mean(luma % 4 != 0) > 0.6


@given(
    width=st.integers(1, 70),
    height=st.integers(1, 70),
    count=st.integers(1, 4),
    pixel_format=st.sampled_from(FORMATS),
    lossless=st.booleans(),
    frame_model=st.booleans(),
)
def test_any_size_and_length(idle_model, width, height, count, pixel_format, lossless, frame_model):
    frames = noisy_frames(count, width, height)
    write_video("in.mkv", frames, codec="ffv1", pixel_format=pixel_format, options={"level": "1"})
    model = idle_model if frame_model else "fast"
    denoise("in.mkv", "out.mkv", model=model, strength=0, lossless=lossless, overwrite=True)
    results = frames_of("out.mkv")
    assert len(results) == count
    assert results[0].width - width in (0, 1) and results[0].height - height in (0, 1)
    if lossless:
        assert samples_of("out.mkv") == samples_of("in.mkv")


@given(
    gaps=st.lists(st.sampled_from([1, 33, 40, 41, 500, 90_000, 3_000_000]), max_size=12),
    first=st.sampled_from([0, 67, 5000]),
    output=st.sampled_from(["out.mp4", "out.mkv"]),
)
def test_any_timestamps_are_kept(gaps, first, output):
    times = list(itertools.accumulate(gaps, initial=first))
    frames = noisy_frames(len(times), 32, 32)
    write_video("in.mkv", frames, times=times, time_base=Fraction(1, 1000))
    report = denoise("in.mkv", output, overwrite=True)
    assert times_of(output) == [Fraction(time, 1000) for time in times]
    assert not report.notes


@given(
    share=st.floats(0, 1), name=st.sampled_from(["in.mp4", "in.mkv", "in.ts", "in.avi", "in.h264"])
)
def test_a_file_cut_anywhere_keeps_every_frame_that_decodes(share, name):
    options = {"movflags": "faststart"} if name == "in.mp4" else None
    path = write_video(name, noisy_frames(20, 48, 32), container_options=options)
    path.write_bytes(path.read_bytes()[: round(share * path.stat().st_size)])
    try:
        decodable = len(frames_of(path))
    except Exception:
        decodable = 0
    if decodable:
        assert (
            denoise(path, "out.mp4", overwrite=True).frames
            == decodable
            == len(frames_of("out.mp4"))
        )
    else:
        with pytest.raises(DenoiseError):
            denoise(path, "out.mp4", overwrite=True)


@given(start=st.floats(0.2, 0.7), length=st.integers(1500, 4000), b_frames=st.sampled_from("03"))
def test_a_hole_in_a_transport_stream_is_reported_and_loses_nothing_else(start, length, b_frames):
    path = write_video("in.ts", noisy_frames(30, 48, 32), options={"bf": b_frames})
    data = bytearray(path.read_bytes())
    first = round(start * len(data))
    data[first : first + length] = bytes(length)
    path.write_bytes(data)
    report = denoise(path, "out.mp4", overwrite=True)
    assert len(frames_of("out.mp4")) == len(frames_of(path))
    assert any("damaged at" in note for note in report.notes)
