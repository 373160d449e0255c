import os

import pytest
import torch
from hypothesis import HealthCheck, settings
from recordings import noisy_frames, write_video

from streamdenoise.models.ffdnet import FFDNet
from streamdenoise.models.rednet import REDNet
from streamdenoise.models.weights import save_network

# The tests' frames are too small to gain from more.
torch.set_num_threads(1)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("STREAMDENOISE_EXAMPLES", 25)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        if os.environ.get("STREAMDENOISE_REQUIRE_CUDA"):
            pytest.fail("no CUDA device")
        pytest.skip("no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMDENOISE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def cam(tmp_path):
    """A second of noisy video with sound, as cam.mp4 in the working folder."""
    return write_video(tmp_path / "cam.mp4", noisy_frames(25), audio="aac")


@pytest.fixture(scope="session")
def idle_model(tmp_path_factory):
    """A frame model that changes nothing, so that a test sees what surrounds it."""
    path = tmp_path_factory.mktemp("weights") / "idle.safetensors"
    save_network(REDNet(width=4), path)
    return path


@pytest.fixture(scope="session")
def sigma_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "told.safetensors"
    torch.manual_seed(0)
    save_network(FFDNet(depth=3, width=8), path)
    return path
