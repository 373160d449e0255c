"""The output containers, and what each can hold."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer

from streamdenoise.errors import DenoiseError
from streamdenoise.media.opening import PIPE

FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
FORMATS |= {".ts": "mpegts", ".nut": "nut"}
# MPEG-TS takes any codec without complaint, but only these can be read back.
PLAYABLE_IN_TS = {"h264", "hevc", "mpeg2video", "mpeg4", "aac", "aac_latm", "mp2", "mp3", "ac3"}
PLAYABLE_IN_TS |= {"eac3", "dts", "opus", "dvb_subtitle", "klv", "timed_id3"}


@dataclass(frozen=True)
class Container:
    format: str

    @staticmethod
    def suits(path: Path) -> bool:
        return path.suffix.lower() in FORMATS

    @classmethod
    def for_output(cls, path: Path) -> "Container":
        if path == PIPE:
            return cls("matroska")
        if not cls.suits(path):
            raise DenoiseError(f"{path}: a video's name must end in one of {', '.join(FORMATS)}")
        return cls(FORMATS[path.suffix.lower()])

    @property
    def name(self) -> str:
        return {"matroska": "MKV", "mpegts": "MPEG-TS"}.get(self.format, self.format.upper())

    @property
    def is_quicktime(self) -> bool:
        return self.format in ("mp4", "mov")

    @property
    def global_header(self) -> bool:
        return self.format != "mpegts"

    def open(self, target: Any, **options: str) -> OutputContainer:
        return av.open(
            target, "w", self.format, container_options=options, metadata_errors="surrogateescape"
        )

    def scratch(self) -> OutputContainer:
        """One to try things on, since muxers refuse some tracks only when they write the header."""
        return self.open(io.BytesIO())

    def plays(self, codec: str) -> bool:
        return self.format != "mpegts" or codec in PLAYABLE_IN_TS

    def holds(self, encoder: str) -> bool:
        if self.format == "mov" and encoder in ("libvpx-vp9", "libsvtav1"):
            return False
        if self.format == "mpegts":
            return self.plays(av.Codec(encoder, "w").canonical_name)
        with self.scratch() as scratch:
            return encoder in scratch.supported_codecs
