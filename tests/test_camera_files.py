"""The awkward kinds of file that cameras and recorders write."""

import os
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from av.codec.context import Flags
from commands import cli, refusal
from recordings import (
    clean_frames,
    frames_of,
    noisy_frames,
    packets_of,
    psnr,
    rgb_of,
    sound_of,
    times_of,
    tone,
    with_noise,
    write_video,
)

from streamdenoise import denoise

EVEN = [Fraction(index, 25) for index in range(1000)]


def joined(name, *parts):
    Path(name).write_bytes(b"".join(part.read_bytes() for part in parts))
    return name


def subtitles(file, codec, lines):
    stream = file.add_stream(codec)
    stream.codec_context.subtitle_header = b"[Script Info]\n"
    stream.codec_context.time_base = Fraction(1, 1000)
    for index, line in enumerate(lines):
        packet = av.Packet(struct.pack(">H", len(line)) * (codec == "mov_text") + line)
        packet.stream, packet.time_base = stream, Fraction(1, 1000)
        packet.pts = packet.dts = 200 * index
        packet.duration = 200
        yield packet


@pytest.mark.parametrize(
    ("source", "codec", "output", "converted"),
    [
        ("in.mov", "pcm_alaw", "out.mp4", "AAC"),
        ("in.mov", "pcm_mulaw", "out.ts", "AAC"),
        ("in.mov", "pcm_alaw", "out.mkv", "FLAC"),
        ("in.avi", "pcm_s16le", "out.mp4", "AAC"),
    ],
)
def test_sound_that_the_container_cannot_hold_is_converted(source, codec, output, converted):
    write_video(source, noisy_frames(25), audio=codec)
    (note,) = denoise(source, output).notes
    assert f"converted to {converted}" in note
    (_, rate, before), (start, new_rate, after) = sound_of(source), sound_of(output)
    after = after[round((float(times_of(output)[0]) - start) * rate) :]
    assert new_rate == rate
    assert np.corrcoef(before, after[: len(before)])[0, 1] > 0.95


def test_late_sound_stays_late_and_ntsc_rate_stays_exact():
    write_video(
        "in.mp4", noisy_frames(30), rate=Fraction(30000, 1001), audio="aac", audio_start=0.5
    )
    denoise("in.mp4", "out.mp4")
    assert times_of("out.mp4") == [Fraction(1001 * index, 30000) for index in range(30)]
    assert sound_of("out.mp4")[0] == pytest.approx(sound_of("in.mp4")[0], abs=1e-3)
    assert sound_of("out.mp4")[0] > 0.4


def test_an_edit_list_hides_the_same_frames():
    write_video("in.mp4", noisy_frames(20), times=range(-5, 15))
    assert denoise("in.mp4", "out.mp4").notes == []
    assert times_of("out.mp4") == times_of("in.mp4") == EVEN[:15]


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv"])
def test_rotation_and_pixel_shape_are_kept(output):
    def rotate(_, video):
        video.set_display_rotation(-90)

    write_video("in.mp4", noisy_frames(3), prepare=rotate, sample_aspect_ratio=Fraction(4, 3))
    denoise("in.mp4", output)
    assert frames_of(output)[0].rotation == -90
    with av.open(output) as file:
        assert file.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


@pytest.mark.parametrize("through_rgb", [False, True])
@pytest.mark.parametrize("colour_range", [1, 2])
def test_colour_tags_and_levels_are_kept(idle_model, through_rgb, colour_range):
    tags = dict(colorspace=1, color_primaries=1, color_trc=1, color_range=colour_range)
    write_video("in.mp4", clean_frames(6), **tags)
    denoise("in.mp4", "out.mp4", model=idle_model if through_rgb else "fast", lossless=True)
    assert {tag: getattr(frames_of("out.mp4")[0], tag) for tag in tags} == tags
    shift = rgb_of("out.mp4").mean((0, 1, 2)) - rgb_of("in.mp4").mean((0, 1, 2))
    assert np.abs(shift).max() < 0.3


