"""Branches, loops and sizes that depend on data, against ONNX Runtime, by all three ways in."""

import numpy as np
import pytest

import corten
from support import assert_close, check_against_peer, floats, parse, peer, save

CASES = {
    "a carried value grows": """
        g (float[rows, 3] x, int64 n) => (float[a, 3] y) {
            y = Loop(n, "", x) <body = b (int64 i, bool go, float[a, 3] v)
                    => (bool go2, float[b, 3] w) {
                go2 = Identity(go)
                t = Tanh(v)
                w = Concat <axis = 0> (x, t)
            }>
        }""",
    "a carried value shrinks through a view": """
        g (float[rows, 3] x, int64 n) => (float[a, 3] y, float[b] sums) {
            y, sums = Loop(n, "", x) <body = b (int64 i, bool go, float[a, 3] v)
                    => (bool go2, float[b, 3] w, float s) {
                go2 = Identity(go)
                one = Constant <value_ints = [1]> ()
                end = Constant <value_ints = [99]> ()
                w = Slice(v, one, end)
                s = ReduceSum <keepdims = 0> (v)
            }>
        }""",
    "carried values swap and turn over": """
        g (float[rows, 3] x, int64 n) => (float[a, b] p, float[c, d] q) {
            z = Exp(x)
            p, q = Loop(n, "", x, z) <body = b (int64 i, bool go, float[a, b] u, float[c, d] v)
                    => (bool go2, float[e, f] u2, float[g, h] v2) {
                go2 = Identity(go)
                u2 = Transpose(v)
                v2 = Identity(u)
            }>
        }""",
    "a value from outside lasts through every turn": """
        g (float[rows, 3] x, int64 n) => (float[rows, 3] y) {
            outside = Sigmoid(x)
            y = Loop(n, "", x) <body = b (int64 i, bool go, float[rows, 3] v)
                    => (bool go2, float[rows, 3] w) {
                go2 = Identity(go)
                a = Mul(v, outside)
                s = Softmax(a)
                t = Softmax <axis = 0> (s)
                w = Add(t, s)
            }>
        }""",
    "loops nest and use the turn": """
        g (float[rows, 3] x, int64 n) => (float[rows, 3] y) {
            y = Loop(n, "", x) <body = b (int64 i, bool go, float[rows, 3] v)
                    => (bool go2, float[rows, 3] w) {
                go2 = Identity(go)
                w = Loop(i, "", v) <body = c (int64 j, bool on, float[rows, 3] u)
                        => (bool on2, float[rows, 3] t) {
                    on2 = Identity(on)
                    row = Gather <axis = 1> (u, j)
                    peak = ReduceMax <keepdims = 0> (row)
                    t = Sub(u, peak)
                }>
            }>
        }""",
    "branches differ in size, and one is not always valid": """
        g (float[rows, 3] x, int64 n) => (float[a, b] y) {
            four = Constant <value_int = 4> ()
            is_four = Equal(n, four)
            z = If(is_four) <
                then_branch = t () => (float[a, b] r) {
                    shape = Constant <value_ints = [5, 3]> ()
                    r = Reshape(x, shape)
                },
                else_branch = e () => (float[c, d] s) { s = Concat <axis = 1> (x, x) }>
            y = Relu(z)
        }""",
    "sizes come from data": """
        g (float[rows, 3] x, int64 n) => (float[a, b] y, int64[2, c] where) {
            zero = Constant <value_ints = [0]> ()
            count = Unsqueeze(n, zero)
            head = Slice(x, zero, count)
            flipped = Transpose(head)
            y = MatMul(flipped, head)
            positive = Relu(head)
            where = NonZero(positive)
        }""",
}


@pytest.mark.parametrize("graph", CASES.values(), ids=CASES.keys())
def test_against_onnxruntime(open_model, tmp_path, graph):
    feeds = [
        {"x": floats(rows, 3), "n": np.array(n)} for rows, n in [(5, 4), (2, 1), (4, 0), (4, 3)]
    ]
    check_against_peer(open_model, save(tmp_path, parse(graph)), feeds)


def test_a_stacked_output_may_not_change_its_shape():
    model = parse("""
        g (int64 n) => (int64[a, b] y) {
            y = Loop(n, "") <body = b (int64 i, bool go)
                    => (bool go2, int64[b] r) {
                go2 = Identity(go)
                zero = Constant <value_int = 0> ()
                one = Constant <value_int = 1> ()
                r = Range(zero, i, one)
            }>
        }""")
    session = corten.InferenceSession(model.SerializeToString())
    with pytest.raises(corten.ShapeError, match=r"changes its shape from \[0\] to \[1\]"):
        session.run(None, {"n": 2})
    assert session.run(None, {"n": 1})[0].shape == (1, 0)


@pytest.mark.parametrize("taken", [False, True])
def test_images_joined_in_a_branch_and_again_after_it(taken):
    model = parse(
        """g (float[1, 8, 5, 6] x, bool c) => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z) {
            a = Conv(x, first)
            b = Sin(x)
            y = If(c) <
                then_branch = t () => (float[?, ?, ?, ?] u) {
                    inner = Concat<axis = 1>(a, b)  u = Conv(inner, second)
                },
                else_branch = e () => (float[?, ?, ?, ?] v) { v = Neg(a) }>
            outer = Concat<axis = 1>(a, b)
            z = Conv(outer, second)
        }""",
        first=floats(16, 8, 1, 1),
        second=floats(16, 24, 1, 1, seed=1),
    ).SerializeToString()
    feeds = {"x": floats(1, 8, 5, 6, seed=2), "c": np.array(taken)}
    assert_close(corten.InferenceSession(model).run(None, feeds), peer(model).run(None, feeds))
