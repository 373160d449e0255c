"""A peer from file to file, for timing: peer_run.py PEER INPUT OUTPUT. It holds the whole clip."""

import subprocess
import sys

import footage
from peers import PEERS

if __name__ == "__main__":
    name, source, output = sys.argv[1:]
    clip = PEERS[name][0](footage.read(source), 10)
    raw = ["-f", "rawvideo", "-s", f"{clip.shape[2]}x{clip.shape[1] * 2 // 3}", "-i", "-"]
    encoder = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "20"]
    subprocess.run(["ffmpeg", "-y", *raw, *encoder, output], input=clip.tobytes(), check=True)
