import json
import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from commands import cli, refusal
from recordings import clean_frames, frames_of, noisy_frames, psnr, rgb_of, write_video

from streamdenoise import denoise


def files_in(folder):
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


@pytest.fixture
def card():
    Path("card/DCIM/rear").mkdir(parents=True)
    for name in ("a.mp4", "a.avi", "b.ts", "rear/a.MOV"):
        write_video(f"card/DCIM/{name}", noisy_frames(3))
    write_video("card/raw.001", noisy_frames(3), container_format="h264")
    cv2.imwrite("card/DCIM/a.jpg", noisy_frames(1)[0])
    Path("card/log.txt").write_text("speed 50\n" * 100)
    Path("card/DCIM/._a.mp4").write_text("a side file")
    return Path("card")


def test_a_card_is_mirrored_and_not_done_twice(card):
    assert cli("run", card, "-o", "clean/", "--report", "r.json").status == 0
    expected = ["DCIM/a.avi.mp4", "DCIM/a.mp4", "DCIM/b.mp4", "DCIM/rear/a.MOV", "raw.001.mp4"]
    assert files_in("clean") == expected
    again = cli("run", card, "-o", "clean/", "--report", "r.json")
    assert (again.status, again.err) == (0, "5 already done\n")
    assert [entry["frames"] for entry in json.loads(Path("r.json").read_text())["files"]] == [3] * 5


@pytest.mark.parametrize("output", [[], ["-o", "card/clean"]])
def test_its_own_outputs_are_not_inputs(card, output):
    before = files_in(card)
    cli("run", card, *output)
    once = files_in(card)
    assert len(once) == len(before) + 5
    assert cli("run", card, *output).err == "5 already done\n"
    assert files_in(card) == once


def test_a_bad_file_does_not_stop_the_rest(card):
    (card / "DCIM/0.mp4").write_text("rubbish")
    result = cli("run", card, "-o", "clean")
    assert result.status == 1
    assert "error: card/DCIM/0.mp4" in result.err
    assert result.err.endswith("5 denoised, 1 failed\n")


def test_new_footage_under_an_old_name_is_not_taken_for_done(card):
    cli("run", card, "-o", "clean")
    write_video(card / "DCIM/a.mp4", noisy_frames(3, seed=1))
    result = cli("run", card, "-o", "clean")
    assert result.status == 1 and "made from another recording" in result.err


def test_other_settings_are_not_taken_for_done(card):
    cli("run", card, "-o", "clean")
    assert cli("run", card, "-o", "clean", "--lossless").err.endswith("5 failed\n")
    again = ["run", card, "-o", "clean", "--lossless", "--overwrite"]
    assert [cli(*again).err.splitlines()[-1] for _ in range(2)] == ["5 denoised", "5 already done"]


def test_motion_jpeg_is_video_and_a_thumbnail_is_not():
    Path("card").mkdir()
    jpegs = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in noisy_frames(3, 320, 240)]
    Path("card/a.raw").write_bytes(b"".join(jpegs))
    Path("card/a.THM").write_bytes(jpegs[0])
    cli("run", "card", "-o", "clean")
    assert files_in("clean") == ["a.mp4"]


def test_a_picture_of_several_pages_is_refused():
    cv2.imwritemulti("a.tif", noisy_frames(2))
    assert "several pictures" in refusal("run", "a.tif")


def test_no_output_replaces_another_input(card):
    write_video(card / "DCIM/rear/a.mp4", noisy_frames(3, seed=1))
    original = (card / "DCIM/rear/a.mp4").read_bytes()
    assert cli("run", card / "DCIM", "-o", card / "DCIM/rear", "--overwrite").status == 0
    assert (card / "DCIM/rear/a.mp4").read_bytes() == original


def test_separate_runs_do_not_share_an_output_name(card):
    names = [denoise(card / "DCIM" / name).output.name for name in ("a.avi", "a.mp4", "b.ts")]
    assert names == ["a.avi.denoised.mp4", "a.denoised.mp4", "b.denoised.mp4"]


@pytest.mark.parametrize("name", ["x.mp4", "x.avi"])
def test_several_inputs_need_a_folder(card, name):
    assert "must name a folder" in refusal("run", "card/DCIM/a.mp4", "card/DCIM/b.ts", "-o", name)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_a_photo(name):
    cv2.imwrite(
        name, noisy_frames(1, 95, 63)[0], [cv2.IMWRITE_JPEG_QUALITY, 98] * (name == "a.jpg")
    )
    clean = clean_frames(1, 95, 63)[0]
    output = denoise(name).output
    assert output.name == name.replace(".", ".denoised.")
    assert psnr(cv2.imread(str(output)), clean) > psnr(cv2.imread(name), clean) + 3


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 3), (9, 7, 4)])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_photo_keeps_its_depth_alpha_and_exif(shape, dtype):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    turned = np.frombuffer(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0", "u1")
    cv2.imwriteWithMetadata("a.png", pixels, [cv2.IMAGE_METADATA_EXIF], [turned])
    denoise("a.png", "b.png", strength=0)
    assert np.array_equal(cv2.imread("b.png", cv2.IMREAD_UNCHANGED), pixels)
    assert cv2.imread("b.png").shape[:2] == (7, 9)


def test_video_to_frames_to_frames_to_video(cam):
    denoise(cam, "frames/%d.png", strength=0)
    assert sorted(os.listdir("frames")) == sorted(f"{n}.png" for n in range(1, 26))
    assert denoise("frames").output.name == "frames.denoised"
    cleaned = [cv2.imread(f"frames.denoised/{n}.png")[..., ::-1] for n in range(1, 26)]
    assert psnr(cleaned, clean_frames(25)) > psnr(rgb_of(cam), clean_frames(25)) + 3
    denoise("frames.denoised", "film.mp4", strength=0, crf=10)
    assert frames_of("film.mp4")[0].format.name == "yuv420p"
    assert psnr(rgb_of("film.mp4"), cleaned) > 33
    assert "never overwritten" in refusal("run", "frames", "-o", "frames", "--overwrite")


@pytest.fixture
def stills():
    Path("stills").mkdir()
    for number, frame in enumerate(noisy_frames(2, 32, 32)):
        cv2.imwrite(f"stills/{number}.png", frame)
    return Path("stills")


@pytest.mark.parametrize(
    ("output", "cause"), [("-", "cannot go to a pipe"), ("film.avi", "must end in")]
)
def test_frames_do_not_go_to_a_folder_when_a_video_was_meant(stills, output, cause):
    assert cause in refusal("run", stills, "-o", output)
    assert os.listdir() == ["stills"]


def test_a_video_of_private_frames_stays_private_and_keeps_their_time(stills):
    (stills / "1.png").chmod(0o600)
    os.utime(stills, (1e9, 1e9))
    status = denoise(stills, "film.mp4").output.stat()
    assert (status.st_mode & 0o777, status.st_mtime) == (0o600, 1e9)


def test_the_report_says_where_numbered_frames_begin(cam):
    report = denoise(cam, "%d.png", start=0.8)
    assert (report.frames, report.input_start_seconds) == (5, 0.8)
