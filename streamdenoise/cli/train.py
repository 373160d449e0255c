import logging
from pathlib import Path
from typing import Annotated

from typer import Argument

from streamdenoise.cli.printing import say


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def train(
    config: Annotated[Path, Argument(help="A TOML file such as configs/train/fast.toml.")],
) -> None:
    """Train or fine-tune a model. Run it again to resume."""
    from streamdenoise.config_files import read_toml
    from streamdenoise.training.config import TrainConfig

    recipe = TrainConfig.checked(read_toml(config), config)
    import torch

    from streamdenoise.cli.progress import progress_bars
    from streamdenoise.training.run import train

    # Gradients too small to matter are many times slower to compute with.
    torch.set_flush_denormal(True)
    log = logging.getLogger("streamdenoise")
    log.addHandler(_Say())
    log.setLevel(logging.INFO)
    with progress_bars() as progress:
        train(recipe, progress)
    say(f"Done. Use it with: streamdenoise run cam.mp4 --model {recipe.output}")
