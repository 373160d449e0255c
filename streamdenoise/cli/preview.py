from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamdenoise.addresses import is_address
from streamdenoise.cli import options
from streamdenoise.cli.printing import say
from streamdenoise.errors import DenoiseError, writing


def preview(
    source: Annotated[Path, Argument(metavar="INPUT", help="A video file.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="[default: NAME.preview.html]")
    ] = None,
    model: options.ModelName = None,
    weights: options.Weights = None,
    strength: options.Strength = None,
    sigma: options.Sigma = None,
    temporal: options.Temporal = None,
    radius: options.Radius = None,
    passes: options.Passes = None,
    device: options.Device = None,
    config: options.Config = None,
    overwrite: options.Overwrite = None,
) -> None:
    """Write a page that shows a few moments before and after."""
    flags = {k: v for k, v in locals().items() if k not in ("source", "output")}
    from streamdenoise.batch.claims import check_output
    from streamdenoise.files import restrict_like, whole_file
    from streamdenoise.settings import Settings

    settings = Settings.from_options(**flags)
    if is_address(source):
        raise DenoiseError("preview takes a file; record some of the live feed first")
    if not source.is_file():
        raise DenoiseError(f"{source}: {'not a file' if source.exists() else 'no such file'}")
    output = output or source.with_name(f"{source.stem}.preview.html")
    check_output(source, output, overwrite=settings.overwrite)
    from streamdenoise.media.errors import ffmpeg_errors
    from streamdenoise.preview.page import render
    from streamdenoise.preview.survey import survey

    with ffmpeg_errors(source):
        page = render(survey(source, settings), config)
    with writing(output), whole_file(output) as partial:
        restrict_like(source, partial)
        partial.write_text(page, encoding="utf-8")
    say(f"Open {output} in a browser.")
