"""The process that `Publisher` starts. It reads pickles, and prints why it gave up."""

import faulthandler
import os
import pickle
import sys

from streamdenoise.errors import DenoiseError
from streamdenoise.media.live_muxing import RTSP, LiveMuxer
from streamdenoise.media.network import FeedError, network_errors
from streamdenoise.media.parcels import Parcel

FROZEN_SECONDS = 5


def publish() -> None:
    url, provenance, header = pickle.load(sys.stdin.buffer)
    muxer = None
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        parcel = Parcel(header, *pickle.load(sys.stdin.buffer))
        # This watchdog needs no GIL, and works even if the parent has been killed.
        faulthandler.dump_traceback_later(FROZEN_SECONDS, exit=True)
        with network_errors():
            muxer = muxer or LiveMuxer(url, RTSP, parcel, {"title": provenance})
            muxer.write(parcel)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    status = 0
    try:
        publish()
    except (DenoiseError, FeedError) as error:
        print(error, end="", flush=True)
        status = getattr(error, "EXIT_STATUS", 1)
    # A polite goodbye could block too. The server notices that the connection has closed.
    os._exit(status)
