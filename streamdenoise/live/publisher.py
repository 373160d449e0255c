"""Publishing to an RTSP server from a process that can be killed.

PyAV can block for ever on a frozen server, at times holding the GIL.
"""

import pickle
import subprocess
import sys
from contextlib import suppress

from streamdenoise.addresses import Address
from streamdenoise.errors import WrongPasswordError
from streamdenoise.live.health import Health
from streamdenoise.live.outlet import Outlet
from streamdenoise.media.containers import Container
from streamdenoise.media.network import FeedError
from streamdenoise.media.parcels import Parcel

PATIENCE_SECONDS, GOODBYE_SECONDS = 2, 0.3


class Publisher(Outlet):
    # RTP carries the video codecs that this does.
    container = Container("mp4")

    def __init__(self, target: Address, health: Health, provenance: str) -> None:
        super().__init__(str(target), f"{target}{target.rest}", health, PATIENCE_SECONDS)
        self._target, self._provenance = target, provenance
        self._process: subprocess.Popen[bytes] | None = None

    def _open(self, first: Parcel) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "streamdenoise.live.publishing"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        # Not as an argument, which any user of the machine could read.
        self._send((self._target.url, self._provenance, first.header))

    def _write(self, parcel: Parcel) -> None:
        self._send(parcel[1:])

    def _send(self, message: object) -> None:
        process = self._process
        assert process and process.stdin and process.stdout
        try:
            pickle.dump(message, process.stdin)
            process.stdin.flush()
        except BrokenPipeError:
            cause = process.stdout.read().decode() or "the server stopped listening"
            is_refused = process.wait() == WrongPasswordError.EXIT_STATUS
            raise (WrongPasswordError if is_refused else FeedError)(cause) from None

    def _close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=GOODBYE_SECONDS)
                process.kill()

    def abandon(self) -> None:
        if process := self._process:
            process.kill()
