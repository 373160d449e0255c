"""Networks to and from files. Loading never runs code from the file."""

import json
import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from streamdenoise.errors import DenoiseError
from streamdenoise.files import whole_file
from streamdenoise.models.dncnn import DnCNN
from streamdenoise.models.drunet import DRUNet
from streamdenoise.models.ffdnet import FFDNet
from streamdenoise.models.frame import FrameNet
from streamdenoise.models.lookahead import LookaheadNet
from streamdenoise.models.rednet import REDNet
from streamdenoise.models.stream import StreamNet

Network = StreamNet | LookaheadNet | FrameNet

WEIGHTS_FORMAT = 1
ARCHITECTURES: dict[str, type[Network]] = {
    "stream": StreamNet,
    "lookahead": LookaheadNet,
    "rednet": REDNet,
    "drunet": DRUNet,
    "ffdnet": FFDNet,
    "dncnn": DnCNN,
}


def architecture_of(network: Network) -> str:
    return next(name for name, kind in ARCHITECTURES.items() if isinstance(network, kind))


def build_network(architecture: str, shape: dict[str, Any]) -> Network:
    try:
        return ARCHITECTURES[architecture](**shape)
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        raise DenoiseError(
            f"cannot build a {architecture} network from {shape}: {error}"
        ) from error


def save_network(network: Network, path: Path, dtype: torch.dtype = torch.float32) -> None:
    tensors = {
        name: tensor.to("cpu", dtype if tensor.is_floating_point() else tensor.dtype).contiguous()
        for name, tensor in network.state_dict().items()
    }
    header = dict(format=WEIGHTS_FORMAT, architecture=architecture_of(network), shape=network.shape)
    with whole_file(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, {"streamdenoise": json.dumps(header)}))


def read_network(path: Path) -> Network:
    """From our own safetensors, or from a published checkpoint in either format."""
    try:
        tensors, header = _read_tensors(path)
        if header and header["format"] > WEIGHTS_FORMAT:
            raise DenoiseError(f"{path} was written by a newer streamdenoise; upgrade to use it")
        recipe = (header["architecture"], header["shape"]) if header else _recognise(tensors)
        network = build_network(*recipe)
        network.load_state_dict(tensors)
    except pickle.UnpicklingError as error:
        raise DenoiseError(f"{path} is not a file of plain weights, so it is not loaded") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DenoiseError(f"{path}: cannot read the weights: {error.strerror}") from error
    except DenoiseError:
        raise
    except Exception as error:
        # A damaged or foreign file can fail in any of the parsers, each with its own exception.
        known = ", ".join(ARCHITECTURES)
        raise DenoiseError(f"{path} is damaged, or not weights for any of: {known}") from error
    return network


def _read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any] | None]:
    with path.open("rb") as file:
        # A safetensors file starts with the 8-byte length of its JSON header.
        if file.read(9)[8:] != b"{":
            return torch.load(path, map_location="cpu", weights_only=True), None
    with safetensors.safe_open(path, "pt") as stored:
        header = json.loads((stored.metadata() or {}).get("streamdenoise", "null"))
    return safetensors.torch.load_file(path), header


def _recognise(tensors: dict[str, Tensor]) -> tuple[str, dict[str, Any]]:
    """The architecture and shape of a published checkpoint, from its keys and sizes."""
    if "m_head.weight" in tensors:
        stages = ["m_down1", "m_down2", "m_down3", "m_body"]
        return "drunet", {
            "channels": len(tensors["m_tail.weight"]),
            "widths": [len(tensors[f"{stage}.0.res.0.weight"]) for stage in stages],
            "blocks": sum(name.startswith("m_body.") for name in tensors) // 2,
        }
    width, inputs = tensors["model.0.weight"].shape[:2]
    size = {"width": width, "depth": sum(tensor.ndim == 4 for tensor in tensors.values())}
    if inputs in (1, 3):
        batch_norm = any(name.endswith("running_mean") for name in tensors)
        return "dncnn", size | {"channels": inputs, "batch_norm": batch_norm}
    return "ffdnet", size | {"channels": inputs // 4}
