"""The settings of a run, whether they come from flags, a TOML file or the API."""

import datetime
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field

from streamdenoise.config_files import Table, read_toml
from streamdenoise.errors import DenoiseError

# It cleans lightly compressed footage better, and costs other footage next to nothing.
USUAL_BOLDNESS = 0.1


def _device_name(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError(f"should be auto, cpu, cuda or cuda:N, not {name!r}")
    return name


def _seconds(time: Any) -> Any:
    """Seconds as they are, or from [HOURS:]MINUTES:SECONDS."""
    if isinstance(time, datetime.time):
        time = time.isoformat()
    if not isinstance(time, str):
        return time
    if not re.fullmatch(r"(\d+:){0,2}\d*\.?\d+", time):
        raise ValueError(
            f"should be seconds, such as 90.5, or a time, such as 1:30.5, not {time!r}"
        )
    return sum(float(part) * 60**place for place, part in enumerate(reversed(time.split(":"))))


Seconds = Annotated[float, BeforeValidator(_seconds)]
DeviceName = Annotated[str, BeforeValidator(str), AfterValidator(_device_name)]


class Settings(Table):
    """configs/default.toml explains each key."""

    model: Annotated[str, BeforeValidator(str)] = "fast"
    weights: Path | None = None
    strength: float = Field(1, ge=0, le=2)
    temporal: bool = True
    sigma: float | None = Field(None, ge=0, le=255)
    radius: int = Field(3, ge=0, le=8)
    passes: int | None = Field(None, ge=1, le=8)
    device: DeviceName = "auto"

    codec: str | None = None
    crf: float = Field(18, ge=0, le=51)
    preset: str = "veryfast"
    lossless: bool = False
    side_by_side: bool = False
    hardware: bool = False

    start: Seconds | None = Field(None, ge=0)
    duration: Seconds | None = Field(None, gt=0)
    overwrite: bool = False
    jobs: int = Field(1, ge=1, le=256)
    scheduler: str | None = None

    @property
    def boldness(self) -> float:
        """How much more of what is doubtful a stream model takes for noise than it learned to."""
        return max(self.strength - 1, 0) + USUAL_BOLDNESS

    @property
    def choices(self) -> dict[str, Any]:
        """What differs from the defaults and shapes the result, the model aside."""
        incidental = {"model", "weights", "device", "overwrite", "jobs", "scheduler"}
        shaping = Settings.model_fields.keys() - incidental
        return self.model_dump(include=shaping, exclude_defaults=True)

    @classmethod
    def from_options(cls, config: str | Path | None = None, **options: Any) -> Self:
        """The defaults, overridden by the `config` file and then by each option but None."""
        given = {key: value for key, value in options.items() if value is not None}
        if config is None:
            return cls.checked(given)
        stored = read_toml(Path(config))
        try:
            return cls.checked(stored | given)
        except DenoiseError as error:
            # The file is named unless the options have the same fault without it.
            try:
                cls.checked(given)
            except DenoiseError as alone:
                if alone.args == error.args:
                    raise alone from None
            raise DenoiseError(f"{config}: {error}") from None
