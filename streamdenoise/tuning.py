"""Settings of the whole process, which only the command line may change."""

import os


def tune_process() -> None:
    """Call it before torch is imported."""
    # Spinning OpenMP threads would take the cores that the decoder and the encoder need.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
