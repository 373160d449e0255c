"""Reader, ring, denoiser and writer, overlapped on threads.

The reader and the writer get a thread each, and the denoiser runs on the caller's, where Ctrl-C
arrives. Whatever is not a picture, such as sound, travels the same way untouched.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from streamdenoise.channel import BrokenOffError, Channel
from streamdenoise.denoisers import Denoiser
from streamdenoise.denoisers.model import Model
from streamdenoise.frames import Planes
from streamdenoise.kernels.running import on_one_thread
from streamdenoise.media.surfaces import is_on_device
from streamdenoise.media.video import Picture, VideoTrack
from streamdenoise.ring import Download, Ring, Slot

# Slots beyond the denoiser's own window, which let the reader run ahead.
SPARE_SLOTS = 3
READ_AHEAD_ITEMS, WRITE_BEHIND_ITEMS = 64, 4
# One sample in this many, each way, is enough to measure what was removed. It is odd so that the
# samples do not all fall on the same place in a codec's blocks.
MEASURING_STRIDE = 5
STUCK_READER_SECONDS = 2
END = object()


class Source(Protocol):
    @property
    def videos(self) -> Mapping[int, VideoTrack]: ...
    def __iter__(self) -> Iterator[Any]: ...


class Sink(Protocol):
    """`denoised` is in main memory, unless the picture itself is on a card."""

    def write_picture(self, picture: Picture, denoised: Planes) -> None: ...
    def write_packet(self, packet: Any) -> None: ...


@dataclass
class _Lane:
    """One video track's way through the denoiser."""

    model: Model
    track: VideoTrack
    waiting: deque[tuple[Picture, Slot]] = field(default_factory=deque)
    denoiser: Denoiser | None = None

    def __post_init__(self) -> None:
        self.ring = Ring(self.track.format, self.model.delay + SPARE_SLOTS, self.model.device)

    def push(self, slot: Slot, *, is_ahead: bool) -> list[Planes]:
        """When it `is_ahead` of the encoder, the other cores are better left to that."""
        self.denoiser = self.denoiser or self.model.denoiser(self.track.format)
        with on_one_thread(is_ahead):
            return self.denoiser.push(self.ring.read(slot))

    def give_up(self) -> list[Planes]:
        self.denoiser = None
        for picture, _ in self.waiting:
            picture.bypassed = True
        return [picture.planes for picture, _ in self.waiting]


def run_pipeline(
    source: Source,
    sink: Sink,
    model: Model,
    on_frame: Callable[[], None],
    bypasses: Callable[[Picture], bool] = lambda _: False,
) -> None:
    """Returns when all is written. The first error in any stage stops the others and is raised.

    A picture that `bypasses` the denoiser goes on as it is, and so do those still inside it.
    """
    lanes = {index: _Lane(model, track) for index, track in source.videos.items()}
    read: Channel[Any] = Channel(READ_AHEAD_ITEMS)
    denoised: Channel[Any] = Channel(WRITE_BEHIND_ITEMS)
    errors: list[BaseException] = []
    written = threading.Event()
    card_index = model.device.index if model.device.type == "cuda" else -1

    def reader() -> None:
        for item in source:
            is_picture = isinstance(item, Picture)
            read.put((item, lanes[item.track].ring.fill(item.planes) if is_picture else None))
        read.put(END)

    def hand_on(lane: _Lane, results: list[Planes]) -> None:
        for planes in results:
            picture, slot = lane.waiting.popleft()
            lane.ring.release(slot)
            denoised.put((picture, planes if is_on_device(picture.frame) else Download(planes)))

    def denoiser() -> None:
        for item, slot in iter(read.get, END):
            if slot is None:
                denoised.put((item, None))
                continue
            lane = lanes[item.track]
            lane.waiting.append((item, slot))
            if bypasses(item):
                hand_on(lane, lane.give_up())
            else:
                hand_on(lane, lane.push(slot, is_ahead=denoised.is_half_full()))
        for lane in lanes.values():
            hand_on(lane, lane.denoiser.flush() if lane.denoiser else [])
        denoised.put(END)

    def writer() -> None:
        for item, result in iter(denoised.get, END):
            if result is None:
                sink.write_packet(item)
            elif item.wanted:
                planes = result.wait() if isinstance(result, Download) else result
                item.removed = _mean_square_change(item, planes, lanes[item.track].track)
                sink.write_picture(item, planes)
                on_frame()

    def guarded(stage: Callable[[], object]) -> None:
        try:
            # A new thread starts on the first card, which `auto` would then mean.
            with torch.inference_mode(), torch.cuda.device(card_index):
                stage()
        except BrokenOffError:
            pass
        except BaseException as error:
            errors.append(error)
            for channel in (read, denoised, *(lane.ring.free for lane in lanes.values())):
                channel.break_off()
        if stage is writer:
            written.set()

    reading, writing = (
        threading.Thread(target=guarded, args=[stage], daemon=True) for stage in (reader, writer)
    )
    reading.start()
    writing.start()
    guarded(denoiser)
    # Even after Ctrl-C the writer must end before its file is closed beneath it.
    while not written.is_set():
        guarded(written.wait)
    writing.join()
    reading.join(STUCK_READER_SECONDS)
    if errors:
        raise errors[0]


def _mean_square_change(picture: Picture, denoised: Planes, track: VideoTrack) -> float:
    samples: list[Any] = [
        p[0][::MEASURING_STRIDE, ::MEASURING_STRIDE] for p in (picture.planes, denoised)
    ]
    # In main memory NumPy does it, as it starts no threads to compete with the denoiser's.
    before, after = (p.float() if p.is_cuda else p.numpy().astype("f4") for p in samples)
    return float(((before - after) ** 2).mean()) / track.format.samples_per_level**2
