import functools
import http.server
import os
import sys
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.torch
import torch
from commands import cli, refusal
from recordings import clean_frames, noisy_frames, psnr, samples_of
from torch import nn

from streamdenoise import DenoiseError, Denoiser, denoise
from streamdenoise.denoisers import tiles
from streamdenoise.denoisers.model import Model
from streamdenoise.frames import FrameFormat
from streamdenoise.models.catalogue import CATALOGUE
from streamdenoise.models.cost import cost_of
from streamdenoise.models.dncnn import DnCNN
from streamdenoise.models.drunet import DRUNet
from streamdenoise.models.ffdnet import FFDNet
from streamdenoise.models.rednet import REDNet
from streamdenoise.models.weights import read_network, save_network
from streamdenoise.models.winograd import use_winograd
from streamdenoise.settings import Settings

SMALL = {
    "drunet": lambda channels=3: DRUNet(channels, (4, 8, 8, 16), blocks=1),
    "ffdnet": lambda channels=3: FFDNet(channels, depth=4, width=8),
    "dncnn": lambda channels=3: DnCNN(channels, depth=4, width=8),
    "rednet": lambda channels=3: REDNet(width=8, passes=2, channels=channels),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def scrambled(network):
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor.add_(torch.rand_like(tensor) * 0.2 - 0.1 * ("running_var" not in name))
    return network.eval().requires_grad_(False)


def inputs(channels=3, height=24, width=32):
    return torch.rand(1, channels, height, width), torch.rand(1, 1, height, width) * 0.1


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("rrednet", 3_628_611),
        ("drunet", 32_640_960),
        ("drunet-gray", 32_638_656),
        ("ffdnet", 852_108),
        ("dncnn", 668_227),
    ],
)
def test_networks_have_their_published_size(name, parameters):
    assert cost_of(CATALOGUE[name].architecture, CATALOGUE[name].shape)[0] == parameters


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("architecture", ["drunet", "ffdnet", "dncnn"])
@pytest.mark.parametrize("legacy", [False, True])
def test_a_bare_checkpoint_is_recognised(architecture, channels, legacy):
    network = scrambled(SMALL[architecture](channels))
    torch.save(network.state_dict(), "w.pth", _use_new_zipfile_serialization=not legacy)
    loaded, given = read_network(Path("w.pth")).eval(), inputs(channels)
    assert loaded.shape == network.shape
    assert torch.equal(loaded(*given), network(*given))


def test_drunet_agrees_with_spandrel(monkeypatch):
    # Spandrel's other networks need torchvision, whose wheels suit only one build of torch.
    for part in ("", ".ops", ".transforms", ".transforms.functional"):
        monkeypatch.setitem(sys.modules, f"torchvision{part}", mock.MagicMock())
    theirs = pytest.importorskip("spandrel.architectures.DRUNet").DRUNet
    reference = theirs(in_nc=4, out_nc=3, nc=[8, 16, 24, 32], nb=4).eval()
    torch.save(reference.state_dict(), "w.pth")
    given = inputs()
    assert torch.allclose(
        read_network(Path("w.pth"))(*given), reference(torch.cat(given, 1)), atol=1e-5
    )


def test_merging_batch_norm_changes_nothing():
    network, given = scrambled(SMALL["dncnn"]()), inputs()
    merged = network.merged()
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in merged.modules())
    assert torch.allclose(merged(*given), network(*given), atol=1e-5)


def test_winograd_convolutions_compute_the_same():
    network, given = REDNet(width=64).requires_grad_(False), inputs()
    network.decoder[-1].weight.normal_()
    expected = network(*given)
    use_winograd(network)
    assert torch.allclose(network(*given), expected, atol=1e-3)


def test_a_widened_rednet_computes_the_same():
    narrow, wide, given = scrambled(SMALL["rednet"]()), REDNet(width=24, passes=2), inputs()
    wide.grow_from(narrow)
    assert torch.allclose(wide(*given), narrow(*given), atol=1e-5)


def test_passes_feed_the_result_back():
    save_network(scrambled(REDNet(width=8)), Path("w.safetensors"))
    once, twice = (
        Model(Settings(model="w.safetensors", passes=n, device="cpu")).network for n in (1, 2)
    )
    picture, sigma = inputs()
    assert torch.allclose(twice(picture, sigma), once(once(picture, sigma), sigma))
    assert not torch.allclose(twice(picture, sigma), once(picture, sigma))


@pytest.mark.parametrize("architecture", SMALL)
def test_tiles_leave_no_seam(architecture, monkeypatch):
    monkeypatch.setattr(tiles, "fastest_precision", lambda *_, **__: torch.float32)
    network, given = scrambled(SMALL[architecture]()), inputs(3, 203, 251)
    whole, tiled = (tiles.run_tiled(network, *given, pixels) for pixels in (10**6, 4000))
    assert whole.shape == given[0].shape
    assert torch.allclose(tiled, whole, atol=1e-4)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("architecture", SMALL)
