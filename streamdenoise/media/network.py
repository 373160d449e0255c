"""What can go wrong with a server. FFmpeg's own errors hold the URL, password and all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import av

from streamdenoise.errors import DenoiseError, WrongPasswordError

# No server may send FFmpeg on to a local file.
PROTOCOLS = "tcp,udp,tls,rtp,srtp,http,https,httpproxy,rtmp,rtmps,srt"


class FeedError(Exception):
    """Trouble that may pass, so it is worth trying again."""


@contextmanager
def network_errors() -> Iterator[None]:
    try:
        yield
        return
    except av.HTTPUnauthorizedError:
        problem: Exception = WrongPasswordError("the user name or the password is wrong")
    except av.ProtocolNotFoundError:
        problem = DenoiseError(
            "this build of PyAV lacks that protocol; relay the feed as RTSP through MediaMTX"
        )
    except (av.ExitError, av.InvalidDataError):
        # A server that freezes during the handshake is reported as invalid data.
        problem = FeedError("no usable answer")
    except av.FFmpegError as error:
        is_system = isinstance(error, OSError) and error.errno
        problem = FeedError(os.strerror(error.errno or 0) if is_system else error.strerror)
    # Raised out here, so that the original is not chained to it.
    problem.__suppress_context__ = True
    raise problem
