"""A streaming video denoiser for surveillance and dashcam footage. See docs/api.md."""

import importlib
from typing import TYPE_CHECKING

from streamdenoise.errors import DenoiseError
from streamdenoise.tuning import share_cores_politely

if TYPE_CHECKING:
    from streamdenoise.api import denoise
    from streamdenoise.arrays import Denoiser
    from streamdenoise.report import Report

__version__ = "0.1.0"
__all__ = ["DenoiseError", "Denoiser", "Report", "denoise"]

share_cores_politely()

# Imported on first use: torch takes seconds, and `--help` should not wait for it.
_HOMES = {"denoise": "api", "Denoiser": "arrays", "Report": "report"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
