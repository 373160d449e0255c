"""Flags that several commands share. None means that the config file or the default decides."""

from pathlib import Path
from typing import Annotated

from typer import Option

ModelName = Annotated[
    str | None,
    Option(metavar="NAME|FILE", help="See `streamdenoise models`.  [default: fast]"),
]
Weights = Annotated[Path | None, Option(metavar="FILE", help="Weights for the model.")]
Strength = Annotated[
    float | None, Option(help="From 0, which changes nothing, to 2.  [default: 1]")
]
Sigma = Annotated[
    float | None,
    Option(help="The noise level (RGB, 0 to 255) for drunet and ffdnet.  [default: estimated]"),
]
Temporal = Annotated[
    bool | None,
    Option("--temporal/--no-temporal", help="Use neighbouring frames.  [default: temporal]"),
]
Radius = Annotated[
    int | None, Option(help="Neighbours each side that a frame model fuses.  [default: 3]")
]
Passes = Annotated[
    int | None, Option(help="Rounds of refinement for rrednet and rednet.  [default: as trained]")
]
Device = Annotated[str | None, Option(metavar="auto|cpu|cuda[:N]", help="[default: auto]")]
Config = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML file of settings. Flags override it.")
]
Overwrite = Annotated[bool | None, Option("--overwrite", help="Replace an existing output.")]
ReportPath = Annotated[
    Path | None, Option(metavar="FILE.json", help="Also write the results as JSON.")
]
Metrics = Annotated[
    str | None, Option(metavar="[HOST:]PORT", help="Live: serve Prometheus metrics, on loopback.")
]
