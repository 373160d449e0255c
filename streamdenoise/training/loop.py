"""The training loop: seeded, and resumable from its checkpoint."""

import logging
import time
from pathlib import Path
from typing import Any, Protocol

import torch
from rich.progress import Progress
from torch import Tensor, nn

from streamdenoise.devices import fastest_precision, running_in
from streamdenoise.errors import DenoiseError
from streamdenoise.files import whole_file
from streamdenoise.models.weights import Network, save_network
from streamdenoise.training.config import TrainConfig
from streamdenoise.training.muon import Muon

CHECKPOINT_FORMAT = 1
CHECKPOINT_SECONDS = 60
# Keys that say where or how a run happens, and may change when it resumes.
INCIDENTAL_KEYS: Any = {"output": True, "device": True, "validate_every": True, "data": {"cache"}}

log = logging.getLogger(__name__)


class Task(Protocol):
    steps: int

    def loss(self, step: int) -> Tensor: ...
    def validate(self) -> float: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, saved: dict[str, Any]) -> None: ...


def checkpoint_path(config: TrainConfig) -> Path:
    return config.output.with_suffix(".checkpoint")


def optimise(network: Network, task: Task, config: TrainConfig, progress: Progress) -> None:
    """Train to the last step. The weights are written to `config.output` at each validation."""
    device = next(network.parameters()).device
    precision = fastest_precision(device, wide_range=True)
    stored_as = torch.float16 if config.half_weights else torch.float32
    optimisers = _optimisers(network, config)
    parts: list[Any] = [network, task, *optimisers]
    start = [parameter.detach().clone() for parameter in network.parameters()]
    done = _resume(parts, config)
    bar = progress.add_task("Training", total=task.steps, completed=done)
    saved_at = time.monotonic()
    for step in range(done + 1, task.steps + 1):
        network.train().zero_grad()
        with running_in(precision, device):
            loss = task.loss(step)
        loss.backward()
        if not nn.utils.clip_grad_norm_(network.parameters(), 1).isfinite():
            raise DenoiseError(f"training diverged at step {step}; try a lower learning_rate")
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(config, step, task.steps)
            optimiser.step()
        due = step % config.validate_every == 0 or step == task.steps
        if due:
            network.eval()
            with torch.no_grad(), running_in(precision, device):
                log.info("Step %d: validation PSNR %.2f dB", step, task.validate())
            save_network(network, config.output, stored_as)
        if due or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            _save(parts, config, step)
            saved_at = time.monotonic()
        progress.advance(bar)
    for parameter, first in zip(network.parameters(), start, strict=True):
        parameter.data.lerp_(first, config.start_share)
    if config.start_share or not config.output.exists():
        save_network(network, config.output, stored_as)


def learning_rate(config: TrainConfig, step: int, steps: int) -> float:
    """Up from zero, level, then down to zero over the last `decay_share` of the steps."""
    rising = step / max(config.warmup_steps, 1)
    falling = (steps - step + 1) / max(steps * config.decay_share, 1)
    return config.learning_rate * min(rising, 1, falling)


def _optimisers(network: nn.Module, config: TrainConfig) -> list[torch.optim.Optimizer]:
    rate, decay = config.learning_rate, config.weight_decay
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if config.optimiser == "adam":
        return [torch.optim.AdamW(parameters, rate, weight_decay=decay)]
    return [
        Muon([kernel for kernel in parameters if kernel.ndim > 1], rate, decay),
        torch.optim.Adam(
            [{"params": [bias for bias in parameters if bias.ndim == 1]}], rate, (0.9, 0.99)
        ),
    ]


def _recipe(config: TrainConfig) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude=INCIDENTAL_KEYS, exclude_defaults=True)


def _save(parts: list[Any], config: TrainConfig, step: int) -> None:
    checkpoint = {
        "format": CHECKPOINT_FORMAT,
        "recipe": _recipe(config),
        "step": step,
        "parts": [part.state_dict() for part in parts],
    }
    with whole_file(checkpoint_path(config)) as partial:
        torch.save(checkpoint, partial)


def _resume(parts: list[Any], config: TrainConfig) -> int:
    """Load the checkpoint if there is one, and return the number of steps done."""
    path = checkpoint_path(config)
    if not path.exists():
        return 0
    checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    if checkpoint["format"] > CHECKPOINT_FORMAT:
        raise DenoiseError(f"{path} was written by a newer streamdenoise; upgrade to resume it")
    if checkpoint["recipe"] != _recipe(config):
        raise DenoiseError(f"{path} is from a run with other settings; move it or change `output`")
    for part, saved in zip(parts, checkpoint["parts"], strict=True):
        part.load_state_dict(saved)
    log.info("Resuming after step %d", checkpoint["step"])
    return int(checkpoint["step"])
