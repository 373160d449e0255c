"""A survey as one self-contained HTML page."""

import base64
import shlex
from pathlib import Path
from typing import Any

import cv2
import humanize
import jinja2
import numpy as np

from streamdenoise.media.stills import JPEG_OPTIONS
from streamdenoise.media.tags import read_tags
from streamdenoise.preview.survey import Survey, Trial

FLAGS_WITH_VALUES = ("model", "weights", "sigma", "passes", "radius", "device")


def render(found: Survey, config: Path | None) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    height, width = found.moments[0][1].shape[:2]
    length = humanize.precisedelta(found.seconds, format="%.0f")
    facts = {
        "name": found.source.name,
        "summary": f"{width}x{height}, {found.frames:,} frames, {length}",
        "tags": read_tags(found.source),
        "aspect": width * found.aspect / height,
        "seconds": found.seconds,
        "noise": sorted(set(found.noise)),
        "strength": found.trials[0].model.settings.strength,
        "moments": [
            {"seconds": time, "picture": _embedded(before)} for time, before in found.moments
        ],
        "models": [_model_facts(found, trial, config) for trial in found.trials],
    }
    return environment.get_template("page.html").render(facts=facts)


def _model_facts(found: Survey, trial: Trial, config: Path | None) -> dict[str, Any]:
    chosen = trial is found.trials[0]
    return {
        "name": trial.model.name,
        "cropped": trial.is_cropped,
        "time": humanize.naturaldelta(max(found.estimated_seconds(trial), 1)),
        "strengths": [
            {
                "value": strength,
                "command": _command(found.source, trial, strength, config if chosen else None),
            }
            for strength in trial.strengths
        ],
        "results": [
            {f"{s:g}": _embedded(x) for s, x in results.items()} for results in trial.results
        ],
    }


def _command(source: Path, trial: Trial, strength: float, config: Path | None) -> str:
    settings = trial.model.settings
    # A leading ./ keeps a name that starts with a dash from being read as a flag.
    words = ["streamdenoise", "run", f"./{source}" if str(source).startswith("-") else str(source)]
    words += ["--config", str(config)] if config else []
    # Even a default is repeated if it was given, since it may be overriding the config.
    given = settings.model_dump(exclude_unset=True)
    for flag in FLAGS_WITH_VALUES:
        words += [f"--{flag}", str(given[flag])] if flag in given else []
    if "temporal" in given:
        words.append("--temporal" if settings.temporal else "--no-temporal")
    words += ["--strength", f"{strength:g}"] if strength != 1 or config else []
    return shlex.join(words)


def _embedded(picture: np.ndarray) -> str:
    _, jpeg = cv2.imencode(".jpg", picture, JPEG_OPTIONS)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
