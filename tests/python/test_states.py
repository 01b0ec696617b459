"""Outputs that are fed back to inputs, and attention with a cache."""

import numpy as np
import pytest

import corten
from support import assert_close, floats, parse, peer

CACHE = """
    g (float[1, 2, n, 4] x, float[1, 2, past, 4] keys, float[2] total, int64[1] at)
            => (float[1, 2, n, 4] y, float[1, 2, all, 4] more, float[2] next) {
        more = Concat <axis = 2> (keys, x)
        turned = Transpose <perm = [0, 1, 3, 2]> (more)
        scores = MatMul(x, turned)
        weights = Softmax(scores)
        y = MatMul(weights, more)
        picked = Gather(total, at)
        sum = Add(total, picked)
        one = Constant <value = float {1}> ()
        next = Add(sum, one)
    }"""
PAIRS = {"keys": "more", "total": "next"}


def feed(step, length=1, at=0):
    return {"x": floats(1, 2, length, 4, seed=step), "at": np.array([at])}


def test_a_state_is_what_feeding_back_would_give():
    model = parse(CACHE).SerializeToString()
    state, reference = corten.InferenceSession(model).new_state(PAIRS), peer(model)
    carried = {"keys": floats(1, 2, 0, 4), "total": np.zeros(2, "f")}
    for step, length in enumerate([5, 1, 1, 40, 1, 0, 70, 1]):
        y, *rest = reference.run(None, feed(step, length) | carried)
        carried = dict(zip(PAIRS, rest, strict=True))
        assert_close(state.run(None, feed(step, length)), [y])
        assert_close(list(state.values()), rest)
    state.reset()
    assert state["keys"].shape == (1, 2, 0, 4)


def test_a_failed_call_leaves_the_state_alone():
    state = corten.InferenceSession(parse(CACHE).SerializeToString()).new_state(PAIRS)
    state["keys"] = floats(1, 2, 3, 4)
    with pytest.raises(corten.InvalidArgument, match="out of range"):
        state.run(None, feed(0, 100, at=9))
    assert_close(list(state.values()), [floats(1, 2, 3, 4), np.zeros(2, "f")], 0)
    with pytest.raises(corten.InvalidArgument, match="expected float32"):
        state["total"] = np.zeros(2)


@pytest.mark.parametrize(
    "extra",
    [
        "",
        ", do_rotary = 1",
        ", do_rotary = 1, rotary_interleaved = 1",
        ", local_window_size = 3",
        ", softcap = 2.0",
    ],
)
def test_group_query_attention(extra):
    angles = np.outer(np.arange(64), 0.3 ** np.arange(8)).astype("f")
    model = parse(
        f"""g (float[1, n, 64] q, float[1, n, 32] k, float[1, n, 32] v, float[1, 2, p, 16] keys,
               float[1, 2, p, 16] values, int32[1] last, int32 total)
                => (float[1, n, 64] y, float[1, 2, t, 16] keys2, float[1, 2, t, 16] values2) {{
            y, keys2, values2 = com.microsoft.GroupQueryAttention
                <num_heads = 4, kv_num_heads = 2 {extra}>
                (q, k, v, keys, values, last, total, cos, sin)
        }}""",
        cos=np.cos(angles),
        sin=np.sin(angles),
    ).SerializeToString()
    session, reference = corten.InferenceSession(model), peer(model)
    state = session.new_state({"keys": "keys2", "values": "values2"})
    past, total = {"keys": floats(1, 2, 0, 16), "values": floats(1, 2, 0, 16)}, 0
    for length in [6, 1, 1, 1]:
        total += length
        feeds = {
            n: floats(1, length, w, seed=total + ord(n))
            for n, w in [("q", 64), ("k", 32), ("v", 32)]
        }
        feeds |= {"last": np.array([total - 1], "i4"), "total": np.array(total, "i4")}
        expected = reference.run(None, feeds | past)
        assert_close(session.run(None, feeds | past), expected)
        assert_close([*state.run(None, feeds), *state.values()], expected)
        past = {"keys": expected[1], "values": expected[2]}
