"""Frames that stay on a card. Without one, NV12 and P010 frames in main memory stand in."""

import json
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
import torch
from commands import cli
from recordings import frames_of, noisy_frames, psnr, rgb_of, samples_of, write_video

from streamdenoise.batch import pieces
from streamdenoise.denoisers.model import Model
from streamdenoise.errors import DenoiseError
from streamdenoise.media import (
    card_trial,
    decoding,
    hardware,
    live_decoding,
    reader,
    surfaces,
    video,
)
from streamdenoise.media.card import Card
from streamdenoise.media.containers import Container
from streamdenoise.media.live_encoding import LiveEncoder, live_encoding
from streamdenoise.media.parcels import VIDEO, HeaderDraft, Parcel
from streamdenoise.media.surfaces import SURFACE_FORMATS, SurfacePool, surface_planes
from streamdenoise.media.video import COLOUR_TAGS, plane_views
from streamdenoise.pipeline import run_pipeline
from streamdenoise.ring import Ring
from streamdenoise.settings import Settings

CODECS = {"yuv420p": "libx264", "yuv420p10le": "libx265"}


class StandIn(Card):
    """Software codecs do its work. It counts the frames that it makes for them."""

    def __init__(self):
        super().__init__(torch.device("cpu"))
        self.made = 0

    def accelerator(self):
        return None

    def _join(self):
        self.made += 1


def as_surface(frame):
    return frame.reformat(format=SURFACE_FORMATS.get(frame.format.name, frame.format.name))


@pytest.fixture
def card(monkeypatch):
    """With --hardware, decoders give surfaces for as long as `card.decodes(frame)`."""
    card, decode = StandIn(), decoding.decode
    card.encoders, card.decodes, card.is_used = set(CODECS.values()), lambda _: True, False

    def nvdec(codec, packet):
        frames = decode(codec, packet)
        return frames and [as_surface(f) if card.is_used and card.decodes(f) else f for f in frames]

    monkeypatch.setattr(surfaces, "DEVICE_FORMATS", set(SURFACE_FORMATS.values()))
    monkeypatch.setattr(hardware, "_is_cuda", lambda name: card.is_used)
    monkeypatch.setattr(hardware, "_tried_card", lambda _: card)
    for module in (decoding, live_decoding, reader):
        monkeypatch.setattr(module, "decode", nvdec)
    return card


def frames_kept_on(card, source, *options):
    """How many results went straight to the encoder. They must equal those of a plain run."""
    removed = []
    for name, card.is_used in (("plain", False), ("card", True)):
        words = ["-o", f"{name}.mkv", "--report", f"{name}.json", "--lossless", "--device", "cpu"]
        result = cli("run", source, *words, *options, *["--hardware"] * card.is_used)
        assert result.status == 0, result.err
        removed.append(json.loads(Path(f"{name}.json").read_text())["noise_removed"])
    assert removed[0] == removed[1] > 0
    assert samples_of("card.mkv") == samples_of("plain.mkv")
    assert labels_of("card.mkv") == labels_of("plain.mkv")
    return card.made


def swapped(planes):
    return planes[0], planes[2], planes[1]


def labels_of(path):
    names = ("pts", "duration", "rotation", "interlaced_frame", *COLOUR_TAGS)
    return [[getattr(frame, name) for name in names] for frame in frames_of(path)]


def captions_of(path):
    return [bytes(frame.side_data.get("A53_CC") or b"") for frame in frames_of(path)]


def captioned(path, width=96, height=64):
    """Twelve frames, of which the fifth has a closed caption."""
    plain = write_video("plain.h264", noisy_frames(12, width, height), options={"bf": "0"})
    message = b"\xb5\x00\x31GA94\x03\x41\xff\xfc\xc8\xe9\xff"
    caption = b"\0\0\0\1\x06\x04" + bytes([len(message)]) + message + b"\x80"
    with av.open(plain) as file:
        packets = [bytes(packet) for packet in file.demux()]
    packets[4] = caption + packets[4]
    Path(path).write_bytes(b"".join(packets))
    return path


@pytest.mark.parametrize(("depth", "pixel_format"), card_trial.PLANAR.items())
def test_surfaces_hold_the_samples_as_ffmpeg_lays_them_out(depth, pixel_format):
    planes = card_trial._clip(depth)[0]
    frame = SurfacePool().frame(planes, None)
    assert all(map(np.array_equal, plane_views(frame.reformat(format=pixel_format)), planes))
    assert all(map(np.array_equal, surface_planes(frame), planes))
    luma, chroma = frame.planes
    assert chroma.buffer_ptr == luma.buffer_ptr + luma.line_size * frame.height
    assert chroma.line_size == luma.line_size


