from pathlib import Path
from typing import Annotated

from typer import Argument

from streamdenoise.cli import options


def watch(
    cameras: Annotated[
        Path, Argument(metavar="CAMERAS.toml", help="See configs/surveillance.toml.")
    ],
    metrics: options.Metrics = None,
    report: options.ReportPath = None,
) -> None:
    """Denoise, record and restream several live cameras."""
    from streamdenoise.live.settings import StationSettings

    settings = StationSettings.from_file(cameras, metrics)
    from streamdenoise.cli.watching import watch_and_tell

    watch_and_tell(settings, report)
