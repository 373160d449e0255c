"""The models that have a name, and where their weights are."""

import difflib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from streamdenoise.errors import DenoiseError

SHIPPED = Path(__file__).with_name("shipped")
KAIR_RELEASE = "https://github.com/cszn/KAIR/releases/download/v1.0"


@dataclass(frozen=True)
class Entry:
    about: str
    architecture: str
    # What differs from the architecture's default shape.
    shape: dict[str, Any]
    file: str | None = None

    @property
    def published(self) -> bool:
        return bool(self.file and self.file.endswith(".pth"))

    @property
    def licence(self) -> str:
        return "MIT, Kai Zhang" if self.published else "MIT"

    @property
    def path(self) -> Path | None:
        return (cache_folder() if self.published else SHIPPED) / self.file if self.file else None


GREY, MERGED = {"channels": 1}, {"batch_norm": False}
GREY_FFDNET = GREY | {"depth": 15, "width": 64}
CATALOGUE = {
    "fast": Entry("the default; built for video", "stream", {}, "fast.safetensors"),
    "quality": Entry("cleaner and slower; for archives", "lookahead", {}, "quality.safetensors"),
    "rrednet": Entry("R-REDNet, blind", "rednet", {}, "rrednet.safetensors"),
    "rednet": Entry("R-REDNet's baseline", "rednet", {"depth": 5, "skip": "add"}),
    "drunet": Entry("DRUNet", "drunet", {}, "drunet_color.pth"),
    "drunet-gray": Entry("DRUNet, grey", "drunet", GREY, "drunet_gray.pth"),
    "ffdnet": Entry("FFDNet", "ffdnet", {}, "ffdnet_color.pth"),
    "ffdnet-gray": Entry("FFDNet, grey", "ffdnet", GREY_FFDNET, "ffdnet_gray.pth"),
    "dncnn": Entry("DnCNN, blind", "dncnn", MERGED, "dncnn_color_blind.pth"),
    "dncnn-gray": Entry("DnCNN, blind, grey", "dncnn", GREY | MERGED, "dncnn_gray_blind.pth"),
}


def cache_folder() -> Path:
    return Path(os.environ.get("STREAMDENOISE_CACHE") or user_cache_path("streamdenoise"))


def weights_file(model: str) -> Path:
    """The file behind a model's name, downloaded if need be. A file's name stands for itself."""
    if model not in CATALOGUE:
        if Path(model).is_file():
            return Path(model)
        close = difflib.get_close_matches(model.lower(), CATALOGUE, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the models are {', '.join(CATALOGUE)}"
        raise DenoiseError(f"{model!r} is neither a model nor a file; {hint}")
    entry = CATALOGUE[model]
    if entry.path is None:
        raise DenoiseError(f"{model} has no published weights; train some and pass --weights FILE")
    if entry.published and not entry.path.exists():
        _download(entry.path)
    return entry.path


def _download(path: Path) -> None:
    import pooch

    from streamdenoise.models.weights import read_network

    url = f"{os.environ.get('STREAMDENOISE_WEIGHTS_URL', KAIR_RELEASE)}/{path.name}"

    def fetch_and_check(url: str, partial: str, _: object) -> None:
        pooch.HTTPDownloader(progressbar=True)(url, partial, None)
        # The authors publish no checksums, and a proxy's error page must not enter the cache.
        read_network(Path(partial))

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, None, path.name, path.parent, downloader=fetch_and_check)
    except (OSError, DenoiseError) as error:
        raise DenoiseError(f"could not download {url}; fetch it and save it as {path}") from error
