import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from commands import cli, refusal
from recordings import clean_frames, noisy_frames, psnr, with_noise, write_video
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from streamdenoise import Denoiser
from streamdenoise.models.blocks import pack, unpack
from streamdenoise.models.catalogue import weights_file
from streamdenoise.models.weights import read_network
from streamdenoise.training import loop, metrics
from streamdenoise.training.camera import record
from streamdenoise.training.chance import Chance
from streamdenoise.training.footage import Footage
from streamdenoise.training.pairs import find_pairs, split_pairs
from streamdenoise.training.scenes import make_scene


@pytest.fixture
def material():
    for folder in ("footage", "pairs/noisy", "pairs/clean"):
        Path(folder).mkdir(parents=True)
    cv2.imwrite("footage/still.png", clean_frames(1, 300, 200)[0])
    write_video("footage/clip.mp4", clean_frames(10, 192, 128))
    for seed in range(3):
        write_video(f"pairs/clean/{seed}.mkv", clean_frames(4, seed=seed), codec="ffv1")
        write_video(f"pairs/noisy/{seed}.mkv", noisy_frames(4, seed=seed), codec="ffv1")


def recipe(top, data='footage = ["footage"]\nphotos = 8', name="a", steps=4):
    Path(f"{name}.toml").write_text(
        f'output = "{name}.safetensors"\nsteps = {steps}\nbatch = 2\nwarmup_steps = 1\n'
        f'device = "cpu"\n{top}\n'
        f"[data]\n{data}\nsize = 64\nframes = 4\nsequences = 8\nvalidation = 2"
    )
    return f"{name}.toml"


def test_packing_loses_nothing():
    luma, chroma = torch.rand(2, 1, 8, 12), torch.rand(2, 2, 4, 6)
    blocks = pack(luma, chroma)
    assert torch.equal(blocks[:, :16], torch.nn.functional.pixel_unshuffle(luma, 4))
    assert all(map(torch.equal, unpack(blocks), (luma, chroma)))


def test_the_simulator_is_seeded_and_spans_clean_to_very_noisy():
    footage = Footage(clean_frames(1, 300, 200), [np.stack(clean_frames(10, 192, 128))])

    def recording(seed):
        chance = Chance(seed)
        return record(make_scene(footage, 4, 64, chance), chance)

    errors = [np.std(noisy.astype(float) - clean) for clean, noisy in map(recording, range(80))]
    assert min(errors) == 0 and max(errors) > 18
    assert np.array_equal(recording(5), recording(5))


@pytest.mark.parametrize(
    "top", ["", 'architecture = "lookahead"', 'architecture = "rednet"\nshape = {width = 8}']
)
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(material, monkeypatch, top):
    top += "\nvalidate_every = 2"
    assert cli("train", recipe(top, name="whole")).status == 0
    real_rate = loop.learning_rate

    def interrupted(config, step, steps):
        if step == 3:
            raise KeyboardInterrupt
        return real_rate(config, step, steps)

    with monkeypatch.context() as patched:
        patched.setattr(loop, "learning_rate", interrupted)
        assert cli("train", recipe(top)).status != 0
    assert "Resuming after step 2" in cli("train", "a.toml").err
    assert Path("a.safetensors").read_bytes() == Path("whole.safetensors").read_bytes()
    assert "other settings" in refusal("train", recipe(top, steps=9))


@pytest.mark.parametrize(
    "top",
    [
        "",
        'architecture = "lookahead"',
        'architecture = "rednet"\nshape = {width = 8}',
        'architecture = "ffdnet"\nshape = {width = 8, depth = 3, channels = 1}',
        'architecture = "dncnn"\nshape = {width = 8, depth = 3}',
        'architecture = "drunet"\nshape = {widths = [8, 8, 8, 8], blocks = 1}',
    ],
)
def test_each_architecture_learns_from_pairs(material, top):
    result = cli("train", recipe(top + "\nvalidate_every = 5", 'pairs = "pairs"', steps=30))
    scores = [float(line.split()[-2]) for line in result.err.splitlines() if "PSNR" in line]
    assert scores[-1] > scores[0]
    assert len(list(Denoiser(model="a.safetensors").stream(noisy_frames(2)))) == 2


def test_fine_tuning_starts_from_the_shipped_weights(material):
    cli("train", recipe('start_from = "fast"\nlearning_rate = 1e-5', 'pairs = "pairs"'))
    tuned, shipped = read_network(Path("a.safetensors")), Denoiser(device="cpu")._model.network
    assert 0 < (tuned.filters.analysis - shipped.filters.analysis).abs().max() < 1e-3


def test_the_starting_weights_can_be_blended_back_in(material):
    for name, share in (("a", 0), ("b", 0.25)):
        top = f'start_from = "fast"\nstart_share = {share}'
        cli("train", recipe(top, 'pairs = "pairs"', name=name))
    paths = [weights_file("fast"), Path("a.safetensors"), Path("b.safetensors")]
    start, trained, blended = (read_network(path).from_bands.weight for path in paths)
    assert not torch.allclose(trained, blended)
    assert torch.allclose(blended, trained.lerp(start, 0.25))


def test_a_widened_stream_model_starts_as_it_was(material):
    top = 'start_from = "fast"\nlearning_rate = 1e-9\nshape = {widths = [40, 48, 48]}'
    assert cli("train", recipe(top, 'pairs = "pairs"', steps=1)).status == 0
    frames = noisy_frames(3)
    results = [list(Denoiser(model=name).stream(frames)) for name in ("fast", "a.safetensors")]
    assert psnr(*results) > 50
    narrower = recipe(top.replace("40", "8"), 'pairs = "pairs"', name="b")
    assert "can grow" in refusal("train", narrower)


def test_pairs_are_split_without_overlap():
    for index in range(100):
        for kind in ("real", "mean"):
            Path(f"{index}_{kind}.JPG").touch()
    parts = split_pairs(find_pairs(Path()), (60, 30, 10), seed=0)
    assert [len(part) for part in parts] == [60, 30, 10]
    assert len({pair for part in parts for pair in part}) == 100


@pytest.mark.parametrize("grey", [False, True])
def test_metrics_agree_with_scikit_image(grey):
    clean = clean_frames(1)[0][..., 0] if grey else clean_frames(1)[0]
    (noisy,) = with_noise([clean])
    options = dict(
        gaussian_weights=True, use_sample_covariance=False, channel_axis=None if grey else 2
    )
    assert metrics.psnr(noisy, clean) == pytest.approx(peak_signal_noise_ratio(clean, noisy))
    assert metrics.ssim(noisy, clean) == pytest.approx(
        structural_similarity(clean, noisy, **options)
    )


def test_evaluate_on_pairs_and_on_added_noise(material):
    table = cli("evaluate", "pairs", "--json", "pairs.json").out
    paired = json.loads(Path("pairs.json").read_text())
    assert len(paired["files"]) == 3 and f"{paired['mean']['psnr']:.2f}" in table
    cli("evaluate", "footage/still.png", "--noise", 25, "--json", "added.json")
    added = json.loads(Path("added.json").read_text())["mean"]
    assert added["input_psnr"] == pytest.approx(20.17, abs=0.05)
    for scores in (paired["mean"], added):
        assert scores["psnr"] > scores["input_psnr"] + 3 and scores["ssim"] > scores["input_ssim"]
