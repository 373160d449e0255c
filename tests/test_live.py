"""The command line against a real MediaMTX, which is killed, frozen and restarted."""

import contextlib
import http.server
import json
import os
import re
import resource
import signal
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import pytest
from commands import COMMAND, wait_until
from recordings import (
    clean_frames,
    frames_of,
    noisy_frames,
    packets_of,
    psnr,
    rgb_of,
    samples_of,
    sound_of,
    times_of,
    write_video,
)
from servers import PASSWORD, Camera, Server, find_mediamtx, free_port

from streamdenoise.media.tags import read_tags

CLIP_FRAMES = 50


@pytest.fixture(autouse=True, scope="module")
def mediamtx():
    try:
        find_mediamtx()
    except Exception as error:
        give_up = pytest.fail if os.environ.get("STREAMDENOISE_REQUIRE_MEDIAMTX") else pytest.skip
        give_up(f"MediaMTX cannot be had: {error}")


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as started:
        yield started


def clip(name="clip.mov", size=(96, 64), audio="pcm_mulaw", b_frames=0, **how):
    options = {"g": "10", "bf": str(b_frames)}
    return write_video(name, noisy_frames(CLIP_FRAMES, *size), audio=audio, options=options, **how)


class Run:
    def __init__(self, process):
        self.process = process

    @property
    def log(self):
        return Path("log.txt").read_text()

    def wait_for(self, words, count=1):
        wait_until(lambda: self.log.count(words) >= count or self.process.poll() is not None, 60)
        assert self.log.count(words) >= count, self.log

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        assert self.process.wait(20) == 0, self.log
        assert PASSWORD not in self.log and "Traceback" not in self.log


@contextlib.contextmanager
def live(*words, **options):
    with open("log.txt", "w") as log:
        process = subprocess.Popen([*COMMAND, *map(str, words)], stderr=log, **options)
    try:
        yield Run(process)
    finally:
        process.kill()
        process.wait()


def frames_so_far(pattern):
    count = 0
    for path in Path().glob(pattern):
        with contextlib.suppress(av.FFmpegError, IndexError):
            count += len(packets_of(path, "video"))
    return count


def wait_for_frames(pattern, more=25):
    goal = frames_so_far(pattern) + more
    wait_until(lambda: time.sleep(0.1) or frames_so_far(pattern) >= goal, 60)


