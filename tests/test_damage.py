"""Broken recordings give all that can be had from them."""

import os
import signal
import subprocess
from pathlib import Path

import av
import pytest
from commands import COMMAND, cli, running, wait_until
from recordings import frames_of, noisy_frames, packets_of, times_of, write_video

from streamdenoise import denoise


def position_of(path, kind, number):
    with av.open(str(path)) as file:
        return [packet.pos for packet in file.demux(**{kind: 0}) if packet.pos is not None][number]


@pytest.mark.parametrize(("kind", "b_frames"), [("video", "0"), ("video", "3"), ("audio", "0")])
def test_one_flipped_bit_in_a_timestamp_moves_nothing_else(kind, b_frames):
    path = write_video("in.ts", noisy_frames(50, 32, 32), audio="aac", options={"bf": b_frames})
    denoise(path, "whole.mp4")
    data = bytearray(path.read_bytes())
    header = data.index(b"\0\0\1", position_of(path, kind, 25 if kind == "video" else 2) + 4)
    data[header + 10] ^= 8
    path.write_bytes(data)
    assert denoise(path, "out.mp4").clock_jumps == []
    assert times_of("out.mp4") == pytest.approx(times_of("whole.mp4"), abs=0.05)
    assert packets_of("out.mp4", "audio")[-1] == packets_of("whole.mp4", "audio")[-1]


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv"])
def test_damaged_sound_costs_no_frame(output):
    path = write_video("in.ts", noisy_frames(50, 32, 32), audio="aac")
    whole, data = len(packets_of(path, "audio")), bytearray(path.read_bytes())
    sync = data.index(b"\xff\xf1", position_of(path, "audio", 2))
    data[sync : sync + 20] = bytes(20)
    path.write_bytes(data)
    assert denoise(path, output).frames == 50
    assert len(packets_of(output, "audio")) >= whole - 3


def test_sound_that_begins_long_after_the_picture_is_kept():
    write_video("in.ts", noisy_frames(40, 32, 32), rate=2, audio="aac", audio_start=18)
    assert denoise("in.ts", "out.mp4").notes == []
    assert packets_of("out.mp4", "audio")[0][0] == pytest.approx(18, abs=0.1)


def test_a_track_that_appears_midway_is_named():
    first = write_video("a.ts", noisy_frames(200, 32, 32), rate=2)
    second = write_video(
        "b.ts", noisy_frames(4, 32, 32), rate=2, times=range(204, 208), audio="aac", audio_start=102
    )
    Path("in.ts").write_bytes(first.read_bytes() + second.read_bytes() + first.read_bytes())
    result = cli("run", "in.ts", "-o", "out.mp4")
    assert result.status == 0 and len(frames_of("out.mp4")) == 404
    assert "left out" in result.err


def test_a_silent_pipe_does_not_hold_up_stopping():
    data = write_video("in.mkv", noisy_frames(200)).read_bytes()
    with running(*COMMAND, "run", "-", "-o", "out.mkv", stdin=subprocess.PIPE) as process:
        process.stdin.buffer.write(data[:-2000])
        process.stdin.flush()
        wait_until(lambda: list(Path().glob(".streamdenoise-*/*.partial")))
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 130
    assert os.listdir() == ["in.mkv"]