def test_hdr_stays_ten_bit_with_its_metadata():
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    options = {"x265-params": f"log-level=none:master-display={display}:max-cll=1000,400"}
    tags = dict(colorspace=9, color_primaries=9, color_trc=16)
    write_video(
        "in.mp4",
        noisy_frames(3),
        codec="libx265",
        pixel_format="yuv420p10le",
        options=options,
        **tags,
    )
    denoise("in.mp4", "out.mp4")
    before, after = (frames_of(name)[0] for name in ("in.mp4", "out.mp4"))
    assert after.format.name == "yuv420p10le"
    assert {tag: getattr(after, tag) for tag in tags} == tags
    for kind in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"):
        assert bytes(after.side_data[kind]) == bytes(before.side_data[kind])


@pytest.mark.parametrize("height", [64, 68])
def test_fields_are_denoised_apart(height):
    woven = [np.dstack([frame[..., 1]] * 3) for frame in clean_frames(10, height=height)]
    for frame in woven:
        frame[1::2] = 255 - frame[1::2]
    flags = Flags.interlaced_dct | Flags.interlaced_me
    write_video("in.ts", with_noise(woven), flags=flags, sample_aspect_ratio=Fraction(16, 11))
    denoise("in.ts", "out.mp4")
    assert all(frame.interlaced_frame for frame in frames_of("out.mp4"))
    assert psnr(rgb_of("out.mp4"), woven) > psnr(rgb_of("in.ts"), woven) + 3


def test_an_odd_size_is_padded_not_scaled():
    write_video("in.webm", clean_frames(3, 95, 63), codec="libvpx-vp9", options={"lossless": "1"})
    (note,) = denoise("in.webm", strength=0, crf=1).notes
    assert "95x63 is padded to 96x64" in note
    before, after = (
        np.frombuffer(f.planes[0], "u1").reshape(f.height, -1)
        for f in (frames_of(n)[0] for n in ("in.webm", "in.denoised.mp4"))
    )
    assert psnr(after[:63, :95], before[:63, :95]) > 50


@pytest.mark.parametrize(
    ("codec", "container"),
    [("libx264", "h264"), ("libx265", "hevc"), ("libx264", "avi"), ("mpeg4", "avi")],
)
def test_streams_without_times_are_recognised_and_evenly_timed(codec, container):
    write_video("in.rf", clean_frames(30), codec=codec, container_format=container, max_b_frames=2)
    assert denoise("in.rf", strength=0).notes == []
    times = times_of("in.denoised.mp4")
    assert [time - times[0] for time in times] == EVEN[:30]
    assert psnr(rgb_of("in.denoised.mp4"), rgb_of("in.rf")) > 30


def test_a_change_of_size_is_scaled_to_the_first():
    first = write_video("a.ts", noisy_frames(10), times=range(10, 20))
    second = write_video("b.ts", noisy_frames(10, 128, 80), times=range(20, 30))
    (note,) = denoise(joined("in.ts", first, second), "out.mp4").notes
    assert "size changes at 0.4 s" in note
    assert [(frame.width, frame.height) for frame in frames_of("out.mp4")] == [(96, 64)] * 20