def test_a_surface_is_reused_only_once_ffmpeg_has_let_go():
    pool, planes = SurfacePool(), card_trial._clip(8)[0]

    def next_address():
        return pool.frame(planes, None).planes[0].buffer_ptr

    first = next_address()
    assert next_address() == first
    # The capsule has a reference of its own to the frame, as an encoder would.
    held = pool.frame(planes, None).planes[1].__dlpack__()
    assert next_address() != first
    del held
    assert next_address() == first


@pytest.mark.parametrize(
    ("pixel_format", "model"), [("yuv420p", "quality"), ("yuv420p10le", "fast")]
)
def test_ordinary_video_stays_on_the_card(card, pixel_format, model):
    source = write_video(
        "in.mp4",
        noisy_frames(12),
        codec=CODECS[pixel_format],
        pixel_format=pixel_format,
        times=[0, 1, 2, 4, 5, 6, 9, 10, 11, 12, 13, 20],
        audio="aac",
        prepare=lambda _, stream: stream.set_display_rotation(90),
        **dict.fromkeys(COLOUR_TAGS, 1),
    )
    assert frames_kept_on(card, source, "--model", model) == 12


def test_pieces_stay_on_the_card(card, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_SECONDS", 1)
    assert frames_kept_on(card, write_video("in.mp4", noisy_frames(50))) == 50


@pytest.mark.parametrize("options", [["--side-by-side"], ["--codec", "ffv1"]])
def test_other_encodings_get_their_frames_in_main_memory(card, cam, options):
    assert frames_kept_on(card, cam, *options) == 0


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((95, 63), {"codec": "ffv1"}),
        ((96, 64), {"pixel_format": "yuv422p"}),
        ((96, 64), {"options": {"x264-params": "tff=1"}}),
    ],
)
def test_other_video_goes_through_main_memory(card, size, options):
    assert frames_kept_on(card, write_video("in.mkv", noisy_frames(4, *size), **options)) == 0


def test_the_decoder_may_fall_back_to_software_midway(card, cam):
    card.decodes = lambda frame: not 0.39 < frame.time < 0.79
    assert frames_kept_on(card, cam) == 15


def test_frames_of_another_size_are_scaled_in_main_memory(card):
    parts = [write_video(f"{n}.h264", noisy_frames(5, 96 + n, 64)).read_bytes() for n in (0, 32)]
    Path("in.h264").write_bytes(b"".join(parts))
    card.is_used = True
    assert cli("run", "in.h264", "-o", "out.mp4", "--hardware", "--lossless").status == 0
    assert card.made == 5
    assert [frame.width for frame in frames_of("out.mp4")] == [96] * 10


def test_a_frame_with_captions_keeps_them(card):
    assert frames_kept_on(card, captioned("in.h264")) == 11
    assert captions_of("card.mkv") == captions_of("in.h264") != [b""] * 12


def test_a_live_feed_stays_on_the_card_even_when_bypassed(card):
    class Feed(list):
        videos = property(lambda _: {VIDEO: decoder.track})

    def bypasses(picture):
        return picture.frame.time > 0.1

    source, draft = write_video("in.h264", noisy_frames(6), options={"bf": "0"}), HeaderDraft()
    with av.open(source) as file:
        draft.output.add_stream_from_template(file.streams.video[0], opaque=True)
        packets = [bytes(packet) for packet in file.demux() if packet.size]
    header, card.is_used, sent = draft.finish(packets[0]), True, []
    parcels = [Parcel(header, VIDEO, data, n / 25, not n, 0) for n, data in enumerate(packets)]
    decoder = live_decoding.LiveDecoder(header)
    feed = Feed(picture for parcel in [*parcels, None] for picture in decoder.push(parcel, 0))
    settings = Settings(hardware=True, lossless=True, device="cpu")
    encoding = live_encoding(decoder.track, Container("mp4"), settings)
    encoder = LiveEncoder(header, encoding, None, sent.append, lambda _: None)
    run_pipeline(feed, encoder, Model(settings), lambda: None, bypasses)
    encoder.finish(0)
    assert [parcel.seconds for parcel in sent] == [parcel.seconds for parcel in parcels]
    Path("out.h264").write_bytes(sent[0].header.details[0] + b"".join(p.data for p in sent))
    unchanged = [a == b for a, b in zip(samples_of("out.h264"), samples_of(source), strict=True)]
    assert (card.made, unchanged) == (6, [False] * 3 + [True] * 3)


def test_a_full_card_is_not_taken_for_damage():
    def decode(_):
        raise av.error.MemoryError(12, "Cannot allocate memory")

    assert decoding.decode(SimpleNamespace(decode=decode, pix_fmt="yuv420p"), None) is None
    with pytest.raises(DenoiseError, match="out of memory"):
        decoding.decode(SimpleNamespace(decode=decode, pix_fmt="cuda"), None)


