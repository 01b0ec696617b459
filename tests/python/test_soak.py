"""Long use. `make soak` runs these."""

import gc
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import corten
import models
from support import floats, parse

pytestmark = pytest.mark.soak
MB = 1e6
LAYER = """g (float[batch, length, 32] x) => (float[batch, length, 32] y, int64[3, ?] where) {
    q = MatMul(x, w)
    k = Transpose <perm = [0, 2, 1]> (x)
    scores = MatMul(q, k)
    weights = Softmax(scores)
    mixed = MatMul(weights, x)
    y = LayerNormalization(mixed, scale)
    positive = Relu(y)
    where = NonZero(positive)
}"""


def memory(field="Rss"):
    gc.collect()
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def session_of(model, threads):
    options = corten.SessionOptions()
    options.intra_op_num_threads = threads
    return corten.InferenceSession(model, options)


def test_ten_thousand_shapes_from_eight_threads():
    model = parse(LAYER, w=floats(32, 32), scale=floats(32)).SerializeToString()
    shared, alone = session_of(model, 2), session_of(model, 1)
    shapes = np.random.default_rng(0).permutation(
        [(b, n) for b in range(1, 51) for n in range(1, 201)]
    )
    pool = floats(50, 200, 32)

    def agrees(shape):
        feeds = {"x": pool[: shape[0], : shape[1]]}
        return all(map(np.array_equal, shared.run(None, feeds), alone.run(None, feeds)))

    sizes = []
    with ThreadPoolExecutor(8) as threads:
        for part in np.split(shapes, 10):
            assert all(threads.map(agrees, part))
            sizes.append(memory())
    assert max(sizes[5:]) < 1.1 * max(sizes[:5]), sizes


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_thousand_loads(tmp_path, is_compiled):
    path, feeds = models.minilm(), models.token_feeds(1, 8)
    if is_compiled:
        corten.compile(path, path := tmp_path / "m.corten")
    (expected,) = session_of(path, 1).run(None, feeds)

    def use(count):
        for _ in range(count):
            np.testing.assert_array_equal(session_of(path, 2).run(None, feeds)[0], expected)
        return (
            memory(),
            len(list(Path("/proc/self/fd").iterdir())),
            len(list(Path("/proc/self/task").iterdir())),
        )

    warm, end = use(100), use(900)
    assert end[0] < warm[0] + 2 * MB
    assert end[1:] == warm[1:]


def test_memory_is_given_back_after_a_huge_batch():
    session, small = corten.InferenceSession(models.minilm()), models.token_feeds(1, 8)
    session.run(None, small)
    before = memory()
    session.run(None, models.token_feeds(64, 256))
    assert memory() > before + 100 * MB
    for _ in range(20):
        session.run(None, small)
    assert memory() < before + 10 * MB


def test_contexts_and_forked_workers_share_the_weights():
    session, feeds = corten.InferenceSession(models.minilm()), models.token_feeds(1, 8)
    before, (expected,) = memory(), session.run(None, feeds)
    states = [session.new_state({}) for _ in range(8)]
    assert all(np.array_equal(state.run(None, feeds)[0], expected) for state in states)
    assert memory() < before + 20 * MB
    workers = []
    for _ in range(4):
        if (worker := os.fork()) == 0:
            gc.freeze()
            os._exit(
                0
                if np.array_equal(session.run(None, feeds)[0], expected)
                and memory("Private_Dirty") < 20 * MB
                else 1
            )
        workers.append(worker)
    assert [os.waitpid(worker, 0)[1] for worker in workers] == [0] * 4
