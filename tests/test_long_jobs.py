"""Resuming, and spreading work over processes and a cluster."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from commands import COMMAND, cli, refusal, running, wait_until
from recordings import frames_of, noisy_frames, packets_of, psnr, rgb_of, times_of, write_video

from streamdenoise import DenoiseError, denoise
from streamdenoise.batch import job
from streamdenoise.batch.claims import claim

FRAMES, RATE = 400, 2


def pieces():
    return list(Path().glob(".streamdenoise-*/*.piece"))


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """Eight pieces' worth of footage."""
    path = tmp_path_factory.mktemp("long") / "long.mov"
    return write_video(path, noisy_frames(FRAMES), rate=RATE, audio="pcm_alaw")


@pytest.fixture(scope="module")
def unbroken(long):
    return denoise(long, long.with_name("unbroken.mov")).output


def assert_like(output, unbroken):
    assert times_of(output) == times_of(unbroken)
    assert min(map(psnr, rgb_of(output), rgb_of(unbroken))) > 34
    assert sound_bytes(output) == sound_bytes(unbroken)
    assert not list(Path().glob(".*"))


def sound_bytes(path):
    return b"".join(data for _, data in packets_of(path, "audio"))


def leave_pieces(source, monkeypatch, output="out.mov", **options):
    """A run that fails after making every piece."""
    with monkeypatch.context() as patched, pytest.raises(DenoiseError, match="No space left"):
        patched.setattr(job, "join_pieces", lambda *_: Path("/dev/full").write_text("x"))
        denoise(source, output, **options)


def test_pieces_join_without_loss(long, unbroken):
    assert times_of(unbroken) == times_of(long)
    assert sound_bytes(unbroken) == sound_bytes(long)
    denoise(long, "exact.mov", strength=0, lossless=True)
    assert (rgb_of("exact.mov") == rgb_of(long)).all()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_the_same_command_carries_on(long, unbroken, stop):
    with running(*COMMAND, "run", long, "-o", "out.mov") as process:
        wait_until(pieces)
        process.send_signal(stop)
        assert process.wait(30) != 0
        assert "Traceback" not in process.stderr.read()
    assert not Path("out.mov").exists()
    assert "carrying on" in cli("run", long, "-o", "out.mov").err
    assert_like("out.mov", unbroken)


def test_a_full_disk_costs_no_finished_piece(long, unbroken):
    limit = unbroken.stat().st_size // 2
    result = subprocess.run(
        [*COMMAND, "run", long, "-o", "out.mov"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
    )
    assert result.returncode == 1
    assert f"{FRAMES} of {FRAMES} frames are done" in cli("run", long, "-o", "out.mov").err
    assert_like("out.mov", unbroken)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("name", ["in.ts", "in.avi", "in.h264", "in.mkv"])
def test_any_container_resumes_at_the_right_frame(name, monkeypatch):
    write_video(name, noisy_frames(150, 32, 32), rate=2, options={"x264-params": "open-gop=1"})
    leave_pieces(name, monkeypatch, "out.mkv", strength=0, lossless=True)
    sorted(pieces())[1].unlink()
    denoise(name, "out.mkv", strength=0, lossless=True)
    assert (rgb_of("out.mkv") == rgb_of(name)).all()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("changed", ["settings", "input"])
def test_pieces_of_another_run_are_never_reused(changed, monkeypatch):
    write_video("in.mov", noisy_frames(100, 32, 32), rate=2)
    leave_pieces("in.mov", monkeypatch, strength=int(changed == "settings"), lossless=True)
    if changed == "input":
        write_video("in.mov", noisy_frames(100, 32, 32, seed=1), rate=2)
    denoise("in.mov", "out.mov", strength=0, lossless=True)
    assert (rgb_of("out.mov") == rgb_of("in.mov")).all()


def test_a_second_run_on_one_output_is_refused(cam):
    with claim(Path("out.mp4")):
        assert "another run" in refusal("run", cam, "-o", "out.mp4")


def test_jobs_spread_files_and_pieces(long, unbroken):
    Path("card").mkdir()
    os.link(long, "card/long.mov")
    write_video("card/short.mp4", noisy_frames(5))
    assert cli("run", "card", "-o", ".", "--jobs", 2).status == 0
    assert_like("long.mov", unbroken)
    assert len(frames_of("short.mp4")) == 5


def test_a_cluster_survives_the_death_of_a_worker(long, unbroken):
    from distributed import Client

    dask, private = [sys.executable, "-m", "dask"], ["--host", "127.0.0.1", "--no-dashboard"]
    private += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "cluster.json"]
    worker = [
        *dask,
        "worker",
        *private,
        "--nthreads",
        1,
        "--no-nanny",
        "--local-directory",
        "scratch",
    ]
    with (
        running(*dask, "scheduler", *private, "--port", 0),
        running(*worker) as doomed,
        running(*worker),
        Client(scheduler_file="cluster.json", timeout=60, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=60)
        with running(
            *COMMAND, "run", long, "-o", "out.mov", "--scheduler", client.scheduler.address
        ) as run:
            wait_until(pieces)
            doomed.kill()
            assert len(pieces()) < 8
            assert run.wait(120) == 0
    assert_like("out.mov", unbroken)
