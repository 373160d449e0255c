"""The R-REDNet paper's Table 3, under its own protocol, and on scenes that training never saw.

python benchmarks/ablation.py --width 16

It resumes where it was stopped.
"""

import argparse
from pathlib import Path

from streamdenoise import Denoiser
from streamdenoise.cli.progress import progress_bars
from streamdenoise.config_files import read_toml
from streamdenoise.training.config import TrainConfig
from streamdenoise.training.evaluation import mean_of, paired_trial, score
from streamdenoise.training.pairs import Pair, find_pairs, split_pairs
from streamdenoise.training.run import train

PROTOCOL = Path(__file__).parents[1] / "configs/train/paper.toml"
VARIANTS = {
    "baseline": dict(depth=5, skip="add", passes=1),
    "deeper": dict(depth=7, skip="add", passes=1),
    "averaging": dict(depth=7, skip="average", passes=1),
    "refinement": dict(depth=7, skip="average", passes=2),
}


def test_sets(config: TrainConfig, cc15: Path) -> dict[str, list[Pair]]:
    """The test crops all share their scene with training crops. CC15 shares none."""
    *_, test = split_pairs(find_pairs(config.data.pairs), config.data.split, config.seed)
    return {"test crops": test, "CC15": find_pairs(cc15)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--cc15", type=Path, default=Path("data/eval/cc15"))
    arguments = parser.parse_args()
    for name, shape in VARIANTS.items():
        output = f"runs/ablation/{name}-{arguments.width}.safetensors"
        changes = {"output": output, "shape": shape | {"width": arguments.width}}
        config = TrainConfig.checked(read_toml(PROTOCOL) | changes)
        with progress_bars() as progress:
            train(config, progress)
        denoiser = Denoiser(model=output, temporal=False)
        for title, pairs in test_sets(config, arguments.cc15).items():
            mean = mean_of([score(denoiser, paired_trial(p, config.data.size)) for p in pairs])
            figures = "{psnr:.2f} / {ssim:.4f} (input {input_psnr:.2f} / {input_ssim:.4f})"
            print(f"{name}, {len(pairs)} {title}: {figures.format(**mean)}", flush=True)


if __name__ == "__main__":
    main()
