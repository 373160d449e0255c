"""The TOML file that describes a training run. docs/training.md explains each key."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from streamdenoise.config_files import Table
from streamdenoise.settings import DeviceName


class DataConfig(Table):
    footage: list[Path] = Field(default_factory=list)
    pairs: Path | None = None
    size: int = Field(128, ge=32, multiple_of=16)
    frames: int = Field(16, ge=2)
    sequences: PositiveInt = 8000
    photos: NonNegativeInt = 0
    speckled: NonNegativeInt = 0
    validation: PositiveInt = 250
    cache: Path = Path("runs/cache")
    resize: bool = False
    split: tuple[PositiveFloat, PositiveFloat, NonNegativeFloat] = (90, 10, 0)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.footage) == bool(self.pairs):
            raise ValueError("give either `footage` or `pairs`")
        return self


class TrainConfig(Table):
    architecture: Literal["stream", "lookahead", "rednet", "drunet", "ffdnet", "dncnn"] = "stream"
    shape: dict[str, Any] = Field(default_factory=dict)
    start_from: str | None = None
    start_share: float = Field(0, ge=0, lt=1)
    pilot: str | None = None
    output: Path
    data: DataConfig
    seed: NonNegativeInt = 0
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    batch: PositiveInt = 6
    unroll: PositiveInt = 3
    patch: int | None = Field(None, ge=16, multiple_of=8)
    loss: Literal["psnr", "mse"] = "psnr"
    error_floor: PositiveFloat = 0.4
    moving_weight: NonNegativeFloat = 0.5
    ghost_weight: NonNegativeFloat = 0
    optimiser: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 4e-3
    weight_decay: NonNegativeFloat = 0.02
    warmup_steps: NonNegativeInt = 100
    decay_share: float = Field(0.7, ge=0, le=1)
    validate_every: PositiveInt = 1000
    half_weights: bool = False
    device: DeviceName = "auto"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.steps) == bool(self.epochs):
            raise ValueError("give either `steps` or `epochs`")
        if self.epochs and (self.architecture in ("stream", "lookahead") or not self.data.pairs):
            raise ValueError("`epochs` suits frame models on pairs only; give `steps`")
        if self.pilot and self.architecture != "lookahead":
            raise ValueError('`pilot` needs architecture = "lookahead"')
        if self.start_share and not self.start_from:
            raise ValueError("`start_share` needs `start_from`")
        if self.patch and self.patch > self.data.size:
            raise ValueError("`patch` must not exceed `data.size`")
        return self
