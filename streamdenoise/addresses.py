"""Network addresses, whose passwords must never be shown."""

import os
import re
import zlib
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from streamdenoise.errors import DenoiseError

SCHEMES = "rtsps?|rtmps?|srt|https?"
# `Path` merges the slashes, so one is enough after a scheme that we know.
START = rf"(?is)\b({SCHEMES}|[a-z]{{2,}}(?=://)):/+"
LONGEST_RTSP_LOGIN = 127
PLACEHOLDER = "{password}"
HOST = re.compile(r"(?P<host>[\w.-]+|\[[\w:.%]+\])(?P<port>:\d{1,5})?(?=[/?]|$)", re.ASCII)


def is_address(text: object) -> bool:
    return bool(re.match(START, str(text).lstrip()))


def without_secrets(text: str) -> str:
    """Any address in `text` that might hold a password, cut down to its scheme."""
    return re.sub(rf"{START}(.*@\S*|\S*[?=].*)", r"\1://***", text)


@dataclass(frozen=True)
class Address:
    """It prints as its scheme, host and port: some cameras take the password in the path."""

    scheme: str
    host: str
    port: str
    login: str = field(repr=False)
    rest: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{self.port}"

    @property
    def url(self) -> str:
        login = self.login and f"{self.login}@"
        return f"{self.scheme}://{login}{self.host}{self.port}{self.rest}"

    @property
    def channel(self) -> str:
        """Tells one host's streams apart. It is too short to give away a password in the path."""
        public = re.sub(r"(?i)(pass|pwd|token|key|auth|secret)[a-z]*=[^&_]*", "", self.rest)
        return f"{zlib.crc32(os.fsencode(public)) & 0xFFFF:04x}"

    @classmethod
    def parse(cls, url: str, password: str | None = None) -> Self:
        """`password` takes the place of `{password}`, or else follows the user's name."""
        scheme, _, text = url.strip().partition("://")
        if not re.fullmatch(SCHEMES, scheme := scheme.lower()):
            raise DenoiseError("an address must start with rtsp://, rtmp://, srt:// or http://")
        start, match = _find_host(text)
        rest = text[match.end() :]
        user, colon, given = text[: max(start - 1, 0)].partition(":")
        secret = unquote_to_bytes(given.encode(errors="surrogateescape"))
        if password is not None:
            secret = password.encode(errors="surrogateescape")
            if PLACEHOLDER not in rest and not user:
                raise DenoiseError(
                    f"the address needs a user name or {PLACEHOLDER} for the password"
                )
            rest = rest.replace(PLACEHOLDER, quote(secret, safe=""))
        elif PLACEHOLDER in text:
            raise DenoiseError(f"the address has {PLACEHOLDER}, but no password is given")
        login = _escaped(unquote_to_bytes(user))
        if user and (colon or secret):
            login += f":{_escaped(secret)}"
        if scheme.startswith("rtsp") and len(os.fsencode(login)) > LONGEST_RTSP_LOGIN:
            raise DenoiseError("the user name and the password are too long for FFmpeg's RTSP")
        return cls(scheme, match["host"], match["port"] or "", login, rest)


def _escaped(value: bytes) -> str:
    """As little as will do, since escapes count against the limit."""
    unsafe = rb"[\x00-\x20\x7f%+:/?#@\[\]]"
    return os.fsdecode(re.sub(unsafe, lambda found: b"%%%02X" % found[0][0], value))


def _find_host(text: str) -> tuple[int, re.Match[str]]:
    """People paste passwords unescaped, so an @ or a / may be part of one."""
    starts = [0, *(at.end() for at in re.finditer("@", text))]
    readings = [(start, match) for start in starts if (match := HOST.match(text, start))]
    if not readings:
        raise DenoiseError("the address has no valid host and port")
    (start, match), *others = readings
    # An @ in a value of the query is no rival.
    query = re.compile(r"[^?]*\?\w+=[^/]*")
    if others and not query.fullmatch(text, match.end()):
        raise DenoiseError(
            "it is unclear where the address's password ends; write its @ as %40 and / as %2F"
        )
    return start, match
