"""NVIDIA's decoder and encoder, for those who ask for them."""

import functools
from typing import Any

import av
from av.codec.hwaccel import HWAccel

from streamdenoise.settings import Settings

NO_NVDEC = "NVDEC is not available for this video, so it is decoded in software"
NO_NVENC = "NVENC is not available for this video, so it is encoded in software"
NO_HARDWARE = "NVDEC and NVENC are not available for this video, so software does their work"


def nvdec(settings: Settings) -> HWAccel | None:
    index = settings.device.partition(":")[2] or "0"
    return _working_nvdec(index) if settings.hardware else None


@functools.cache
def _working_nvdec(index: str) -> HWAccel | None:
    """PyAV lists it whether or not there is a card, so it is tried."""
    accelerator = HWAccel("cuda", index, allow_software_fallback=True)
    try:
        av.CodecContext.create("h264", "r", accelerator)
    except (av.FFmpegError, NotImplementedError):
        return None
    return accelerator


def notices(settings: Settings, decoders: list[Any], encoders: list[str]) -> list[str]:
    """One line, if any of the work that was meant for the card is done in software."""
    decodes = all(decoder.is_hwaccel for decoder in decoders)
    encodes = bool(settings.codec) or all(name.endswith("_nvenc") for name in encoders)
    if not settings.hardware or (decodes and encodes):
        return []
    return [NO_NVENC if decodes else NO_NVDEC if encodes else NO_HARDWARE]
