import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from streamdenoise.addresses import is_address
from streamdenoise.cli import options
from streamdenoise.errors import DenoiseError
from streamdenoise.tuning import importing_for_good


def run(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...", help="Videos, pictures, folders or a camera's URL; - reads a pipe."
        ),
    ],
    output: Annotated[
        list[str] | None,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A file or a folder; - writes a pipe. Live: also rtsp://..., and several at once.",
        ),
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
    crf: Annotated[float | None, Option(help="Lower is better and larger.  [default: 18]")] = None,
    preset: Annotated[str | None, Option(help="The encoder's effort.  [default: veryfast]")] = None,
    lossless: Annotated[bool | None, Option("--lossless", help="Encode without loss.")] = None,
    side_by_side: Annotated[
        bool | None, Option("--side-by-side", help="Show the original on the left.")
    ] = None,
    hardware: Annotated[
        bool | None, Option("--hardware", help="Decode with NVDEC and encode with NVENC.")
    ] = None,
    start: Annotated[str | None, Option(metavar="TIME", help="Begin here: 90 or 1:30.")] = None,
    duration: Annotated[str | None, Option(metavar="TIME", help="Take only this much.")] = None,
    jobs: Annotated[int | None, Option(help="Processes to spread the work over.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask cluster to do the work.")
    ] = None,
    segment: Annotated[
        str | None, Option(metavar="SECONDS", help="Live: start a new file this often.")
    ] = None,
    original: Annotated[
        str | None, Option(metavar="FILE", help="Live: also record the camera's own stream.")
    ] = None,
    keep_days: Annotated[float | None, Option(help="Live: delete older segments.")] = None,
    keep_gigabytes: Annotated[
        float | None, Option(help="Live: delete the oldest segments beyond this.")
    ] = None,
    transport: Annotated[
        str | None, Option(metavar="tcp|udp", help="Live: for RTSP.  [default: tcp]")
    ] = None,
    password_env: Annotated[
        str | None, Option(metavar="NAME", help="Live: the variable that holds the password.")
    ] = None,
    password_file: Annotated[
        Path | None, Option(metavar="FILE", help="Live: the file that holds the password.")
    ] = None,
    metrics: options.Metrics = None,
    config: options.Config = None,
    report: options.ReportPath = None,
    overwrite: options.Overwrite = None,
) -> None:
    """Denoise video. cam.mp4 becomes cam.denoised.mp4."""
    flags = {k: v for k, v in locals().items() if v is not None and k not in ("inputs", "report")}
    if any(map(is_address, inputs)):
        _run_live(inputs, flags, report)
    else:
        _run_files(inputs, flags, report)


def _run_live(inputs: list[str], flags: dict[str, Any], report: Path | None) -> None:
    from streamdenoise.live.settings import CameraSettings, StationSettings

    if len(inputs) > 1:
        raise DenoiseError("a live feed must be the only input; for several, use watch")
    metrics = flags.pop("metrics", None)
    camera = CameraSettings.from_options(url=inputs[0], **flags)
    name = re.sub(r"[^\w.-]+", "_", camera.address().host).lstrip(".-") or "camera"
    settings = StationSettings.checked({"metrics": metrics, "cameras": {name: camera}})
    with importing_for_good():
        from streamdenoise.cli.watching import watch_and_tell

    watch_and_tell(settings, report)


def _run_files(inputs: list[str], flags: dict[str, Any], report: Path | None) -> None:
    from streamdenoise.settings import Settings

    output, *others = flags.pop("output", [None])
    if others or is_address(output):
        raise DenoiseError("only a live feed can go to a server, or to several outputs")
    if live_flags := flags.keys() - {"config", *Settings.model_fields}:
        raise DenoiseError(f"--{min(live_flags).replace('_', '-')} is for live feeds only")
    settings = Settings.from_options(**flags)
    with importing_for_good():
        from streamdenoise.cli.running import run_and_tell

    raise typer.Exit(0 if run_and_tell(list(map(Path, inputs)), output, settings, report) else 1)
