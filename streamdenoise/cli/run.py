from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streamdenoise.cli import options


def run(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Videos, pictures or folders; - reads a pipe."),
    ],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="PATH", help="A file or a folder; - writes a pipe."),
    ] = None,
    model: options.ModelName = None,
    weights: options.Weights = None,
    strength: options.Strength = None,
    sigma: options.Sigma = None,
    temporal: options.Temporal = None,
    radius: options.Radius = None,
    passes: options.Passes = None,
    device: options.Device = None,
    codec: Annotated[
        str | None, Option(help="h264, hevc, vp9, av1, ffv1 or an FFmpeg encoder's name.")
    ] = None,
    crf: Annotated[float | None, Option(help="Lower is better and larger.  [default: 19]")] = None,
    preset: Annotated[str | None, Option(help="The encoder's effort.  [default: veryfast]")] = None,
    lossless: Annotated[bool | None, Option("--lossless", help="Encode without loss.")] = None,
    side_by_side: Annotated[
        bool | None, Option("--side-by-side", help="Show the original on the left.")
    ] = None,
    start: Annotated[str | None, Option(metavar="TIME", help="Begin here: 90 or 1:30.")] = None,
    duration: Annotated[str | None, Option(metavar="TIME", help="Take only this much.")] = None,
    jobs: Annotated[int | None, Option(help="Processes to spread the work over.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask cluster to do the work.")
    ] = None,
    config: options.Config = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.json", help="Also write the results as JSON.")
    ] = None,
    overwrite: options.Overwrite = None,
) -> None:
    """Denoise video. cam.mp4 becomes cam.denoised.mp4."""
    flags = {k: v for k, v in locals().items() if k not in ("inputs", "output", "report")}
    from streamdenoise.settings import Settings

    settings = Settings.from_options(**flags)
    from streamdenoise.cli.running import run_and_tell

    raise typer.Exit(0 if run_and_tell(inputs, output, settings, report) else 1)
