"""Choosing an encoder that keeps a track's format, and feeding it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import av
import numpy as np
from av.codec.context import Flags
from av.container import OutputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType
from av.video.stream import VideoStream

from streamdenoise.errors import DenoiseError
from streamdenoise.frames import Planes
from streamdenoise.media.card import NVENC_BY_DEPTH, Card
from streamdenoise.media.containers import Container
from streamdenoise.media.encoder_options import ALWAYS_LOSSLESS, X26X, encoder_options
from streamdenoise.media.hardware import shared_card
from streamdenoise.media.surfaces import is_on_device
from streamdenoise.media.video import Picture, VideoTrack, labelled_like, plane_views
from streamdenoise.settings import Settings
from streamdenoise.tuning import start_encoder

ENCODER_NAMES = {"h264": "libx264", "hevc": "libx265", "h265": "libx265", "vp9": "libvpx-vp9"}
ENCODER_NAMES |= {"av1": "libsvtav1"}
ANY_SIZE = ALWAYS_LOSSLESS | {"libvpx-vp9", "mjpeg", "libwebp"}
# x265 fails, some of the time, on pictures smaller than one of its blocks.
SMALLEST_X265_SIDE = 64
# Other layouts of the very same samples, for encoders that do not take the planar one.
SAME_SAMPLES = {
    "gbrp": ["rgb24", "bgr24", "bgr0", "bgra"],
    "gbrap": ["rgba", "bgra"],
    "gbrp16le": ["rgb48be", "rgb48le"],
    "gbrap16le": ["rgba64be", "rgba64le"],
    "yuv420p10le": ["p010le"],
    "gray16le": ["gray16be"],
    **{f"yuvj{sampling}p": [f"yuv{sampling}p"] for sampling in (420, 422, 444)},
}
# NVENC writes none of these. A frame with any other kind, such as captions, must itself go to it.
UNUSED_SIDE_DATA = {"SEI_UNREGISTERED", "DISPLAYMATRIX", "PANSCAN"}


@dataclass(frozen=True)
class Encoding:
    """How one track is encoded. Encoders made from the same one write the same header."""

    track: VideoTrack
    codec: str
    pixel_format: str
    width: int
    height: int
    options: dict[str, str]
    global_header: bool
    side_by_side: bool
    # Where frames may come from. It is a name, since each worker finds its own card by it.
    device_name: str

    def open(self) -> VideoCodecContext:
        card = self._card()
        created = av.CodecContext.create(self.codec, "w", card.accelerator() if card else None)
        encoder = cast(VideoCodecContext, created)
        self._configure(encoder)
        start_encoder(encoder.open)
        return encoder

    def add_to(self, output: OutputContainer) -> VideoStream:
        track, card = self.track, self._card()
        accelerator = card.accelerator() if card else None
        added = output.add_stream(
            self.codec, track.rate, hwaccel=accelerator, time_base=track.time_base
        )
        stream = cast(VideoStream, added)
        self._configure(stream.codec_context)
        return stream

    def _card(self) -> Card | None:
        """The card whose frames the encoder takes. It then uploads any others by itself."""
        fits = self.track.surface_format and not self.side_by_side
        card = shared_card(self.device_name) if fits else None
        return card if card and self.codec in card.encoders else None

    def _configure(self, encoder: VideoCodecContext) -> None:
        track = self.track
        encoder.width, encoder.height, encoder.pix_fmt = self.width, self.height, self.pixel_format
        if encoder.is_hwaccel and track.surface_format:
            encoder.sw_format = track.surface_format
        encoder.time_base, encoder.framerate = track.time_base, track.rate
        encoder.options, encoder.bit_rate, encoder.thread_type = dict(self.options), 0, "AUTO"
        for tag, value in track.colour.items():
            setattr(encoder, tag, value)
        if track.aspect:
            encoder.sample_aspect_ratio = track.aspect
        if track.format.interlaced:
            encoder.field_order = track.field_order
            if self.codec != "libx265":
                encoder.flags |= Flags.interlaced_dct | Flags.interlaced_me
        if self.global_header:
            encoder.flags |= Flags.global_header

    def frame_for(self, picture: Picture, denoised: Planes) -> av.VideoFrame:
        """The denoised samples, with the picture's times, flags and side data."""
        source = picture.frame
        card = self._card() if is_on_device(source) else None
        if card and all(kind.name in UNUSED_SIDE_DATA for kind in source.side_data):
            return labelled_like(source, card.frame(denoised))
        source = self.track.in_main_memory(source)
        frame = source.reformat(self.width, self.height, interpolation="POINT")
        planes = [plane.cpu().numpy() for plane in denoised]
        if frame is not source:
            _fill(frame, self._arranged(plane_views(source), planes))
        elif not picture.bypassed:
            # This may hand the old samples back to the decoder, so none is read after it.
            frame.make_writable()
            _fill(frame, planes)
        frame.pict_type = PictureType.NONE
        return frame if frame.format.name == self.pixel_format else self._repacked(frame)

    def _arranged(
        self, originals: list[np.ndarray], denoised: list[np.ndarray]
    ) -> list[np.ndarray]:
        planes = denoised + originals[3:]
        if self.side_by_side:
            axis, order = _left_to_right(self.track)
            halves = zip(originals, planes, _even_plane_sizes(self.track), strict=True)
            pairs = (
                [_padded(before, size), _padded(after, size)] for before, after, size in halves
            )
            planes = [np.concatenate(pair[::order], axis) for pair in pairs]
        return planes

    def _repacked(self, frame: av.VideoFrame) -> av.VideoFrame:
        colour_range = self.track.colour["color_range"]
        return frame.reformat(
            format=self.pixel_format, src_color_range=colour_range, dst_color_range=colour_range
        )

    def notes(self) -> list[str]:
        width, height = self.track.format.width, self.track.format.height
        if self.side_by_side or (self.width, self.height) == (width, height):
            return []
        return [f"{width}x{height} is padded to {self.width}x{self.height}, as {self.codec} needs"]


