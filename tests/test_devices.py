"""What a GPU runs: on the CPU as far as that goes, and on a GPU where there is one."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import av
import pytest
import torch
from commands import cli, wait_until
from recordings import clean_frames, frames_of, noisy_frames, psnr, rgb_of, with_noise

from streamdenoise import DenoiseError, Denoiser, denoise
from streamdenoise.denoisers import lookahead, model, steps
from streamdenoise.denoisers.dispatch import Dispatcher
from streamdenoise.denoisers.holding import HoldingDenoiser
from streamdenoise.denoisers.stream import StreamDenoiser
from streamdenoise.denoisers.view import View
from streamdenoise.frames import FrameFormat
from streamdenoise.models import blocks
from streamdenoise.models.lookahead import LookaheadNet
from streamdenoise.models.stream import StreamNet
from streamdenoise.settings import Settings
from streamdenoise.temporal import refining, searching, warp


def denoised(frames, device="cpu", **options):
    return list(Denoiser(device=device, **options).stream(frames))


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Every shortcut of the CPU is off."""
    for module in (model, lookahead):
        monkeypatch.setattr(module, "replays_steps", lambda _: True)
    for module in (blocks, refining, searching, warp):
        monkeypatch.setattr(module, "suits_kernels", lambda _: False)


@pytest.mark.parametrize("name", ["fast", "quality"])
def test_the_device_way_agrees_and_forgets_at_a_cut(name, request):
    clean = clean_frames(8, 160, 96, speed=3) + clean_frames(4, 160, 96, seed=1)
    frames = with_noise(clean)
    on_host = denoised(frames, model=name)
    request.getfixturevalue("as_on_a_gpu")
    results = denoised(frames, model=name)
    assert psnr(results, on_host) > 50
    assert psnr(results[8], denoised(frames[8:], model=name)[0]) > 60


@pytest.mark.parametrize("name", ["fast", "quality"])
def test_the_device_way_agrees_on_ordinary_video(name, cam, request):
    options = dict(model=name, strength=0.9, lossless=True, device="cpu", duration=0.4)
    denoise(cam, "host.mkv", **options)
    request.getfixturevalue("as_on_a_gpu")
    denoise(cam, "device.mkv", **options)
    assert psnr(*([x.to_ndarray() for x in frames_of(f"{n}.mkv")] for n in ("host", "device"))) > 50


def test_the_recorded_step_never_reads_a_value(monkeypatch):
    """Tensors on the meta device have none to read, as in a graph that is being recorded."""
    monkeypatch.setattr(steps, "running_in", lambda *_: torch.no_grad())
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.no_grad())
    shapes = [(1, 64), (2, 32), (4, 16), (24, 16)]
    state = [torch.empty(3, channels, side, side, device="meta") for channels, side in shapes]
    known = torch.empty(3, dtype=torch.bool, device="meta")
    results = steps.step_on_device(StreamNet().to("meta"), 0, 1, *state[:2], known, *state)
    assert [result.shape for result in results] == [part.shape for part in (*state, known)]


@pytest.mark.parametrize("layout", ["yuv", "rgb"])
def test_nothing_around_the_step_reads_a_value(layout):
    form, meta = FrameFormat(40, 24, layout, 10), torch.device("meta")
    stream = StreamDenoiser(lambda seen, _: (seen, True), View(form, 16, meta), Settings())
    denoiser = HoldingDenoiser(stream, form, meta)
    frame = tuple(torch.empty(x, dtype=form.dtype, device=meta) for x in form.plane_shapes)
    for _ in range(2):
        (result,) = denoiser.push(frame)
    assert [(x.shape, x.dtype) for x in result] == [(x.shape, x.dtype) for x in frame]


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_repeated_frame_stands_still_and_grey_stays_grey(dtype, device):
    first, second = (x.astype(dtype) * (256 if dtype == "u2" else 1) for x in noisy_frames(2))
    results = denoised([first, second, second, first[..., [1, 1, 1]]], device)
    assert (results[1] == results[2]).all() and (results[1] != second).any()
    assert (results[3] == results[3][..., :1]).all()


def test_calls_that_wait_are_batched_by_size_and_each_gets_its_own_result(device):
    batches, going = [], threading.Event()

    def step(_, values):
        batches.append(len(values))
        going.wait()
        return [values * 2]

    dispatch = Dispatcher(step)
    given = [torch.full((1, 2 + n // 4), float(n), device=device) for n in range(6)]
    with ThreadPoolExecutor(6) as cameras:
        calls = [cameras.submit(dispatch, given[0])]
        wait_until(lambda: batches)
        calls += [cameras.submit(dispatch, values) for values in given[1:]]
        time.sleep(0.5)
        going.set()
    assert all(call.result()[0].equal(x * 2) for call, x in zip(calls, given, strict=True))
    assert set(batches) == {1, 2, 3}


def short_of_memory(monkeypatch, owner, name, place, most_rows):
    whole, heights = getattr(owner, name), []

    def limited(*arguments, **options):
        heights.append(arguments[place].shape[2])
        if heights[-1] > most_rows:
            raise torch.OutOfMemoryError
        return whole(*arguments, **options)

    monkeypatch.setattr(owner, name, limited)
    return heights


@pytest.mark.parametrize(
    ("name", "network", "method"),
    [("fast", StreamNet, "_filter"), ("quality", LookaheadNet, "forward")],
)
def test_running_out_of_memory_leads_to_strips(name, network, method, as_on_a_gpu, monkeypatch):
    frames = noisy_frames(3, 64, 500)
    whole = denoised(frames, model=name)
    heights = short_of_memory(monkeypatch, network, method, 1, 70)
    assert psnr(denoised(frames, model=name), whole) > 55
    assert heights[0] > 70 >= heights[-1]
    short_of_memory(monkeypatch, network, method, 1, 0)
    with pytest.raises(DenoiseError, match="too little free memory"):
        denoised(frames, model=name)


def test_running_out_of_memory_leads_to_tiles(sigma_model, monkeypatch):
    frames = noisy_frames(1, 200, 200)
    whole = denoised(frames, model=sigma_model)
    network = type(Denoiser(model=sigma_model)._model.network)
    heights = short_of_memory(monkeypatch, network, "forward", 1, 110)
    assert psnr(denoised(frames, model=sigma_model), whole) > 60
    assert heights[0] > 110 >= heights[-1]


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["fast", "quality"])
def test_half_precision_agrees_with_full(name, precision, as_on_a_gpu, monkeypatch):
    results = []
    for chosen in (torch.float32, precision):
        for module in (steps, lookahead):
            monkeypatch.setattr(module, "fastest_precision", lambda _, chosen=chosen: chosen)
        results.append(denoised(noisy_frames(6), model=name))
    assert 50 < psnr(*results) < 100


def test_hardware_codecs_are_used_or_one_line_says_not(cam, device):
    result = cli("run", cam, "-o", "out.mp4", "--hardware", "--device", device)
    assert result.status == 0
    assert len(frames_of("out.mp4")) == 25
    assert psnr(rgb_of("out.mp4"), clean_frames(25)) > 29
    with av.open("out.mp4") as file:
        by_software = b"x264" in bytes(next(file.demux(video=0)))
    notices = [line for line in result.err.splitlines() if "NVENC" in line]
    assert len(notices) == by_software


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["fast", "quality", "rrednet"])
def test_the_gpu_agrees_with_the_cpu(name):
    frames = noisy_frames(6)
    assert psnr(*(denoised(frames, device, model=name) for device in ("cpu", "cuda"))) > 50
