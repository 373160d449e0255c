"""The line in an output's comment tag that says what was done to which recording."""

import re
from pathlib import Path

from streamdenoise import __version__
from streamdenoise.denoisers.model import Model
from streamdenoise.errors import DenoiseError
from streamdenoise.media.tags import read_tags

OPENING = "Processed by streamdenoise"


def provenance(model: Model, source_sha256: str | None) -> str:
    return f"{OPENING} {__version__}: {treatment(model, source_sha256)}"


def treatment(model: Model, source_sha256: str | None) -> str:
    name = model.name if model.is_shipped else f"{model.name} (SHA-256 {model.weights_sha256[:12]})"
    parts = [f"model {name}", f"strength {model.settings.strength:g}"]
    parts += [
        f"{key} {value}" for key, value in model.settings.choices.items() if key != "strength"
    ]
    return ", ".join(parts + [f"source SHA-256 {source_sha256}"] * bool(source_sha256))


def treatment_of(path: Path) -> str | None:
    """What the file says was last done to it. None if it is not one of our outputs."""
    try:
        found = re.findall(rf"{OPENING} \S+: (.*)", read_tags(path).get("comment", ""))
    except DenoiseError:
        return None
    return found[-1] if found else None