def choose_encoding(track: VideoTrack, container: Container, settings: Settings) -> Encoding:
    """The first encoder that the container takes and that opens with the track's own format."""
    if settings.codec:
        codecs = [_named_encoder(settings.codec, container, settings)]
    else:
        codecs = [codec for codec in _usual_encoders(track, settings) if container.holds(codec)]
    for codec in codecs:
        for encoding in _ways_to_encode(codec, track, container, settings):
            try:
                encoding.open()
            except (av.FFmpegError, ValueError):
                continue
            return encoding
    what = f"{track.format.width}x{track.format.height} {track.pixel_format}"
    if settings.codec:
        raise DenoiseError(f"{codecs[0]} cannot encode {what} here; leave out --codec")
    raise DenoiseError(f"{container.name} cannot hold {what}; write to .mkv instead")


def _named_encoder(name: str, container: Container, settings: Settings) -> str:
    codec = ENCODER_NAMES.get(name.lower(), name)
    try:
        is_video = av.Codec(codec, "w").type == "video"
    except ValueError:
        is_video = False
    if not is_video:
        raise DenoiseError(f"there is no video encoder {name!r}; try h264, hevc, vp9, av1 or ffv1")
    if not container.holds(codec):
        raise DenoiseError(f"{container.name} cannot hold {name}; write to .mkv instead")
    if settings.lossless and codec not in {*X26X, "libvpx-vp9", *ALWAYS_LOSSLESS}:
        raise DenoiseError(f"{name} has no lossless mode; try h264, hevc or ffv1")
    return codec


def _usual_encoders(track: VideoTrack, settings: Settings) -> list[str]:
    frame_format = track.format
    codecs = ["libx264", "libx264rgb", "libx265", "libvpx-vp9", "ffv1"]
    # Players take ten bits and grey in HEVC but seldom in H.264. x265 cannot interlace.
    if (frame_format.depth != 8 or frame_format.layout == "grey") and not frame_format.interlaced:
        codecs.insert(0, "libx265")
    # Padding would not be the same picture, and FFmpeg decodes grey H.264 as colour.
    unpadded = _even_size(track) == (frame_format.width, frame_format.height)
    if settings.lossless and (not unpadded or frame_format.layout == "grey"):
        codecs.insert(0, "ffv1")
    is_usual = frame_format.chroma_step == (2, 2) and not (frame_format.interlaced or track.hdr)
    nvenc = NVENC_BY_DEPTH.get(frame_format.depth or 0)
    if settings.hardware and nvenc and is_usual and not settings.lossless:
        codecs.insert(0, nvenc)
    return codecs


def _ways_to_encode(
    codec: str, track: VideoTrack, container: Container, settings: Settings
) -> Iterator[Encoding]:
    exact = codec in ANY_SIZE and not settings.side_by_side
    width, height = (track.format.width, track.format.height) if exact else _even_size(track)
    if settings.side_by_side:
        width, height = (2 * width, height) if _left_to_right(track)[0] else (width, 2 * height)
    # FFmpeg's own VP9 decoder ignores alpha.
    if codec == "libvpx-vp9" and track.pixel_format.startswith("yuva"):
        return
    if codec == "libx265" and min(width, height) < SMALLEST_X265_SIDE:
        return
    taken = {form.name for form in av.Codec(codec, "w").video_formats or []}
    for name in [track.pixel_format, *SAME_SAMPLES.get(track.pixel_format, [])]:
        if name in taken or not taken:
            options = encoder_options(codec, track, settings)
            device_name = settings.device if settings.hardware else "cpu"
            details = (options, container.global_header, settings.side_by_side, device_name)
            yield Encoding(track, codec, name, width, height, *details)


def _even_size(track: VideoTrack) -> tuple[int, int]:
    down, across = track.format.chroma_step
    down *= 2 if track.format.interlaced else 1
    width, height = track.format.width, track.format.height
    return width + -width % across, height + -height % down


def _left_to_right(track: VideoTrack) -> tuple[int, int]:
    """The axis of a plane, and the direction along it, that a player shows as left to right."""
    along_rows, _, _, along_columns = (track.display_matrix or [1, 0, 0, 0])[:4]
    axis = int(abs(along_rows) >= abs(along_columns))
    return axis, 1 if (along_rows if axis else along_columns) > 0 else -1


def _even_plane_sizes(track: VideoTrack) -> list[tuple[int, int]]:
    components = av.VideoFormat(track.pixel_format, *_even_size(track)).components
    return [(component.height, component.width) for component in components]


def _fill(frame: av.VideoFrame, planes: list[np.ndarray]) -> None:
    """Alpha stays as it is unless it is given."""
    for target, plane in zip(plane_views(frame), planes, strict=False):
        target[:] = _padded(plane, target.shape)


def _padded(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    missing = [(0, wanted - side) for wanted, side in zip(shape, plane.shape, strict=True)]
    return plane if plane.shape == shape else np.pad(plane, missing, "edge")
