import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from commands import COMMAND, cli, refusal
from recordings import (
    ROOT,
    clean_frames,
    frames_of,
    noisy_frames,
    packets_of,
    psnr,
    rgb_of,
    times_of,
    write_video,
)

import streamdenoise
from streamdenoise.files import sha256_of


def test_run_cleans_the_picture_and_keeps_sound_and_times(cam, device):
    result = cli("run", "cam.mp4", "--report", "report.json", "--device", device)

    assert result.status == 0
    assert (
        psnr(rgb_of("cam.denoised.mp4"), clean_frames(25)) > psnr(rgb_of(cam), clean_frames(25)) + 3
    )
    assert times_of("cam.denoised.mp4") == times_of(cam)
    assert packets_of("cam.denoised.mp4", "audio") == packets_of(cam, "audio")
    assert sorted(os.listdir()) == ["cam.denoised.mp4", "cam.mp4", "report.json"]
    report = json.loads(Path("report.json").read_text())
    assert report["frames"] == 25
    assert report["input_sha256"] == sha256_of(cam)
    assert report["output_bytes"] == Path("cam.denoised.mp4").stat().st_size
    assert 5 < report["noise_removed"] < 12
    assert f"25 frames at {report['fps']:.3g} fps, noise removed" in result.err


def test_the_sample_is_small_and_has_sound():
    sample = ROOT / "samples/cam.mp4"
    report = streamdenoise.denoise(sample, "out.mp4", duration=0.4)
    assert sample.stat().st_size < 2_000_000
    assert report.noise_removed > 3
    assert packets_of("out.mp4", "audio")


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv", "out.mov"])
def test_the_output_says_what_was_done(cam, name):
    streamdenoise.denoise(cam, name, strength=0.5)
    with av.open(name) as file:
        comment = {key.lower(): value for key, value in file.metadata.items()}["comment"]
    assert f"streamdenoise {streamdenoise.__version__}: model fast, strength 0.5" in comment


def test_strength_scales_the_effect(cam):
    removed = [
        streamdenoise.denoise(cam, f"{s}.mp4", strength=s).noise_removed for s in (0, 0.5, 1, 2)
    ]
    assert removed[0] == 0
    assert removed[1] == pytest.approx(removed[2] / 2, rel=0.03)
    assert removed[3] > removed[2]


@pytest.mark.parametrize(
    ("codec", "name", "found"),
    [
        ("hevc", "o.mp4", "hevc"),
        ("vp9", "o.webm", "vp9"),
        ("mpeg4", "o.mkv", "mpeg4"),
        ("h264", "o.ts", "h264"),
    ],
)
def test_other_codecs_and_containers(cam, codec, name, found):
    streamdenoise.denoise(cam, name, codec=codec)
    with av.open(name) as file:
        assert file.streams.video[0].codec_context.codec.canonical_name == found
    assert psnr(rgb_of(name), clean_frames(25)) > psnr(rgb_of(cam), clean_frames(25)) + 2
    assert packets_of(name, "audio")


