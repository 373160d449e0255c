"""The parts of a live run whose hard cases a real camera cannot be made to show on demand."""

import logging
import os
import time
from pathlib import Path
from unittest import mock
from urllib.parse import unquote

import av
import numpy as np
import pytest
from commands import refusal
from hypothesis import given
from hypothesis import strategies as st
from recordings import ROOT, noisy_frames, write_video

from streamdenoise import DenoiseError
from streamdenoise.addresses import Address
from streamdenoise.cli.status import StatusDisplay
from streamdenoise.denoisers.model import Model
from streamdenoise.live.backlog import Backlog
from streamdenoise.live.camera import Camera
from streamdenoise.live.clock import Clock
from streamdenoise.live.health import Health
from streamdenoise.live.recorder import Recorder
from streamdenoise.live.retention import Retention
from streamdenoise.live.settings import CameraSettings, StationSettings
from streamdenoise.live.shedding import Shedder
from streamdenoise.media.parcels import SOUND, VIDEO, HeaderDraft, Parcel
from streamdenoise.media.steady_sound import SteadySound
from streamdenoise.media.video import Picture

NOWHERE = "rtsp://cam:hunter2@127.0.0.1:1/yard"


def placed(stated, arrivals, track=VIDEO):
    clock = Clock()
    return np.array([clock.place(track, *pair) for pair in zip(stated, arrivals, strict=True)])


def jittered(times, seed=0):
    delays = np.random.default_rng(seed).exponential(0.01, len(times))
    return np.maximum.accumulate(1000 + times + delays)


def test_a_good_camera_keeps_its_own_spacing_through_jitter_and_a_stall():
    true = np.arange(2000) * 0.04
    arrivals = jittered(true)
    arrivals[500:700] = arrivals[700]
    assert np.diff(placed(true + 77, arrivals)) == pytest.approx(0.04)


@pytest.mark.parametrize("drift", [-3e-3, 1e-4, 3e-3])
def test_sound_stays_in_step_for_hours_when_its_clock_drifts(drift):
    true, clock = np.arange(0, 3 * 3600, 0.2), Clock()
    arrivals = zip(true, jittered(true), jittered(true, 1), strict=True)
    apart = [
        clock.place(VIDEO, moment, seen) - clock.place(SOUND, moment * (1 + drift), heard)
        for moment, seen, heard in arrivals
    ]
    assert np.abs(apart).max() < 0.08


@pytest.mark.parametrize(
    "fault",
    [
        lambda t: [None] * len(t),
        lambda t: t * 0,
        lambda t: t // 0.08 * 0.08,
        lambda t: t + 1e5 * (t > 20),
        lambda t: t - 47721.8 * (t > 20),
        lambda t: t + 1e6 * (np.arange(len(t)) % 100 == 50),
        lambda t: np.random.default_rng(0).uniform(0, 1e5, len(t)),
    ],
    ids=["missing", "stuck", "repeated", "leap", "wrap", "spikes", "random"],
)
def test_wrong_times_give_way_to_the_time_of_arrival(fault):
    true = np.arange(2000) * 0.04
    times = placed(fault(true), jittered(true))
    assert np.diff(times).min() > 0
    assert np.abs(times - 1000 - true).max() < 0.2


@pytest.mark.parametrize("rate", [5, 25])
def test_b_frames_keep_their_places(rate):
    order = np.array([0, *(4 * lap + place for lap in range(5) for place in (4, 2, 1, 3))])
    times = placed(order / rate, 1000 + np.arange(len(order)) / rate)
    assert (times - times[0]) * rate == pytest.approx(order)


def test_an_outage_that_the_camera_hides_becomes_a_gap():
    stated = np.arange(2000) * 0.04
    steps = np.diff(placed(stated, jittered(stated + 6 * (stated > 20))))
    assert steps[steps > 0.05] == pytest.approx([6], abs=0.1)


@given(st.lists(st.tuples(st.none() | st.floats(-1e9, 1e9), st.floats(0, 20)), min_size=1))
def test_no_stated_times_turn_the_clock_back(packets):
    stated, waits = zip(*packets, strict=True)
    assert (np.diff(placed(stated, np.cumsum(waits), SOUND)) > 0).all()


