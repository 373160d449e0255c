import threading
import time

import numpy as np
import pytest
import torch
from commands import cli
from recordings import frames_of, noisy_frames, write_video

from streamdenoise.denoisers.model import Model
from streamdenoise.denoisers.stream import StreamDenoiser
from streamdenoise.frames import FrameFormat
from streamdenoise.media import encoding
from streamdenoise.media.containers import Container
from streamdenoise.media.reader import Reader
from streamdenoise.media.video import Picture, plane_views
from streamdenoise.pipeline import run_pipeline
from streamdenoise.ring import Download, Ring
from streamdenoise.settings import Settings


class Ends:
    """A source and a sink in one, which can fail at either end."""

    def __init__(self, path, failing):
        with Reader(path) as reader:
            self.videos = reader.videos
            self.picture = next(item for item in reader if isinstance(item, Picture))
        self.failing, self.read, self.written, self.most_ahead = failing, 0, 0, 0

    def __iter__(self):
        for self.read in range(500):
            if self.failing == "reader" and self.read == 30:
                raise RuntimeError("reader")
            yield self.picture

    def write_picture(self, picture, denoised):
        time.sleep(0.02)
        self.written += 1
        self.most_ahead = max(self.most_ahead, self.read - self.written)
        if self.failing == "writer" and self.written == 30:
            raise RuntimeError("writer")


@pytest.mark.parametrize("stage", ["reader", "denoiser", "writer"])
def test_an_error_in_any_stage_stops_all_and_is_raised(cam, stage, monkeypatch):
    def broken(*_, **__):
        raise RuntimeError("denoiser")

    ends, model, threads = Ends(cam, stage), Model(Settings()), threading.active_count()
    if stage == "denoiser":
        monkeypatch.setattr(StreamDenoiser, "push", broken)
    with pytest.raises(RuntimeError, match=stage):
        run_pipeline(ends, ends, model, lambda: None)
    assert threading.active_count() == threads
    assert ends.most_ahead < 12


def test_the_ring_reuses_its_slots_and_mixes_no_frames(device):
    ring = Ring(FrameFormat(640, 360, "grey"), 3, torch.device(device))
    downloads, addresses = [], set()
    for level in range(50):
        slot = ring.fill((torch.full((360, 640), level, dtype=torch.uint8),))
        (plane,) = ring.read(slot)
        addresses.add(plane.data_ptr())
        downloads.append(Download((plane + 1,)))
        ring.release(slot)
    assert len(addresses) == 3
    assert [np.unique(d.wait()[0]).tolist() for d in downloads] == [[n + 1] for n in range(50)]


def test_a_bypassed_frame_is_not_overwritten_by_the_decoder(cam, monkeypatch):
    def after_more_decoding(plane, _):
        for _ in reader:
            pass
        return plane

    monkeypatch.setattr(encoding, "_padded", after_more_decoding)
    with Reader(cam, video_only=True) as reader:
        picture = next(iter(reader))
        picture.bypassed, expected = True, [plane.clone() for plane in picture.planes]
        chosen = encoding.choose_encoding(reader.videos[0], Container("mp4"), Settings())
        frame = chosen.frame_for(picture, picture.planes)
    assert all(map(np.array_equal, plane_views(frame), expected))


def test_rows_stored_from_the_bottom_up_stay_the_right_way_up():
    tags = {"codec_tag": "Y800", "extradata": b"BottomUp\0"}
    write_video("in.nut", noisy_frames(2), codec="rawvideo", pixel_format="gray", **tags)
    first = frames_of("in.nut")[0]
    assert first.planes[0].line_size < 0
    for output, options in (("%d.png", []), ("out.mkv", ["--lossless", "--side-by-side"])):
        assert cli("run", "in.nut", "-o", output, "--strength", 0, *options).status == 0
    for output in ("1.png", "out.mkv"):
        assert np.array_equal(frames_of(output)[0].to_ndarray()[:, :96], first.to_ndarray())
