"""Carrying the tracks that are not denoised: copied where possible, converted where not."""

import re
import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, cast

import av
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.stream import Stream
from av.subtitles.stream import SubtitleStream

from streamdenoise.media.containers import Container

TEXT_SUBTITLES = {"subrip", "mov_text", "ass", "ssa", "webvtt", "text"}
PLAIN_ASS_HEADER = b"[Script Info]\nScriptType: v4.00+\n"
# Bits per sample and channel: generous, since this is a second generation of evidence.
LOSSY_AUDIO_BITS, MOST_BITS_PER_CHANNEL = 4, 128_000
# Sound that strays further than this from its own length is set right by its timestamps.
AUDIO_GAP_SECONDS = 0.1

Packets = Iterator["av.Packet[Any]"]


class Copy:
    converted_to: str | None = None

    def __init__(self, source: Stream, output: OutputContainer) -> None:
        self.stream: Stream = output.add_stream_from_template(source, opaque=True)
        self._is_mov_text = codec_name(source) == "mov_text"

    def carry(self, packet: "av.Packet[Any] | None") -> Packets:
        """None marks the end."""
        # The MP4 muxer writes its own blank subtitles between the real ones.
        if packet is not None and not (self._is_mov_text and packet.size <= 2):
            yield packet


class SoundConversion(Copy):
    def __init__(self, source: AudioStream, output: OutputContainer, codec: str) -> None:
        self._source, encoder = source, av.Codec(codec, "w")
        rates = sorted(encoder.audio_rates or [source.rate])
        rate = next((rate for rate in rates if rate >= source.rate), rates[-1])
        # An unordered layout, as AVI and WAV give, means the usual one for that many channels.
        layout = f"{source.channels}c" if "channels" in source.layout.name else source.layout.name
        self.stream = self._target = cast(
            AudioStream, output.add_stream(codec, rate, layout=layout)
        )
        self._target.time_base = Fraction(1, rate)
        self._target.bit_rate = (
            min(LOSSY_AUDIO_BITS * rate, MOST_BITS_PER_CHANNEL) * source.channels
        )
        if codec in ("flac", "alac") and source.format.bits > 16:
            self._target.format = av.AudioFormat("s32" if codec == "flac" else "s32p")
        self.converted_to = encoder.canonical_name.upper()
        self._resampler: av.AudioResampler | None = None
        self._setup: tuple[object, ...] = ()
        self._expected = 0.0

    def carry(self, packet: "av.Packet[Any] | None") -> Packets:
        try:
            frames = self._source.codec_context.decode(packet)
        except av.FFmpegError:
            frames = []
        for frame in frames:
            tick = self._source.time_base or 0
            time = self._expected if frame.pts is None else float(frame.pts * tick)
            setup = (frame.format.name, frame.layout.name, frame.rate)
            if setup != self._setup or abs(time - self._expected) > AUDIO_GAP_SECONDS:
                yield from self._encode(None)
                codec = self._target.codec_context
                self._resampler = av.AudioResampler(codec.format, codec.layout, codec.rate)
                self._setup, self._expected = setup, time
            frame.pts, frame.time_base = round(self._expected * frame.rate), Fraction(1, frame.rate)
            self._expected += frame.samples / frame.rate
            yield from self._encode(frame)
        if packet is None:
            yield from self._encode(None)
            yield from self._target.encode(None)

    def _encode(self, frame: av.AudioFrame | None) -> Packets:
        for resampled in self._resampler.resample(frame) if self._resampler else []:
            yield from self._target.encode(resampled)


class TextConversion(Copy):
    def __init__(self, source: SubtitleStream, output: OutputContainer, codec: str) -> None:
        self._source, self.converted_to = source, codec
        self.stream = target = cast(SubtitleStream, output.add_stream(codec))
        target.codec_context.subtitle_header = PLAIN_ASS_HEADER
        target.codec_context.time_base = target.time_base = Fraction(1, 1000)

    def carry(self, packet: "av.Packet[Any] | None") -> Packets:
        if packet is not None and (text := self._text(packet)):
            # A tx3g sample is its text, after the text's length.
            timed = av.Packet(
                struct.pack(">H", len(text)) * (self.converted_to == "mov_text") + text
            )
            timed.pts = timed.dts = packet.pts
            timed.duration, timed.time_base, timed.is_keyframe = (
                packet.duration,
                packet.time_base,
                True,
            )
            yield timed

    def _text(self, packet: "av.Packet[Any]") -> bytes:
        # The bytes themselves where possible: decoding would take <...> and {...} for markup.
        data, codec = bytes(packet), self._source.codec_context.codec.canonical_name
        if codec == "mov_text":
            return data[2 : 2 + int.from_bytes(data[:2])]
        if codec in ("ass", "ssa"):
            data = re.sub(rb"\{\\[^}]*\}", b"", data.split(b",", 8)[-1]).replace(rb"\N", b"\n")
        return data[:0xFFFF]


def carrier_for(
    source: Stream, output: OutputContainer, container: Container, *, lossless: bool
) -> Copy | None:
    """Adds a stream for `source` to `output`, in the most faithful form that it can hold."""
    codec = codec_name(source)
    ways: list[tuple[Any, ...]] = []
    # MP4 can hold these, but browsers cannot play them from it.
    exotic = container.format == "mp4" and codec.startswith(("pcm_", "vorbis")) and not lossless
    if container.plays(codec) and not (exotic and "mp4" not in source.container.format.name):
        ways.append((Copy,))
    if source.type == "audio" and source.codec_context is not None:
        exact = ["flac", "alac"] if lossless or container.format == "matroska" else []
        ways += [(SoundConversion, c) for c in [*exact, "aac", "libopus"] if container.holds(c)]
    if codec in TEXT_SUBTITLES:
        ways += [
            (TextConversion, c) for c in ("mov_text", "subrip", "webvtt") if container.holds(c)
        ]
    for kind, *arguments in ways:
        try:
            with container.scratch() as scratch:
                kind(source, scratch, *arguments)
                # Matroska refuses a header with attachments alone.
                scratch.add_stream("libopus" if container.format == "webm" else "aac")
                scratch.start_encoding()
        except (av.FFmpegError, ValueError):
            continue
        return cast(Copy, kind(source, output, *arguments))
    return None


def codec_name(stream: Stream) -> str:
    if stream.codec_context is not None:
        return stream.codec_context.codec.canonical_name
    return getattr(stream, "name", None) or "unknown"