def view(url):
    """The first picture that a viewer of `url` gets."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        options = {"rtsp_transport": "tcp", "analyzeduration": "100000"}
        with contextlib.suppress(av.FFmpegError), av.open(url, options=options, timeout=5) as feed:
            for frame in feed.decode(video=0):
                return frame, [sound.codec_context.name for sound in feed.streams.audio]
        time.sleep(0.2)
    pytest.fail("nothing is published")


def gaps_in(path):
    steps = np.diff(np.array(times_of(path), float))
    return steps[steps > 0.5]


def test_one_encode_goes_to_every_output_beside_the_untouched_original(server):
    source, port = clip(b_frames=2), free_port()
    outputs = ["-o", "yard.mp4", "-o", "yard.mkv", "-o", server.url("clean"), "-o", "-"]
    extras = ["--original", "own.mkv", "--metrics", port, "--report", "report.json"]
    with (
        Camera(source, server.url("yard")),
        open("piped.ts", "wb") as pipe,
        live("run", server.url("yard"), *outputs, *extras, stdout=pipe) as run,
    ):
        picture, sounds = view(server.url("clean"))
        wait_for_frames("yard.mp4")
        metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        listeners = psutil.Process(run.process.pid).net_connections()
        (publisher,) = psutil.Process(run.process.pid).children()
        assert PASSWORD not in " ".join(publisher.cmdline())
        run.stop(signal.SIGINT)
    assert (picture.width, sounds) == (96, ["aac"])
    assert [c.laddr.ip for c in listeners if c.status == "LISTEN"] == ["127.0.0.1"]
    for name in ("fps", "delay_seconds", "noise_removed", "bypassed_total", "free_disk_bytes"):
        assert f'streamdenoise_{name}{{camera="127.0.0.1"}}' in metrics
    assert samples_of("yard.mp4") == samples_of("yard.mkv") == samples_of("piped.ts")

    sent, own = samples_of(source), samples_of("own.mkv")
    places = [sent.index(frame) for frame in own]
    # The run may have ended between a frame and the B-frames that come before it.
    assert set(np.diff(places[:-1]) % CLIP_FRAMES) == {1}
    assert np.median(np.diff(np.array(times_of("own.mkv"), float))) == pytest.approx(0.04)
    clean = np.stack(clean_frames(CLIP_FRAMES))[places]
    assert psnr(rgb_of("yard.mp4"), clean) > psnr(rgb_of("own.mkv"), clean) + 2

    report = json.loads(Path("report.json").read_text())["cameras"]["127.0.0.1"]
    assert (report["frames"], report["dropped"], report["unwritten"]) == (len(own), 0, 0)
    assert "model fast" in read_tags(Path("yard.mp4"))["comment"]
    for name in ("yard.mp4", "own.mkv"):
        start, rate, wave = sound_of(name)
        assert start + len(wave) / rate == pytest.approx(len(own) / 25, abs=0.5)
    assert not any(PASSWORD.encode() in p.read_bytes() for p in Path().glob("[yor]*"))


def test_it_waits_for_a_camera_and_outlasts_outages_and_changes_of_form(server):
    server.kill()
    with live("run", server.url("yard"), "-o", "yard.mp4", "--original", "own.mov") as run:
        run.wait_for("Connection refused")
        server.start()
        run.wait_for("404")
        with Camera(clip(), server.url("yard")):
            wait_for_frames("yard.mp4")
            server.kill()
            time.sleep(1)
            server.start()
            run.wait_for("after a gap of")
            wait_for_frames("yard.mp4")
            server.freeze()
            run.wait_for("no usable answer")
            server.thaw()
            run.wait_for("after a gap of", 2)
            wait_for_frames("yard.mp4")
        with Camera(clip("b.mp4", (128, 96), "aac", codec="libx265"), server.url("yard")):
            wait_for_frames("yard-*.mp4")
            server.freeze()
            run.stop()
    short, long = gaps_in("yard.mp4")
    assert 1 < short < long
    assert gaps_in("own.mov") == pytest.approx([short, long], abs=0.01)
    assert len(frames_of("yard.mp4")) == len(frames_of("own.mov"))
    sound_ends, picture_ends = packets_of("yard.mp4", "audio")[-1][0], times_of("yard.mp4")[-1]
    assert float(sound_ends - picture_ends) == pytest.approx(0, abs=0.4)
    (second,) = Path().glob("yard-*.mp4")
    assert re.fullmatch(r"yard-\d{8}T\d{6}Z\.mp4", second.name)
    assert frames_of(second)[0].width == 128


def test_a_killed_run_leaves_playable_files_and_no_publisher_and_overwrites_nothing(server):
    Path("yard.mp4").write_text("evidence")
    outputs = ["-o", "yard.mp4", "-o", "yard.mkv", "-o", server.url("clean")]
    with Camera(clip(), server.url("yard")), live("run", server.url("yard"), *outputs) as run:
        wait_for_frames("yard-*.mp4")
        wait_for_frames("yard.mkv")
        (publisher,) = psutil.Process(run.process.pid).children()
    (recording,) = Path().glob("yard-*.mp4")
    assert min(len(frames_of(recording)), len(frames_of("yard.mkv"))) >= 25
    assert Path("yard.mp4").read_text() == "evidence"
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_until(lambda: publisher.status() == psutil.STATUS_ZOMBIE, 30)


def test_a_frozen_target_does_not_stop_the_recording_nor_a_full_disk_the_restream(server, tmp_path):
    with (
        Server(tmp_path) as target,
        Camera(clip(), server.url("yard")),
        live("run", server.url("yard"), "-o", "yard.mp4", "-o", target.url("clean")) as run,
    ):
        target.freeze()
        wait_for_frames("yard.mp4")
        run.wait_for("the server stopped listening")
        target.kill()
        run.wait_for("Connection refused")
        assert not gaps_in("yard.mp4").size
        # To a writer, a limit on the size of files is a disk that has filled up.
        process = psutil.Process(run.process.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
        run.wait_for("cannot write yard.mp4")
        target.start()
        view(target.url("clean"))
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_for_frames("yard-*.mp4")
        target.freeze()
        run.stop()
    assert all(frames_of(path) for path in Path().glob("yard*.mp4"))


def test_a_wrong_password_stops_with_a_status_of_its_own(server):
    with live("run", server.url("yard?token=hunter2", "cam:hunter2")) as run:
        assert run.process.wait(60) == 77
    (line,) = run.log.splitlines()
    assert "password is wrong" in line and "hunter2" not in line
    assert not list(Path().glob("*.mp4"))


def test_watch_keeps_each_camera_apart_and_cuts_segments_on_the_clock(tmp_path):
    password = "p@$#!+&^{x}"
    Path("password").write_text(password + "\r\n")
    with Server(tmp_path, password) as server:
        Path("cameras.toml").write_text(f"""
            [defaults]
            output = "{{name}}/clean.mp4"
            original = "{{name}}/own.mkv"
            url = "{server.url("yard", "cam")}"
            segment = 2
            [cameras.yard]
            password_file = "password"
            [cameras.plain]
            password_env = "SECRET"
            strength = 0
            lossless = true
            [cameras.locked]
            url = "{server.url("yard")}"
            [cameras.absent]
            url = "rtsp://127.0.0.1:{free_port()}/"
        """)
        login = "cam:" + urllib.parse.quote(password, safe="")
        with (
            Camera(clip(), server.url("yard", login)),
            live("watch", "cameras.toml", env=os.environ | {"SECRET": password}) as run,
        ):
            wait_until(lambda: len(list(Path("yard").glob("clean-*"))) >= 4, 60)
            run.stop()
    assert "locked: stopped" in run.log and "absent: no video" in run.log
    assert password not in run.log

    def joined(pattern):
        return [frame for path in in_order(pattern) for frame in samples_of(path)]

    def in_order(pattern):
        return sorted(Path().glob(pattern), key=lambda path: read_tags(path)["creation_time"])

    assert joined("plain/clean-*") == joined("plain/own-*")
    assert len(joined("yard/clean-*")) == len(joined("yard/own-*"))
    assert not any(frame in joined("yard/own-*") for frame in joined("yard/clean-*")[:3])
    for segment in in_order("yard/clean-*")[1:-1]:
        assert int(re.search(r"T\d{4}(\d\d)Z", segment.name)[1]) % 2 == 0
        _, rate, wave = sound_of(segment)
        assert len(wave) / rate == pytest.approx(len(frames_of(segment)) / 25, abs=0.06)


@pytest.mark.parametrize("kind", ["udp", "rtmp", "rtsps"])
def test_other_ways_in(kind, tmp_path):
    port, flags = free_port() // 2 * 2, []
    here = f"127.0.0.1:{port}"
    if kind == "udp":
        settings = dict(rtspTransports=["udp", "tcp"], rtpAddress=here)
        settings["rtcpAddress"], flags = f"127.0.0.1:{port + 1}", ["--transport", "udp"]
    elif kind == "rtmp":
        settings = dict(rtmp=True, rtmpAddress=here)
    else:
        settings = dict(rtspEncryption="optional", rtspsAddress=here)
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
        files = "-keyout server.key -out server.crt"
        subprocess.run(f"{request} {files}".split(), check=True, capture_output=True)
    with Server(tmp_path, **settings) as server, Camera(clip(audio="aac"), server.url("yard")):
        url = {
            "udp": server.url("yard"),
            "rtmp": f"rtmp://{here}/yard?user=cam&pass={PASSWORD}",
            "rtsps": f"rtsps://cam:{PASSWORD}@{here}/yard",
        }[kind]
        with live("run", url, "--duration", 1, *flags) as run:
            assert run.process.wait(60) == 0, run.log
    (recording,) = Path().glob("127.0.0.1-*Z.mp4")
    assert len(frames_of(recording)) >= 20 and packets_of(recording, "audio")
    assert PASSWORD not in run.log


def test_http_mjpeg_is_timed_by_arrival_and_may_change_size_midway():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=cut")
            self.end_headers()
            for frame in noisy_frames(25) + noisy_frames(10, 128, 96):
                jpeg = cv2.imencode(".jpg", frame)[1].tobytes()
                head = f"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(0.1)
            sent.set()
            finished.wait()

    sent, finished = threading.Event(), threading.Event()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request).start()
        with live("run", f"http://127.0.0.1:{server.server_port}/video", "-o", "a.mp4") as run:
            sent.wait(60)
            run.stop()
        finished.set()
    (second,) = Path().glob("a-*.mp4")
    assert (len(frames_of("a.mp4")), len(frames_of(second))) == (25, 10)
    assert np.median(np.diff(np.array(times_of("a.mp4"), float))) == pytest.approx(0.1, abs=0.03)


def test_a_model_too_slow_for_the_feed_is_bypassed_and_no_frame_is_lost(server):
    words = ["-o", "a.mp4", "--original", "own.mkv", "--model", "rrednet", "--report", "r.json"]
    words += ["--passes", 4]
    with (
        Camera(clip(size=(64, 48)), server.url("yard")),
        live("run", server.url("yard"), *words, "--duration", 3) as run,
    ):
        assert run.process.wait(60) == 0
    report = json.loads(Path("r.json").read_text())["cameras"]["127.0.0.1"]
    assert report["bypassed"] > 0 and f"bypassed {report['bypassed']}," in run.log
    assert len(frames_of("a.mp4")) + report["dropped"] == len(frames_of("own.mkv"))


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_change_of_size_within_one_connection_starts_new_files(codec):
    parts = [clip(f"{w}.ts", (w, 64), None, codec=codec).read_bytes() for w in (96, 128)]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"".join(parts))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request).start()
        url = f"http://127.0.0.1:{server.server_port}/video"
        with live("run", url, "-o", "a.webm", "--original", "own.mp4") as run:
            run.wait_for("trying again")
            wait_until(lambda: list(Path().glob("a-*.webm")), 60)
            run.stop()
    (second,) = Path().glob("own-*.mp4")
    assert (samples_of("own.mp4"), samples_of(second)) == (
        samples_of("96.ts"),
        samples_of("128.ts"),
    )
    assert len(frames_of("a.webm")) == CLIP_FRAMES