@pytest.mark.parametrize("drift", [-0.01, 0.01])
def test_converted_sound_has_as_many_samples_as_its_times_say(drift):
    decoder = av.CodecContext.create("pcm_mulaw", "r")
    decoder.rate, decoder.layout = 8000, "mono"
    draft = HeaderDraft()
    sound = SteadySound(decoder, draft.output)
    times = 5000 + np.arange(1500) * 0.02 * (1 + drift)
    parcels = [Parcel(None, SOUND, b"\xff" * 160, moment, True, 0) for moment in times]
    packets = [packet for parcel in parcels for packet in sound.convert(parcel)]
    assert len([*packets, *sound.finish()]) * 1024 / 48000 == pytest.approx(np.ptp(times), abs=0.1)


def test_denoising_goes_first_and_stays_off_until_caught_up_and_frames_go_last():
    shedder = Shedder()

    def fate(delay):
        picture = Picture(0, None, arrived=time.monotonic() - delay)
        return "drop" if shedder.skips(picture) else "pass" if shedder.bypasses(picture) else "do"

    fates = [fate(delay) for delay in (0.5, 1.5, 4, 0.5, 0, 0.5)]
    assert fates == ["do", "pass", "drop", "pass", "do", "do"]


def test_a_full_backlog_keeps_sound_and_resumes_video_at_a_keyframe():
    backlog = Backlog(seconds=5)

    def put(moment, name, track=VIDEO):
        with mock.patch("time.monotonic", return_value=moment):
            backlog.put(Parcel(None, track, name, moment, name == b"key", moment))

    put(0, b"key")
    put(6, b"late")
    put(6, b"sound", SOUND)
    taken = [backlog.get(0).data]
    put(7, b"orphan")
    put(8, b"key")
    taken += [parcel.data for parcel in iter(lambda: backlog.get(0), None)]
    assert (taken, backlog.refused_frames) == ([b"key", b"sound", b"key"], 2)


@pytest.mark.parametrize(("days", "segments", "left"), [(2.5, None, 2), (None, 1.5, 1), (9, 9, 4)])
def test_retention_takes_the_oldest_of_our_own_segments_and_nothing_else(days, segments, left):
    def record(
        name, age, comment="Processed by streamdenoise 0.1.0: model fast, live segment of channel 1"
    ):
        write_video(name, noisy_frames(2), prepare=lambda f, _: f.metadata.update(comment=comment))
        os.utime(name, (time.time() - age * 86400,) * 2)
        return Path(name)

    ours = [record(f"yard-2027010{9 - age}T000000Z.mp4", age) for age in (1, 2, 3, 4)]
    others = [
        record("yard-20200101T000000Z.mp4", 99, "another recorder's"),
        record("yard-20200102T000000Z.mp4", 99, "Processed by streamdenoise 0.1.0: model fast"),
        record("yard-20200103T000000Z burglary.mp4", 99),
        record("yard-20200105T000000Z.mp4", 99, "By streamdenoise, live segment of channel 2"),
        record("backyard-20200104T000000Z.mp4", 99),
    ]
    recorder = Recorder(Path("yard.mp4"), Health("yard"), "", 60, dated=True, channel="1")
    Retention([recorder], days, segments and segments * ours[0].stat().st_size / 1e9).sweep()
    assert set(Path().glob("*.mp4")) == {*ours[:left], *others}


@given(st.text(min_size=1, max_size=30))
def test_a_password_may_hold_any_character(password):
    in_login = Address.parse("rtsp://cam@host:554/a", password)
    in_query = Address.parse("http://host/a?pwd={password}", password)
    assert unquote(in_login.url.removeprefix("rtsp://cam:").removesuffix("@host:554/a")) == password
    assert unquote(in_query.url.removeprefix("http://host/a?pwd=")) == password
    assert (str(in_login), str(in_query)) == ("rtsp://host:554", "http://host")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("rtsp://cam:p@ss#1@host/a", "rtsp://cam:p%40ss%231@host/a"),
        ("rtsp://cam:a/b?c=d e@host:554", "rtsp://cam:a%2Fb%3Fc=d%20e@host:554"),
        ("RTSP://cam:p%40ss@[::1]:554/a", "rtsp://cam:p%40ss@[::1]:554/a"),
        ("rtsp://host:554/a?user=cam&password=p@ss", "rtsp://host:554/a?user=cam&password=p@ss"),
    ],
)
def test_addresses_as_people_paste_them(typed, meant):
    assert Address.parse(typed).url == meant


