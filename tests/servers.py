"""A real MediaMTX and stand-in cameras, all on loopback. The live benchmark uses them too."""

import asyncio
import functools
import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import av
from commands import wait_until

MEDIAMTX = "mediamtx=1.17.1"
USER, PASSWORD = "cam", "s3cret"
OTHER_LISTENERS = ["api", "metrics", "pprof", "playback", "hls", "webrtc", "srt"]


@functools.cache
def find_mediamtx():
    """The one on PATH, or else conda-forge's, installed inside this Python environment."""
    folder = Path(sys.prefix, "mediamtx")
    if not (shutil.which("mediamtx") or (folder / "bin/mediamtx").exists()):
        import rattler

        async def install():
            host = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], [MEDIAMTX], virtual_packages=host)
            await rattler.install(records, folder, show_progress=False)

        asyncio.run(install())
    return shutil.which("mediamtx") or folder / "bin/mediamtx"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Child:
    process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class Server(Child):
    def __init__(self, folder, password=PASSWORD, **settings):
        self.port = free_port()
        self.config = Path(folder, f"mediamtx-{self.port}.yml")
        rights = [{"action": "publish"}, {"action": "read"}]
        usual = dict.fromkeys([*OTHER_LISTENERS, "rtmp"], False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": USER, "pass": password, "permissions": rights}],
            "paths": {"all_others": {}},
        }
        self.config.write_text(json.dumps(usual | settings))

    def start(self):
        self.process = subprocess.Popen([find_mediamtx(), self.config], stdout=subprocess.DEVNULL)
        wait_until(lambda: is_listening(self.port))
        return self

    def url(self, path, login=f"{USER}:{PASSWORD}"):
        return f"rtsp://{login}@127.0.0.1:{self.port}/{path}"


class Camera(Child):
    """A process that stream-copies a clip to `url`, over and over, in real time."""

    def __init__(self, clip, url):
        self.command = [sys.executable, __file__, str(clip), url]

    def start(self):
        self.process = subprocess.Popen(self.command)
        return self


def broadcast(clip, url):
    kind = "flv" if url.startswith("rtmp") else "rtsp"
    options = {"rtsp_transport": "tcp", "max_interleave_delta": "1"}
    with av.open(clip) as source, av.open(url, "w", kind, container_options=options) as output:
        streams = [output.add_stream_from_template(s, opaque=True) for s in source.streams]
        packets = [packet for packet in source.demux() if packet.size]
        # AAC begins with a packet before zero, which would fall into the lap before.
        packets = [p for p in packets if p.stream.type == "video" or p.pts >= 0]
        packets.sort(key=lambda packet: packet.dts * packet.time_base)
        length = source.streams[0].duration * source.streams[0].time_base
        output.start_encoding()
        began = time.monotonic()
        for lap in range(sys.maxsize):
            for packet in packets:
                copy, shift = av.Packet(bytes(packet)), int(lap * length / packet.time_base)
                copy.pts, copy.dts = packet.pts + shift, packet.dts + shift
                copy.stream, copy.time_base = streams[packet.stream.index], packet.time_base
                copy.is_keyframe = packet.is_keyframe
                time.sleep(max(began + copy.dts * copy.time_base - time.monotonic(), 0))
                output.mux(copy)


if __name__ == "__main__":
    while True:
        try:
            broadcast(*sys.argv[1:])
        except av.FFmpegError:
            time.sleep(0.1)