def test_side_by_side_has_the_original_on_the_left(cam):
    streamdenoise.denoise(cam, "both.mkv", side_by_side=True, lossless=True)
    streamdenoise.denoise(cam, "one.mkv", lossless=True)
    for both, before, after in zip(*map(frames_of, ("both.mkv", cam, "one.mkv")), strict=True):
        assert (both.to_ndarray()[:64, :96] == before.to_ndarray()[:64]).all()
        assert (both.to_ndarray()[:64, 96:] == after.to_ndarray()[:64]).all()


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_side_by_side_has_the_original_on_the_left_once_upright(degrees):
    write_video(
        "in.mp4", noisy_frames(1), prepare=lambda _, video: video.set_display_rotation(degrees)
    )
    streamdenoise.denoise("in.mp4", "both.mp4", side_by_side=True, lossless=True)
    both, before = (np.rot90(rgb_of(name)[0], degrees // 90) for name in ("both.mp4", "in.mp4"))
    assert psnr(np.hsplit(both, 2)[0], before) > 45


def test_a_private_recording_stays_private(cam):
    cam.chmod(0o600)
    assert streamdenoise.denoise(cam).output.stat().st_mode & 0o777 == 0o600
    streamdenoise.denoise(cam, "frames/%d.png", duration=0.05)
    photo = streamdenoise.denoise("frames/1.png", "photo.png").output
    assert {path.stat().st_mode & 0o777 for path in (photo, *Path("frames").iterdir())} == {0o600}


def test_nothing_is_overwritten_unasked(cam):
    original = cam.read_bytes()
    Path("out.mp4").write_text("mine")
    Path("link.mp4").symlink_to(cam)
    assert "--overwrite" in refusal("run", cam, "-o", "out.mp4")
    assert "never overwritten" in refusal("run", cam, "-o", "link.mp4", "--overwrite")
    assert "never overwritten" in refusal("run", cam, "-o", cam, "--overwrite")
    assert "report" in refusal("run", cam, "--report", cam, "--overwrite")
    assert "--overwrite" in refusal("run", cam, "--report", "out.mp4")
    assert (cam.read_bytes(), Path("out.mp4").read_text()) == (original, "mine")
    assert cli("run", cam, "-o", "out.mp4", "--overwrite").status == 0
    assert len(frames_of("out.mp4")) == 25


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.mp4"], "missing.mp4: No such file"),
        (["notes.txt"], "notes.txt"),
        (["cam.mp4", "-o", "nowhere/out.mp4"], "no folder nowhere"),
        (["cam.mp4", "-o", "out.xyz"], "must end in"),
        (["cam.mp4", "--model", "fsat"], "did you mean 'fast'"),
        (["cam.mp4", "--strength", "nan"], "strength"),
        (["cam.mp4", "--strength", "much"], "--strength"),
        (["cam.mp4", "--codec", "h246"], "no video encoder"),
        (["cam.mp4", "--preset", "quick"], "veryfast"),
        (["cam.mp4", "--sigma", "10"], "takes no sigma"),
        (["cam.mp4", "--start", "100"], "no frame lies within"),
        (["cam.mp4", "--device", f"cuda:{torch.cuda.device_count()}"], "try --device cpu"),
        (["cam.mp4", "--device", "gpu"], "auto, cpu, cuda"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cam, words, cause):
    Path("notes.txt").write_text("not a video\n" * 100)
    assert cause in refusal("run", *words)
    assert sorted(os.listdir()) == ["cam.mp4", "notes.txt"]


def test_a_disk_that_fills_gets_one_line_and_leaves_nothing(cam):
    result = subprocess.run(
        [*COMMAND, "run", cam, "--lossless"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "cannot write" in line
    assert os.listdir() == ["cam.mp4"]


@pytest.mark.parametrize(
    "name",
    [
        "rtsp:x.mp4",
        "-i.mp4",
        "a b'\"$(x).mp4",
        "%03d.mp4",
        "[red]車\n.mp4",
        "\udcff.mp4",
        "n" * 250 + ".mp4",
    ],
)
def test_any_file_name(cam, name):
    cam.rename(name)
    result = cli("run", "--duration", "0.1", "--", name)
    assert (result.status, len(result.err.splitlines())) == (0, 1)
    (output,) = set(os.listdir()) - {name}
    assert len(frames_of(output)) == 3


def test_it_fits_between_two_pipes(cam):
    streamdenoise.denoise(cam, "in.mkv", strength=0, lossless=True)
    piped = subprocess.run(
        [*COMMAND, "run", "-", "-o", "-"],
        input=Path("in.mkv").read_bytes(),
        capture_output=True,
        check=True,
    )
    Path("out.mkv").write_bytes(piped.stdout)
    assert len(frames_of("out.mkv")) == 25
    assert [data for _, data in packets_of("out.mkv", "audio")] == [
        d for _, d in packets_of(cam, "audio")
    ]


def test_the_api_words_the_systems_refusals_too():
    with pytest.raises(streamdenoise.DenoiseError, match="too long"):
        streamdenoise.denoise("n" * 300 + ".mp4")


def test_help_needs_no_heavy_import():
    check = "from streamdenoise.cli import app; import sys"
    check += "; app(['run', '--help'], standalone_mode=False)"
    check += "; assert not {'torch', 'av', 'cv2', 'numpy'} & set(sys.modules)"
    assert b"--strength" in subprocess.check_output([sys.executable, "-c", check])