@pytest.mark.parametrize("password", ["123/456", "Top@Secret9/x=1", "4711/Qz+k8w==", "1?a=b"])
def test_an_ambiguous_address_is_refused(password):
    with pytest.raises(DenoiseError, match="unclear"):
        Address.parse(f"rtsp://cam:{password}@host/a")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", NOWHERE, "-o", "a.gif"], "must end in"),
        (["run", NOWHERE, "-o", "a.mp4", "-o", "./a.mp4"], "two outputs"),
        (["run", NOWHERE, "-o", "a.mkv", "--original", "a.mkv"], "two outputs"),
        (["run", NOWHERE, "-o", "rtmp://cam:hunter2@127.0.0.1:1/a"], "only RTSP"),
        (["run", NOWHERE, "-o", "a.webm", "-o", "a.ts"], "share a codec"),
        (["run", NOWHERE.replace("hunter2", "hunter2" * 20)], "too long"),
        (["run", NOWHERE, "--keep-days", 3], "set segment"),
        (["run", NOWHERE, "--preset", "quick"], "preset"),
        (["run", NOWHERE, "--password-env", "hunter2"], "not set"),
        (["run", NOWHERE, "--transport", NOWHERE], "transport"),
        (["run", NOWHERE, NOWHERE], "only input"),
        (["run", "rtp://cam:hunter2@127.0.0.1:1/a"], "must start with"),
        (["run", "cam.mp4", "-o", NOWHERE], "only a live feed"),
        (["run", "cam.mp4", "--segment", 5], "live feeds only"),
        (["preview", NOWHERE], "live feed"),
        (["watch", NOWHERE], "No such file"),
        (["models", NOWHERE], "extra argument"),
    ],
)
def test_mistakes_get_one_line_without_the_password(words, cause):
    line = refusal(*words)
    assert cause in line and "hunter2" not in line


def test_a_misspelt_key_of_a_camera_is_named():
    Path("a.toml").write_text(f'[cameras.yard]\nurl = "{NOWHERE}"\nsegmnet = 5')
    assert "cameras.yard: unknown key 'segmnet'; did you mean" in refusal("watch", "a.toml")
    Path("a.toml").write_text('[cameras.yard]\nurl = "rtsp://cam@host"\npassword = "hunter2"')
    assert "hunter2" not in refusal("watch", "a.toml")


def test_a_file_without_cameras_says_how_to_add_one():
    Path("a.toml").write_text("[defaults]\nsegment = 900")
    assert "such as [cameras.yard]" in refusal("watch", "a.toml")


def test_a_typo_in_the_file_is_not_blamed_on_a_flag_that_relies_on_the_file():
    Path("a.toml").write_text("segment = 900\nstrenght = 1")
    line = refusal("run", NOWHERE, "--config", "a.toml", "--keep-days", 3)
    assert "a.toml: unknown key 'strenght'" in line


@pytest.fixture
def camera():
    settings = CameraSettings(url=NOWHERE, duration=5)
    return Camera("yard", settings, Model(settings))


def test_a_slow_start_up_does_not_count_as_waiting_for_the_camera(camera):
    def failure_after(seconds):
        with mock.patch("time.monotonic", return_value=began + seconds):
            return camera.failure

    began = time.monotonic()
    with (
        mock.patch("time.monotonic", return_value=began + 60),
        mock.patch("threading.Thread.start"),
    ):
        camera.start()
    assert failure_after(61) is None
    assert "no video came" in str(failure_after(80))


def test_frames_lost_just_before_the_end_are_logged(camera, caplog):
    with caplog.at_level(logging.INFO), StatusDisplay([camera]):
        camera.outlets[0].backlog.refused_frames = 7
    assert "yard: 7 frames were missed by an output" in caplog.text


def test_the_surveillance_profile_keeps_originals_and_deletes_nothing():
    settings = StationSettings.from_file(ROOT / "configs/surveillance.toml", None)
    (camera,) = settings.cameras.values()
    assert camera.original and camera.segment
    assert not (camera.keep_days or camera.keep_gigabytes or settings.metrics)
