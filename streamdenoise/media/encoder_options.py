"""The quality settings, in each encoder's own words."""

from typing import Any

from streamdenoise.errors import DenoiseError
from streamdenoise.media.video import VideoTrack
from streamdenoise.settings import Settings

X26X = ("libx264", "libx264rgb", "libx265")
X26X_PRESETS = [
    "ultrafast",
    "superfast",
    "veryfast",
    "faster",
    "fast",
    "medium",
    "slow",
    "slower",
    "veryslow",
    "placebo",
]
ALWAYS_LOSSLESS = {"ffv1", "png", "tiff", "bmp", "rawvideo", "utvideo", "ffvhuff", "huffyuv"}
BOTTOM_FIELD_FIRST = (3, 5)


def encoder_options(codec: str, track: VideoTrack, settings: Settings) -> dict[str, str]:
    if codec in ALWAYS_LOSSLESS:
        # FFV1's version 3 has checksums and threads, but its slices do not fit tiny pictures.
        level = "3" if min(track.format.plane_shapes[-1]) > 8 else "1"
        return {"level": level} if codec == "ffv1" else {}
    if codec == "libvpx-vp9":
        quality = {"lossless": "1"} if settings.lossless else {"crf": str(round(settings.crf))}
        return quality | {"cpu-used": "4", "row-mt": "1"}
    if codec not in X26X:
        return _constant_quality(codec, settings)
    if settings.preset not in X26X_PRESETS:
        raise DenoiseError(f"preset {settings.preset!r} is not one of {', '.join(X26X_PRESETS)}")
    parameters: dict[str, Any] = {}
    names = {"display": "mastering-display", "light": "cll"}
    options = {"preset": settings.preset, "crf": f"{settings.crf:g}"}
    if codec == "libx265":
        names = {"display": "master-display", "light": "max-cll"}
        parameters = {"log-level": "none", "lossless": int(settings.lossless)}
    elif settings.lossless:
        options = {"preset": settings.preset, "qp": "0"}
    if codec != "libx265" and track.format.interlaced and track.field_order in BOTTOM_FIELD_FIRST:
        parameters["bff"] = 1
    parameters |= {names[key]: value for key, value in (track.hdr or {}).items()}
    joined = ":".join(f"{key}={value}" for key, value in parameters.items())
    return options | {"x265-params" if codec == "libx265" else "x264-params": joined}


def without_delay(codec: str, options: dict[str, str]) -> dict[str, str]:
    """For live feeds: no lookahead, and a keyframe that is asked for can start a file."""
    prompt = {"bf": "0", "forced-idr": "1"}
    if codec in X26X:
        return options | prompt | {"tune": "zerolatency"}
    others = {"lag-in-frames": "0", "deadline": "realtime", "svtav1-params": "pred-struct=1"}
    return options | prompt | others | {"zerolatency": "1", "delay": "0"}


def _constant_quality(codec: str, settings: Settings) -> dict[str, str]:
    """Other encoders default to a low bit rate, so each is given the nearest thing to a CRF."""
    preset = {} if settings.preset in X26X_PRESETS else {"preset": settings.preset}
    if codec in ("mjpeg", "mpeg4", "mpeg2video"):
        quantiser = str(min(max(round(2 ** ((settings.crf - 12) / 6)), 1), 31))
        return {"qmin": quantiser, "qmax": quantiser}
    return preset | dict.fromkeys(("crf", "cq", "global_quality"), str(round(settings.crf)))
