"""The settings of live feeds. configs/surveillance.toml and docs/live.md explain each key."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from streamdenoise.addresses import Address, is_address
from streamdenoise.config_files import Table, read_text, read_toml
from streamdenoise.errors import DenoiseError
from streamdenoise.settings import Seconds, Settings

TABLE_HINT = "give each camera a table of its own, such as [cameras.yard]"


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _listening_place(value: Any) -> tuple[str, int]:
    host, _, port = str(value).rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 2**16:
        raise ValueError(f"should be a port, such as 9108, or HOST:PORT, not {value!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


ListeningPlace = Annotated[tuple[str, int], BeforeValidator(_listening_place)]


class CameraSettings(Settings):
    url: str = Field(repr=False)
    output: Annotated[list[str], BeforeValidator(_listed)] = Field([], repr=False)
    original: str | None = None
    segment: Seconds | None = Field(None, ge=1)
    keep_days: float | None = Field(None, gt=0)
    keep_gigabytes: float | None = Field(None, gt=0)
    transport: Literal["tcp", "udp"] = "tcp"
    password_env: str | None = None
    password_file: Path | None = None
    publish_password_env: str | None = None
    publish_password_file: Path | None = None

    @model_validator(mode="after")
    def _makes_sense_live(self) -> Self:
        if self.start is not None or self.jobs != 1 or self.scheduler:
            raise ValueError("start, jobs and scheduler are for files, not live feeds")
        if (self.keep_days or self.keep_gigabytes) and not self.segment:
            raise ValueError("keep_days and keep_gigabytes delete only segments, so set segment")
        if self.original and (self.original == "-" or is_address(self.original)):
            raise ValueError("original must name a file")
        return self

    def address(self) -> Address:
        return Address.parse(self.url, _password(self.password_env, self.password_file))

    def target(self, url: str) -> Address:
        password = _password(self.publish_password_env, self.publish_password_file)
        address = Address.parse(url, password)
        if not address.scheme.startswith("rtsp"):
            raise DenoiseError(f"cannot publish to {address}: only RTSP and RTSPS servers will do")
        return address


class StationSettings(Table):
    """Every camera of one process."""

    NAME: ClassVar = re.compile(r"\w[\w .-]*")

    metrics: ListeningPlace | None = None
    defaults: dict[str, Any] = Field({}, repr=False)
    cameras: dict[str, CameraSettings]

    @classmethod
    def from_file(cls, path: Path, metrics: str | None) -> Self:
        return cls.checked(read_toml(path) | ({"metrics": metrics} if metrics else {}), path)

    @model_validator(mode="before")
    @classmethod
    def _fill_in_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        defaults, cameras = values.get("defaults", {}), values.get("cameras", {})
        if not isinstance(cameras, dict) or not all(
            isinstance(table, dict | CameraSettings) for table in [defaults, *cameras.values()]
        ):
            raise ValueError(TABLE_HINT)
        for name in cameras:
            if not cls.NAME.fullmatch(name):
                raise ValueError(f"a camera's name goes into file names, so {name!r} will not do")
        filled = {n: defaults | own if isinstance(own, dict) else own for n, own in cameras.items()}
        return values | {"cameras": filled}

    @model_validator(mode="after")
    def _has_a_camera(self) -> Self:
        if not self.cameras:
            raise ValueError(TABLE_HINT)
        return self


def _password(variable: str | None, file: Path | None) -> str | None:
    if variable and file:
        raise DenoiseError("give a password's variable or its file, not both")
    if variable and variable not in os.environ:
        # Not named, in case the password itself was given in its place.
        raise DenoiseError("the environment variable named for the password is not set")
    if file:
        return read_text(file).rstrip("\r\n")
    return os.environ[variable] if variable else None