def test_every_architecture_runs_in_the_pipeline(cam, architecture, channels, device):
    save_network(scrambled(SMALL[architecture](channels)), Path("w.safetensors"))
    result = cli("run", cam, "--weights", "w.safetensors", "--duration", 0.2, "--device", device)
    assert result.status == 0 and "5 frames" in result.err
    assert ("this will take roughly" in result.err) == (device == "cpu")


def test_going_through_rgb_changes_no_sample(cam, idle_model):
    denoise(cam, "out.mkv", model=idle_model, temporal=False, lossless=True)
    assert samples_of("out.mkv") == samples_of(cam)


@pytest.mark.parametrize("levels", [(252, 128, 128), (4, 128, 128), (235, 240, 20)])
def test_values_outside_the_legal_range_survive_a_network_that_clips(idle_model, levels):
    model = Model(Settings(model=idle_model, temporal=False, device="cpu"))
    model.network.forward = lambda pictures, _: pictures.clamp(0, 1)
    frame_format = FrameFormat(32, 32, "yuv", chroma_step=(2, 2), full_range=False)
    planes = tuple(
        torch.full(shape, level, dtype=torch.uint8)
        for shape, level in zip(frame_format.plane_shapes, levels, strict=True)
    )
    (result,) = model.denoiser(frame_format).push(planes)
    assert all(map(torch.equal, result, planes))


def test_sigma_reaches_the_network(sigma_model):
    seen = []
    for sigma in (40, None):
        denoiser = Denoiser(model=sigma_model, sigma=sigma, temporal=False)
        denoiser._model.network.register_forward_pre_hook(
            lambda _, given: seen.append(given[1].mean())
        )
        denoiser(noisy_frames(1, 256, 192)[0])
    assert [float(sigma) * 255 for sigma in seen] == pytest.approx([40, 15], rel=0.15)


def test_shipped_rrednet_denoises():
    (noisy,), (clean,) = noisy_frames(1, 64, 48), clean_frames(1, 64, 48)
    assert psnr(Denoiser(model="rrednet", temporal=False)(noisy), clean) > psnr(noisy, clean) + 5


def test_a_pickle_never_runs(cam):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    torch.save({"model.0.weight": Trap()}, "w.pth")
    assert "not a file of plain weights" in refusal("run", cam, "--model", "w.pth")
    assert not Path("sprung").exists()


def test_other_files_are_refused(cam, sigma_model):
    torch.save(nn.Linear(2, 2).state_dict(), "w.pth")
    safetensors.torch.save_file({}, "new.safetensors", {"streamdenoise": '{"format": 2}'})
    assert "not weights for any of" in refusal("run", cam, "--weights", "w.pth")
    assert "newer streamdenoise" in refusal("run", cam, "--weights", "new.safetensors")
    assert "not drunet" in refusal("run", cam, "--model", "drunet", "--weights", sigma_model)
    assert "--weights" in refusal("run", cam, "--model", "rednet")


class Release(http.server.SimpleHTTPRequestHandler):
    def send_header(self, keyword, value):
        is_cut = keyword == "Content-Length" and "gray" in self.path
        super().send_header(keyword, int(value) * 2 if is_cut else value)

    def log_message(self, *_):
        pass


@pytest.fixture
def release(tmp_path, monkeypatch):
    folder = tmp_path / "release"
    folder.mkdir()
    handler = functools.partial(Release, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("STREAMDENOISE_WEIGHTS_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield folder
        server.shutdown()


def test_weights_are_downloaded_once(release):
    def state():
        return next(line for line in cli("models").out.splitlines() if line.startswith("ffdnet "))

    torch.save(SMALL["ffdnet"]().state_dict(), release / "ffdnet_color.pth")
    assert "downloads on first use" in state()
    first = Denoiser(model="ffdnet", temporal=False)(noisy_frames(1)[0])
    (release / "ffdnet_color.pth").unlink()
    assert np.array_equal(Denoiser(model="ffdnet", temporal=False)(noisy_frames(1)[0]), first)
    assert "ready" in state()


@pytest.mark.parametrize("model", ["drunet", "ffdnet", "ffdnet-gray"])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(release, model):
    (release / "ffdnet_color.pth").write_text("<html>Please sign in</html>")
    torch.save(SMALL["ffdnet"](1).state_dict(), release / "ffdnet_gray.pth")
    with pytest.raises(
        DenoiseError, match=f"download http.*{CATALOGUE[model].file}.* save it as .*cache"
    ):
        Denoiser(model=model)
    assert not list(Path("cache").glob("*"))
