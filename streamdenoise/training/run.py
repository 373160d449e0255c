"""From a config to trained weights."""

import math
from typing import Any

import numpy as np
import torch
from rich.progress import Progress

from streamdenoise.devices import find_device
from streamdenoise.errors import DenoiseError
from streamdenoise.models.catalogue import weights_file
from streamdenoise.models.frame import FrameNet
from streamdenoise.models.lookahead import LookaheadNet
from streamdenoise.models.rednet import REDNet
from streamdenoise.models.stream import StreamNet
from streamdenoise.models.weights import Network, architecture_of, build_network, read_network
from streamdenoise.training.config import TrainConfig
from streamdenoise.training.footage import find_sources, load_footage
from streamdenoise.training.frame_task import FrameTask
from streamdenoise.training.lookahead_task import LookaheadTask
from streamdenoise.training.loop import Task, checkpoint_path, optimise
from streamdenoise.training.pairs import find_pairs, read_pair, split_pairs
from streamdenoise.training.samples import PairedSamples, SimulatedSamples
from streamdenoise.training.sequences import (
    paired_sequences,
    simulated_sequences,
    slide_shows,
    speckled_sequences,
)
from streamdenoise.training.stream_task import StreamTask


def train(config: TrainConfig, progress: Progress) -> None:
    if config.output.exists() and not checkpoint_path(config).exists():
        raise DenoiseError(f"{config.output} already exists; move it or change `output`")
    device = find_device(config.device)
    torch.manual_seed(config.seed)
    network = _starting_network(config)
    if isinstance(network, LookaheadNet) and (config.pilot or not config.start_from):
        _give_pilot(network, config.pilot or "fast")
    if not isinstance(network, FrameNet) and config.data.size % network.size_multiple:
        raise DenoiseError(f"this network needs a `data.size` divisible by {network.size_multiple}")
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    config.output.parent.mkdir(parents=True, exist_ok=True)
    task: Task
    if isinstance(network, StreamNet):
        task = StreamTask(network, config, *_sequences(config, progress))
    elif isinstance(network, LookaheadNet):
        task = LookaheadTask(network, config, *_sequences(config, progress), progress)
    else:
        task = _frame_task(network, config, progress)
    optimise(network, task, config, progress)


def _give_pilot(network: LookaheadNet, name: str) -> None:
    pilot = read_network(weights_file(name))
    if not isinstance(pilot, StreamNet):
        raise DenoiseError(f"the pilot must be a model like fast, which {name} is not")
    network.pilot = pilot.requires_grad_(False)
    network.shape["pilot"] = pilot.shape


def _starting_network(config: TrainConfig) -> Network:
    if config.start_from is None:
        return build_network(config.architecture, config.shape)
    start = read_network(weights_file(config.start_from))
    if architecture_of(start) != config.architecture:
        raise DenoiseError(f'{config.start_from} needs architecture = "{architecture_of(start)}"')
    shape = start.shape | config.shape
    if shape == start.shape:
        return start
    changed = {key for key in shape if shape[key] != start.shape.get(key)}
    if isinstance(start, StreamNet) and changed == {"widths"}:
        return _widened(start, shape)
    if not isinstance(start, REDNet) or changed - {"width", "passes"}:
        raise DenoiseError(f"{config.start_from} has the shape {start.shape}; remove [shape]")
    if shape["width"] < start.shape["width"]:
        raise DenoiseError(f"{config.start_from} cannot be made narrower")
    wider = REDNet(**shape)
    wider.grow_from(start)
    return wider


def _widened(start: StreamNet, shape: dict[str, Any]) -> StreamNet:
    """Nothing reads the new channels at first, so it starts by giving the same results."""
    old, new = start.shape["widths"], shape["widths"]
    if len(old) != len(new) or any(b < a for a, b in zip(old, new, strict=True)):
        raise DenoiseError(f"the widths {old} can grow, but not become {new}")
    wider = StreamNet(**shape)
    targets = wider.state_dict()
    for name, tensor in start.state_dict().items():
        # A transposed convolution has its inputs first.
        inputs = 0 if name.endswith("up.weight") else 1
        if tensor.ndim > 1:
            targets[name].transpose(0, inputs)[tensor.shape[inputs] :] = 0
        targets[name][tuple(map(slice, tensor.shape))] = tensor
    return wider


def _sequences(
    config: TrainConfig, progress: Progress
) -> tuple[list[list[np.ndarray]], list[np.ndarray]]:
    """Groups for training, each cached by itself, and one for validation."""
    data = config.data
    if data.pairs:
        training, validation, _ = split_pairs(find_pairs(data.pairs), data.split, config.seed)
        sequences = paired_sequences(training, data.sequences, data, config.seed, progress)
        sequences += paired_sequences(validation, data.validation, data, config.seed, progress)
    else:
        sequences = simulated_sequences(data, config.seed, progress)
    photos = slide_shows(data, config.seed, progress) if data.photos and data.footage else []
    speckled = speckled_sequences(data, config.seed, progress) if data.footage else []
    return [sequences[: data.sequences], photos, speckled], sequences[data.sequences :]


def _frame_task(network: FrameNet, config: TrainConfig, progress: Progress) -> FrameTask:
    data, side, seed = config.data, config.patch or config.data.size, config.seed
    if data.pairs:
        resize = data.size if data.resize else None
        training, validation = (
            [read_pair(pair, resize, data.size) for pair in part]
            for part in split_pairs(find_pairs(data.pairs), data.split, seed)[:2]
        )
        steps = config.steps or math.ceil((config.epochs or 0) * len(training) / config.batch)
        held_out = list(map(PairedSamples(validation, data.size, seed), range(len(validation))))
        return FrameTask(network, config, steps, PairedSamples(training, side, seed), held_out)
    sequences = simulated_sequences(data, seed, progress)
    footage = load_footage(
        progress.track(find_sources(data.footage), description="Reading footage")
    )
    unseen = SimulatedSamples(footage, sequences[data.sequences :], side, seed + 1)
    samples = SimulatedSamples(footage, sequences[: data.sequences], side, seed)
    held_out = list(map(unseen, range(data.validation)))
    return FrameTask(network, config, config.steps or 0, samples, held_out)
