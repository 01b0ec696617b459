"""Models as torch.onnx.export writes them. `make export-test` makes them; without it these skip."""

import pytest

import models
from support import ROOT, check_against_peer, steps_of

EXPORTS = ROOT / "build" / "exports"


def exports(pattern):
    missing = pytest.param(None, marks=pytest.mark.skip("needs `make export-test`"))
    found = [pytest.param(path, id=path.stem) for path in sorted(EXPORTS.glob(pattern))]
    return pytest.mark.parametrize("path", found or [missing])


@exports("bert*.onnx")
def test_bert(open_model, path):
    feeds = [models.token_feeds(*shape) for shape in [(3, 70), (1, 16), (2, 1)]]
    check_against_peer(open_model, path, feeds)
    steps = steps_of(path)
    assert steps.count("attention") == 2
    assert steps.count("matmul + bias + gelu") == 2
    assert steps.count("norm + scale + bias") == 5
    assert "copy" not in steps[steps.index("attention") :]


@exports("res*.onnx")
def test_resnet(open_model, path):
    feeds = [models.normal_feeds(*shape) for shape in [(2, 3, 96, 130), (1, 3, 33, 47)]]
    check_against_peer(open_model, path, feeds)
    steps = steps_of(path)
    # The input's four borders and its pixels.
    assert [index for index, step in enumerate(steps) if step == "copy"] == list(range(5))
    assert not any(step.startswith("map") for step in steps)
