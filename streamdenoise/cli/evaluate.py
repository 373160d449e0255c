from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from streamdenoise.cli import options
from streamdenoise.cli.printing import print_table
from streamdenoise.files import write_json

COLUMNS = {"input_psnr": "Input PSNR", "input_ssim": "Input SSIM", "psnr": "PSNR", "ssim": "SSIM"}


def evaluate(
    data: Annotated[
        Path, Argument(help="A folder of noisy and clean pairs or, with --noise, clean material.")
    ],
    noise: Annotated[
        float | None, Option(min=0, max=255, help="Add Gaussian noise of this sigma (0 to 255).")
    ] = None,
    blind: Annotated[
        bool, Option("--blind", help="Do not tell the model the sigma of --noise.")
    ] = False,
    resize: Annotated[int | None, Option(min=1, help="First scale to a square this large.")] = None,
    seed: Annotated[int, Option(min=0, help="For the added noise.")] = 0,
    json_file: Annotated[
        Path | None, Option("--json", metavar="FILE", help="Also write the scores here.")
    ] = None,
    model: options.ModelName = None,
    weights: options.Weights = None,
    strength: options.Strength = None,
    sigma: options.Sigma = None,
    temporal: options.Temporal = None,
    radius: options.Radius = None,
    passes: options.Passes = None,
    device: options.Device = None,
    config: options.Config = None,
    overwrite: options.Overwrite = None,
) -> None:
    """Measure a model's PSNR and SSIM."""
    flags: dict[str, Any] = dict(model=model, weights=weights, strength=strength, sigma=sigma)
    flags |= dict(temporal=temporal, radius=radius, passes=passes, device=device, config=config)
    from streamdenoise.arrays import Denoiser
    from streamdenoise.batch.claims import check_output
    from streamdenoise.cli.progress import progress_bars
    from streamdenoise.training import evaluation
    from streamdenoise.training.chance import Chance
    from streamdenoise.training.footage import find_sources
    from streamdenoise.training.pairs import find_pairs

    if json_file:
        check_output(data, json_file, overwrite=bool(overwrite))
    denoiser = Denoiser(**flags)
    if noise is None:
        trials = {pair.noisy: evaluation.paired_trial(pair, resize) for pair in find_pairs(data)}
    else:
        if denoiser.takes_sigma and sigma is None and not blind:
            flags["sigma"] = noise
            denoiser = Denoiser(**flags)
        trials = {
            path: evaluation.noised_trial(path, noise, Chance(seed, index), resize)
            for index, path in enumerate(find_sources([data]))
        }
    folder = data if data.is_dir() else data.parent
    with progress_bars() as progress:
        rows = {
            str(path.relative_to(folder)): evaluation.score(denoiser, trials[path])
            for path in progress.track(trials, description="Evaluating")
        }
    mean = evaluation.mean_of(list(rows.values()))
    print_table(
        ["", *COLUMNS.values()],
        [
            [name, *(f"{row[key]:.{2 if 'psnr' in key else 4}f}" for key in COLUMNS)]
            for name, row in [*rows.items(), ("mean", mean)]
        ],
    )
    if json_file:
        write_json(json_file, {"mean": mean, "files": rows})