@pytest.mark.parametrize("audio", [None, "aac"])
def test_a_jumping_clock_is_mended_with_the_sound_in_step(audio):
    parts = [
        write_video(
            f"{start}.ts",
            noisy_frames(25),
            times=range(25 * start, 25 * start + 25),
            audio=audio,
            audio_start=start,
        )
        for start in (100, 36_000, 50)
    ]
    report = denoise(joined("in.ts", *parts), "out.mp4")
    times = times_of("out.mp4")
    assert len(times) == 75 and times == sorted(set(times)) and times[-1] < 3.3
    (note,) = report.notes
    assert "clock jumps" in note
    assert [round(jump["to_seconds"]) for jump in report.clock_jumps] == [36_000, 50]
    assert round(report.input_start_seconds) == 100
    if audio:
        sounds = packets_of("out.mp4", "audio")
        assert len(sounds) == 3 * len(packets_of(parts[0], "audio"))
        assert abs(sounds[len(sounds) * 2 // 3][0] - times[50]) < 0.05


def test_a_wrapping_clock_runs_on():
    wrap = 2**33 * 25 // 90_000
    write_video("in.ts", noisy_frames(20), times=range(wrap - 10, wrap + 10))
    assert denoise("in.ts", "out.mp4").notes == []
    assert times_of("out.mp4") == EVEN[:20]


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.avi"])
def test_a_file_cut_short_is_saved_with_a_warning(name):
    options = {"movflags": "faststart"} if name == "in.mp4" else None
    path = write_video(name, noisy_frames(100, 32, 32), container_options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    result = cli("run", path, "-o", "out.mp4")
    assert result.status == 0 and "cut short at 2." in result.err
    assert len(frames_of("out.mp4")) == len(frames_of(path))


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv"])
def test_every_track_and_label_of_a_two_camera_file_is_kept(output):
    lines = [b"N51.5 <W0.1> {12 km/h}", b"N51.6"]

    def furnish(file, _):
        file.metadata.update(
            creation_time="2026-03-01T21:14:05.000000Z", title="Trip", comment="Mine"
        )
        chapter = dict(
            id=1, start=0, end=400, time_base=Fraction(1, 1000), metadata={"title": "Event"}
        )
        file.set_chapters([chapter])
        rear = file.add_stream("libx264", 25, width=48, height=32)
        rear.metadata["language"] = "deu"
        packets = list(subtitles(file, "mov_text", lines))
        for rgb in noisy_frames(10, 48, 32):
            packets += rear.encode(av.VideoFrame.from_ndarray(rgb, "rgb24"))
        return packets + rear.encode()

    write_video("in.mp4", noisy_frames(10), audio="aac", prepare=furnish)
    os.utime("in.mp4", (1e9, 1.5e9))
    report = denoise("in.mp4", output)

    assert report.frames == 20
    assert not any("left out" in note for note in report.notes)
    assert [len(frames_of(output, track)) for track in (0, 1)] == [10, 10]
    assert len(packets_of(output, "audio")) == len(packets_of("in.mp4", "audio"))
    texts = [data for _, data in packets_of(output, "subtitles") if len(data) > 2]
    assert all(text.endswith(line) for text, line in zip(texts, lines, strict=True))
    assert os.stat(output).st_mtime == 1.5e9
    with av.open(output) as file:
        tags = {key.lower(): value for key, value in file.metadata.items()}
        assert (tags["creation_time"][:19], tags["title"]) == ("2026-03-01T21:14:05", "Trip")
        assert tags["comment"].startswith("Mine\n")
        assert file.chapters()[0]["metadata"]["title"] == "Event"
        assert file.streams.video[1].language in ("deu", "ger")


def test_subrip_becomes_mp4_text():
    write_video(
        "in.mkv", noisy_frames(10), prepare=lambda f, _: list(subtitles(f, "subrip", [b"50 km/h"]))
    )
    assert "converted to mov_text" in denoise("in.mkv", "out.mp4").notes[0]
    assert packets_of("out.mp4", "subtitles")[0] == (0, b"\0\x0750 km/h")


def test_a_subtitle_that_began_before_the_incident_shifts_nothing():
    lines = [b"a", b"b", b"c"]
    write_video(
        "in.mkv", noisy_frames(15), prepare=lambda f, _: list(subtitles(f, "subrip", lines))
    )
    denoise("in.mkv", "out.mkv", start=0.32)
    assert times_of("out.mkv") == EVEN[:7]
    assert packets_of("out.mkv", "subtitles") == [(0, b"b"), (Fraction(2, 25), b"c")]


def test_a_duration_counts_from_the_first_frame():
    write_video("in.mp4", noisy_frames(10), times=range(125, 135))
    assert denoise("in.mp4", "out.mp4", duration=0.2).frames == 5


def test_a_track_that_cannot_be_held_is_named():
    write_video(
        "in.mkv",
        noisy_frames(3),
        prepare=lambda f, _: f.add_attachment("a.gpx", "text/xml", b"<gpx/>") and None,
    )
    assert denoise("in.mkv", "out.mkv").notes == []
    with av.open("out.mkv") as file:
        assert file.streams.attachments[0].data == b"<gpx/>"
    (note,) = denoise("in.mkv", "out.mp4").notes
    assert "left out" in note and "attachment track 1" in note


def test_private_gps_is_pointed_out(cam):
    data = cam.read_bytes()
    at = data.rindex(b"moov") - 4
    box = struct.pack(">I4s4I", 24, b"gps ", 0x101, 1, 48, 16)
    Path("card").mkdir()
    Path("card/gps.mp4").write_bytes(
        data[:at] + struct.pack(">I", len(data) - at + len(box)) + data[at + 4 :] + box
    )
    cam.rename("card/plain.mp4")
    lines = [line for line in cli("run", "card", "-o", "clean").err.splitlines() if "GPS" in line]
    assert len(lines) == 2 and "gps.mp4" in lines[0] and "1 of them" in lines[1]


@pytest.mark.parametrize(("faststart", "length"), [(False, 5000), (True, 400)])
def test_a_missing_index_is_explained(faststart, length):
    path = write_video(
        "in.mp4", noisy_frames(25), container_options={"movflags": "faststart"} if faststart else {}
    )
    path.write_bytes(path.read_bytes()[:length])
    line = refusal("run", path)
    assert "cut off before its index" in line and "untrunc" in line
    assert os.listdir() == ["in.mp4"]


def test_files_without_video_are_explained():
    Path("empty.mp4").touch()
    with av.open("sound.mp4", "w") as file:
        file.mux(tone(file.add_stream("aac", 48000, layout="mono"), 0, 1))
    assert "is empty" in refusal("run", "empty.mp4")
    assert "no video track" in refusal("run", "sound.mp4")


def test_limits_are_refused():
    Path("huge.y4m").write_bytes(b"YUV4MPEG2 W16000 H16000 F25:1 Ip C420\nFRAME\n")
    assert "limits" in refusal("run", "huge.y4m")

    def crowd(file, _):
        for index in range(64):
            file.add_attachment(f"{index}.txt", "text/plain", b"x")

    assert "the limit is 64" in refusal(
        "run", write_video("in.mkv", noisy_frames(1), prepare=crowd)
    )


@pytest.mark.parametrize("name", ["in.mp4", "in.ts", "in.mkv", "in.avi"])
def test_an_incident_is_cut_out_with_its_sound(name):
    write_video(name, clean_frames(100), audio="mp2" if name == "in.avi" else "aac")
    denoise(name, "out.mp4", start="2.01", duration=1, strength=0, lossless=True)
    denoise(name, "whole.mp4", strength=0, lossless=True)
    wanted = [i for i, time in enumerate(times_of("whole.mp4")) if 2.01 <= time < 3.01]
    assert len(wanted) == 25
    assert np.array_equal(rgb_of("out.mp4"), rgb_of(name)[wanted])
    shift = times_of("whole.mp4")[wanted[0]] - times_of("out.mp4")[0]
    assert abs(shift - 2.01) <= 0.021
    whole = packets_of("whole.mp4", "audio")
    cut = packets_of("out.mp4", "audio")
    assert 1 <= cut[-1][0] - cut[0][0] + 0.03 < 1.1
    for time, data in cut:
        assert any(abs(then - time - shift) < 0.002 for then, same in whole if same == data)
