"""Small versions of the benchmarks that guard what is in the picture."""

import shutil

import evidence
import plates
import pytest

MODELS = ["fast", "quality"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("check", evidence.CHECKS)
def test_evidence_is_safe(check, model):
    figures = list(check(model, 1))
    assert figures and [figure for figure in figures if not figure.is_safe] == []


@pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Tesseract")
def test_moving_plates_are_read_more_often_after_denoising():
    rates = plates.rates(MODELS, speed=3, plates=60)
    assert all(rates[model][0] > rates["noisy"][0] for model in MODELS)