@pytest.mark.parametrize("fault", [None, "decoding", "encoding", "reuse", "refusal"])
def test_the_trial_finds_a_faulty_card(card, fault, monkeypatch):
    decoded, frame, calls, made = card_trial._decoded, card.frame, iter(range(4)), []

    def nvdec(*arguments):
        # The second and fourth are the card's.
        frames = decoded(*arguments)
        return list(map(as_surface, frames)) if next(calls, 0) % 2 else frames

    def faulty_frame(planes):
        made.append(frame(swapped(planes) if fault == "encoding" else planes))
        return made[len(made) // 2 * 2 - 1 if fault == "reuse" else -1]

    def refuse():
        raise av.ArgumentError(22, "Invalid argument")

    monkeypatch.setattr(card_trial, "FRAMES", 6)
    monkeypatch.setattr(card_trial, "NVENC_BY_DEPTH", card_trial.SOFTWARE)
    monkeypatch.setattr(card_trial, "_decoded", nvdec)
    card.encoders, card.frame = set(), faulty_frame
    if fault == "decoding":
        monkeypatch.setattr(video, "surface_planes", lambda f: swapped(surface_planes(f)))
    if fault == "refusal":
        card.accelerator = refuse
    assert card_trial.passes_trial(card) == (fault not in ("decoding", "refusal"))
    assert card.encoders == (set() if fault else set(CODECS.values()))


@pytest.mark.parametrize(
    ("decoded", "encoder", "trusted", "expected"),
    [
        ("cuda", "h264_nvenc", {"h264_nvenc"}, []),
        ("cuda", "h264_nvenc", set(), [hardware.NO_SHARING]),
        ("cuda", "libx264", set(), [hardware.NO_NVENC]),
        ("yuv420p", "h264_nvenc", {"h264_nvenc"}, [hardware.NO_NVDEC]),
        ("yuv422p", "libx264", set(), [hardware.NO_HARDWARE]),
    ],
)
def test_one_line_says_what_left_the_card(card, decoded, encoder, trusted, expected):
    card.is_used, card.encoders = True, trusted
    decoder = SimpleNamespace(pix_fmt=decoded, is_hwaccel=True)
    assert hardware.notices(Settings(hardware=True), [decoder], [encoder]) == expected


@pytest.mark.cuda
def test_the_ring_takes_frames_from_the_card_and_from_main_memory_in_turn():
    track = video.VideoTrack.describe(av.VideoFrame(640, 360, "gray"), 1, 1)
    ring, results = Ring(track.format, 3, torch.device("cuda")), []
    for level in range(50):
        plane = torch.full((360, 640), level, dtype=torch.uint8)
        slot = ring.fill((plane.cuda() if level % 2 else plane,))
        results.append(ring.read(slot)[0].clone())
        ring.release(slot)
    assert [result.unique().tolist() for result in results] == [[n] for n in range(50)]


@pytest.mark.cuda
@pytest.mark.parametrize("pixel_format", CODECS)
def test_nvdec_gives_torch_the_very_samples_that_software_does(pixel_format):
    options = {"codec": CODECS[pixel_format], "pixel_format": pixel_format}
    source = write_video("in.mp4", noisy_frames(80, 322, 242), **options)
    with reader.Reader(source, accelerator=hardware.nvdec(Settings(hardware=True))) as pictures:
        assert all(picture.planes[0].is_cuda for picture in list(pictures))
    assert (
        cli("run", source, "-o", "out.mkv", "--hardware", "--lossless", "--strength", 0).status == 0
    )
    assert samples_of("out.mkv") == samples_of(source)


@pytest.mark.cuda
@pytest.mark.parametrize("pixel_format", CODECS)
def test_nvenc_takes_frames_from_the_card(pixel_format, monkeypatch):
    made, frame = [], Card.frame
    hardware.shared_card("cuda")
    monkeypatch.setattr(Card, "frame", lambda *given: made.append(1) or frame(*given))
    options = {"codec": CODECS[pixel_format], "pixel_format": pixel_format}
    source = write_video("in.mp4", noisy_frames(80, 322, 242), audio="aac", **options)
    result = cli("run", source, "-o", "card.mp4", "--hardware")
    if hardware.NO_NVENC in result.err:
        pytest.skip("this card has no NVENC")
    assert cli("run", source, "-o", "plain.mp4").status == result.status == 0
    assert len(made) == 80
    assert labels_of("card.mp4") == labels_of("plain.mp4")
    assert min(map(psnr, rgb_of("card.mp4"), rgb_of("plain.mp4"))) > 33


@pytest.mark.cuda
def test_captions_pass_through_the_card():
    assert cli("run", captioned("in.h264", 322, 242), "-o", "out.mp4", "--hardware").status == 0
    assert captions_of("out.mp4") == captions_of("in.h264")
