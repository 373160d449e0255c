"""One CUDA device, shared by FFmpeg and torch.

FFmpeg joins torch's context and works on its default stream, so neither can overtake the other on
a decoded frame. Each such frame is FFmpeg's copy of one of NVDEC's few surfaces, and may be held.
"""

import av
import torch
from av.codec.hwaccel import HWAccel
from av.video.frame import CudaContext

from streamdenoise.frames import Planes
from streamdenoise.media.surfaces import SurfacePool

NVENC_BY_DEPTH = {8: "h264_nvenc", 10: "hevc_nvenc"}
# FFmpeg refuses the primary context once torch has started it, but takes it as the current one.
CURRENT_CONTEXT: dict[str, object] = {"primary_ctx": "0", "current_ctx": "1"}


class Card:
    def __init__(self, device: torch.device) -> None:
        self.device, self._pool = device, SurfacePool()
        self._context = CudaContext(device.index or 0, primary_ctx=False, current_ctx=True)
        # Those that are known to read this card's frames rightly.
        self.encoders: set[str] = set()

    def accelerator(self) -> HWAccel | None:
        """For a decoder or an encoder that this thread is about to create."""
        self._join()
        return HWAccel("cuda", str(self.device.index), True, CURRENT_CONTEXT, is_hw_owned=True)

    def frame(self, planes: Planes) -> av.VideoFrame:
        frame = self._pool.frame(planes, self._context)
        # NVENC is an engine of its own, so the samples must be there before it is called.
        self._join()
        return frame

    def _join(self) -> None:
        """Make torch's context current on this thread, and wait for the work queued in it."""
        torch.cuda.set_device(self.device)
        torch.cuda.default_stream(self.device).synchronize()
