"""NVIDIA's decoder and encoder, for those who ask for them."""

import functools

import av
import torch
from av.codec.hwaccel import HWAccel
from av.video.codeccontext import VideoCodecContext

from streamdenoise.devices import find_device
from streamdenoise.media.card import Card
from streamdenoise.media.card_trial import passes_trial
from streamdenoise.settings import Settings

NO_NVDEC = "NVDEC is not available for this video, so it is decoded in software"
NO_NVENC = "NVENC is not available for this video, so it is encoded in software"
NO_HARDWARE = "NVDEC and NVENC are not available for this video, so software does their work"
NO_SHARING = "a trial clip did not survive on the card, so frames pass through main memory"


def shared_card(device_name: str) -> Card | None:
    """The denoiser's card, if frames can safely stay on it."""
    return _tried_card(find_device(device_name)) if _is_cuda(device_name) else None


def _is_cuda(device_name: str) -> bool:
    return device_name != "cpu" and torch.cuda.is_available()


@functools.cache
def _tried_card(device: torch.device) -> Card | None:
    card = Card(device)
    return card if passes_trial(card) else None


def nvdec(settings: Settings) -> HWAccel | None:
    """For a decoder that this thread is about to create."""
    if not settings.hardware:
        return None
    # With a cluster, this process's own denoiser is on the CPU.
    if not settings.scheduler and (card := shared_card(settings.device)):
        return card.accelerator()
    return _nvdec_to_main_memory(settings.device.partition(":")[2] or "0")


@functools.cache
def _nvdec_to_main_memory(index: str) -> HWAccel | None:
    """PyAV lists it whether or not there is a card, so it is tried."""
    accelerator = HWAccel("cuda", index, allow_software_fallback=True)
    try:
        av.CodecContext.create("h264", "r", accelerator)
    except (av.FFmpegError, NotImplementedError):
        return None
    return accelerator


def notices(
    settings: Settings, decoders: list[VideoCodecContext], encoders: list[str]
) -> list[str]:
    """One line, if any of the work that was meant for the card is done off it."""
    if not settings.hardware:
        return []
    # `is_hwaccel` stays true when a decoder falls back to software.
    decodes = all(decoder.pix_fmt == "cuda" for decoder in decoders)
    encodes = all(name.endswith("_nvenc") for name in encoders)
    if not decodes:
        return [NO_NVDEC if encodes or settings.codec else NO_HARDWARE]
    if settings.codec:
        return []
    if not encodes:
        return [NO_NVENC]
    card = shared_card(settings.device)
    is_shared = card is not None and card.encoders.issuperset(encoders)
    return [NO_SHARING] if _is_cuda(settings.device) and not is_shared else []
