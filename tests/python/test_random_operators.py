"""Random operators follow their distributions, and a seed repeats a series."""

import numpy as np
import pytest

import corten
from support import parse

COUNT = 200_000


def session_of(node):
    return corten.InferenceSession(
        parse(
            f"g (float[n] x) => (y) {{ y = {node} }}".replace("(y)", "(float[m] y)")
        ).SerializeToString()
    )


def draw(session, value=0.3):
    return session.run(None, {"x": np.full(COUNT, value, "f")})[0]


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomUniformLike <low = 2.0, high = 5.0, seed = 1.0> (x)", 3.5, 3 / 12**0.5),
        ("RandomNormalLike <mean = -1.0, scale = 2.0, seed = 2.0> (x)", -1, 2),
        (f"RandomUniform <shape = [{COUNT}], seed = 3.0> ()", 0.5, 1 / 12**0.5),
        (f"RandomNormal <shape = [{COUNT}], seed = 4.0> ()", 0, 1),
        ("Bernoulli <seed = 5.0> (x)", 0.3, 0.21**0.5),
    ],
)
def test_distributions_and_seeds(node, mean, deviation):
    session = session_of(node)
    first, second = draw(session), draw(session)
    error = 5 / COUNT**0.5
    assert first.mean() == pytest.approx(mean, abs=deviation * error)
    assert first.std() == pytest.approx(deviation, rel=error)
    assert abs(np.corrcoef(first, second)[0, 1]) < error
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < error
    np.testing.assert_array_equal(draw(session_of(node)), first)


def test_sessions_without_a_seed_differ():
    assert not np.array_equal(*(draw(session_of("RandomNormalLike(x)")) for _ in range(2)))


def test_multinomial():
    model = parse(
        f"g (float[1, 3] x) => (int32[1, n] y)"
        f" {{ y = Multinomial <sample_size = {COUNT}, seed = 1.0> (x) }}"
    )
    chances = np.array([[0.1, 0.6, 0.3]], "f")
    (y,) = corten.InferenceSession(model.SerializeToString()).run(None, {"x": np.log(chances) + 4})
    np.testing.assert_allclose(np.bincount(y[0]) / COUNT, chances[0], atol=0.006)
