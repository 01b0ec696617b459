"""These download their models from Hugging Face, and skip if they cannot."""

from collections import Counter

import pytest

import models
from support import check_against_peer, command, download, steps_of


def test_minilm(open_model):
    feeds = [models.token_feeds(*shape) for shape in [(4, 130), (1, 16), (3, 37), (1, 1)]]
    check_against_peer(open_model, download(models.minilm), feeds)


def test_resnet50(open_model):
    feeds = [models.normal_feeds(batch, 3, 224, 224) for batch in (2, 1)]
    check_against_peer(open_model, download(models.resnet, 50), feeds)


def test_minilm_is_fused():
    assert Counter(steps_of(download(models.minilm))) == {
        "gather": 3,
        "map: cast sub mul": 1,
        "map: add add": 1,
        "norm + scale + bias": 13,
        "matmul + bias": 18,
        "attention": 6,
        "matmul + bias + add": 12,
        "matmul + bias + gelu": 6,
    }


def test_resnet50_is_fused():
    steps = steps_of(download(models.resnet, 50))
    assert sum(step.endswith("+ bias + add + relu") for step in steps) == 16
    assert "winograd_conv 7x7/2 + bias + relu, max_pool 3x3/2" in steps
    assert Counter(step.split()[0] for step in steps if "conv" not in step) == {
        "copy": 5,  # the input and its four borders
        "reduce:": 1,
        "matmul": 1,
    }


@pytest.mark.parametrize("model", [(models.minilm,), (models.resnet, 18), (models.resnet, 50)])
def test_the_arena_is_near_the_largest_live_set(model):
    text = command("inspect", download(*model))
    arena, live = (int(line.split(" bytes")[0].split()[-1]) for line in text.splitlines()[-2:])
    assert live <= arena <= 1.15 * live
