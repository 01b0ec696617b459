"""Long, far and special values on the fast paths, and graphs that only look like a fusion."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import corten
from support import assert_close, floats, parse, peer, save, steps_of


def run(body, x, **weights):
    model = parse(
        f"g (float[{','.join('abcd'[: x.ndim])}] x) => (float[?] y) {{ {body} }}", **weights
    )
    return corten.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0], model


@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums_lose_nothing(axis):
    x = np.moveaxis(1000 + floats(3, 3_000_001), 1, axis).copy()
    y, _ = run("y = ReduceMean <keepdims = 0> (x, axes)", x, axes=np.array([axis]))
    np.testing.assert_allclose(y, x.mean(axis, dtype=float), rtol=1e-7)


@pytest.mark.parametrize("length", [7, 768, 1_000_003])
@pytest.mark.parametrize(
    "body",
    [
        "y = LayerNormalization <epsilon = 0.0> (x, one)",
        "y = InstanceNormalization <epsilon = 0.0> (x, one, zero)",
    ],
)
def test_norms_of_data_far_from_zero(body, length):
    x = 100_000 + floats(2, 1, length)
    y, _ = run(body, x, one=np.ones(length if "Layer" in body else 1, "f"), zero=np.zeros(1, "f"))
    centred = x - x.mean(-1, float, keepdims=True)
    np.testing.assert_allclose(y, centred / centred.std(-1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 5, 5), (2, 7, 4001), (2, 0, 9), (4, 1, 1), (1, 6, 1)])
@pytest.mark.parametrize("scale_axis", [0, 1, 2])
@pytest.mark.parametrize("bias_axis", [0, 1, 2])
def test_a_norm_is_scaled_and_shifted_along_any_axis(shape, scale_axis, bias_axis):
    def along(axis, seed):
        return floats(shape[axis], *[1] * (2 - axis), seed=seed)

    x, scale, bias = floats(*shape), along(scale_axis, 1), along(bias_axis, 2)
    model = parse(
        f"""g (float{list(shape)} x) => (float[?] y) {{
            m = ReduceMean (x, last)  c = Sub (x, m)  q = Mul (c, c)  v = ReduceMean (q, last)
            e = Add (v, small)  d = Sqrt (e)  n = Div (c, d)  s = Mul (n, scale)  y = Add (s, bias)
        }}""",
        last=np.array([-1]),
        small=np.array(1e-5, "f"),
        scale=scale,
        bias=bias,
    )
    (y,) = corten.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    centred = x - x.mean(-1, float, keepdims=True)
    expected = centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5) * scale + bias
    np.testing.assert_allclose(y, expected, atol=1e-5)


@pytest.mark.parametrize("length", [3, 100])
def test_log_softmax_reaches_below_the_smallest_probability(length):
    x = 300 * floats(5, length)
    x[0, 1] = -np.inf
    y, _ = run("y = LogSoftmax(x)", x)
    exact = x - np.logaddexp.reduce(x.astype(float), -1, keepdims=True)
    np.testing.assert_allclose(y, exact, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(("op", "exact"), [("Sin", np.sin), ("Cos", np.cos)])
def test_angles_of_any_size(op, exact):
    x = np.float32([*np.geomspace(1e-3, 1e14, 20_000), 0, 3e38])
    x = np.random.default_rng(0).permutation(np.concatenate([x, -x]))
    for angles in (x, np.sort(x)):
        y, _ = run(f"y = {op}(x)", angles)
        np.testing.assert_allclose(y, exact(angles.astype(float)), rtol=4e-7)
        np.testing.assert_array_equal(np.signbit(y), np.signbit(exact(angles.astype(float))))
    assert np.isnan(run(f"y = {op}(x)", np.float32([np.inf, -np.inf, np.nan]))[0]).all()


def test_a_long_softmax_sums_to_one():
    y, _ = run("y = Softmax(x)", 500 + floats(1, 2_000_001))
    assert y.sum(dtype=float) == pytest.approx(1, abs=1e-6)


ROWS, WEIGHTS = floats(23, 512), floats(512, 200, seed=1)
UNITS = np.logspace(-6, 6, 512, dtype="f")
SPIKES = np.where(np.arange(512) == 77, 1e4, 1).astype("f")
BANDS = np.abs(np.arange(512)[:, None] - 2.5 * np.arange(200)) < 4


@pytest.mark.parametrize(
    ("x", "w"),
    [
        pytest.param(ROWS, WEIGHTS, id="even"),
        pytest.param(1000 + ROWS, 5 + WEIGHTS, id="far from zero"),
        pytest.param(ROWS * np.logspace(-25, 25, 23, dtype="f")[:, None], WEIGHTS, id="rows"),
        pytest.param(ROWS, WEIGHTS * np.logspace(-25, 25, 200, dtype="f"), id="columns"),
        pytest.param(ROWS * UNITS, WEIGHTS / UNITS[:, None], id="unlike units"),
        pytest.param(ROWS * SPIKES, WEIGHTS, id="a large feature"),
        pytest.param(ROWS * SPIKES, WEIGHTS / SPIKES[:, None], id="a large feature, weighed down"),
        pytest.param(ROWS / SPIKES, WEIGHTS * SPIKES[:, None], id="a small feature, weighed up"),
        pytest.param(ROWS**2 * UNITS, WEIGHTS**2 * BANDS, id="a filter bank"),
        pytest.param(ROWS * UNITS, np.eye(512, 200, dtype="f"), id="a selection"),
        pytest.param(ROWS * (ROWS > 1.5), WEIGHTS, id="sparse rows"),
        pytest.param(ROWS * (ROWS > 2.5), WEIGHTS, id="a few features"),
        pytest.param(ROWS**5, WEIGHTS**3, id="heavy tails"),
        pytest.param(np.eye(23, 512, dtype="f"), WEIGHTS, id="one-hot rows"),
        pytest.param(ROWS * (ROWS[:, :1] > 0), WEIGHTS * (WEIGHTS[0] > 0), id="zeros"),
    ],
)
def test_large_products_are_as_accurate_as_their_terms(x, w):
    y, _ = run("y = MatMul(x, w)", x, w=w)
    x, w = x.astype(float), w.astype(float)
    # Independent roundings grow as the root of their count.
    assert (np.abs(y - x @ w) <= 3 * 512**0.5 * 2.0**-24 * (np.abs(x) @ np.abs(w))).all()
    alone, _ = run("y = MatMul(x, w)", x[5:6].astype("f"), w=w.astype("f"))
    assert alone.tobytes() == y[5].tobytes()


@pytest.mark.parametrize(("taps", "stride"), [(2, 1), (3, 1), (3, 2), (5, 1), (7, 2), (16, 1)])
def test_long_convolutions_are_as_accurate_as_their_terms(tmp_path, taps, stride):
    x, w = 3 + floats(3, 64, 203), floats(48, 64, taps, seed=1)
    y, model = run(f"y = Conv<strides = [{stride}]>(x, w)", x, w=w)
    assert any(step.startswith("winograd") for step in steps_of(save(tmp_path, model)))
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), taps, 2)[:, :, ::stride]
    exact, terms = (np.einsum("ncxt,oct->nox", f(windows), f(w)) for f in (np.positive, np.abs))
    assert (np.abs(y - exact) <= 3 * (64 * taps) ** 0.5 * 2.0**-24 * terms).all()
    alone, _ = run(f"y = Conv<strides = [{stride}]>(x, w)", x[1:2], w=w)
    assert alone.tobytes() == y[1].tobytes()


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "body",
    [
        "c = Conv <pads = [1, 1, 1, 1]> (x, w) y = Relu(c)",
        "c = Conv <pads = [1, 1, 1, 1], group = 16> (x, d) y = Clip(c, low, high)",
        "c = MatMul(x, m) y = HardSwish(c)",
        "y = Softmax(x)",
        "y = LayerNormalization(x, v)",
        "y = ReduceMax(x, axes)",
        "y = ReduceSum(x, axes)",
        "y = GlobalAveragePool(x)",
        "s = Sigmoid(x) y = Mul(x, s)",
        "y = Tanh(x)",
        "y = Min(x, high)",
        "h = Cast <to = 10> (x) y = Cast <to = 1> (h)",
        "h = Cast <to = 16> (x) y = Cast <to = 1> (h)",
    ],
)
def test_special_values_go_where_the_reference_takes_them(body, special):
    x = floats(1, 16, 13, 19)
    x[0, 3, 5, 7] = x[0, 15, 12, 18] = special
    weights = {
        "w": floats(16, 16, 3, 3),
        "d": floats(16, 1, 3, 3),
        "m": floats(19, 5),
        "v": floats(19),
    }
    y, model = run(body, x, **weights, axes=np.array([1]), low=np.float32(0), high=np.float32(6))
    with np.errstate(all="ignore"):
        assert_close([y], ReferenceEvaluator(model).run(None, {"x": x}), 1e-5)


@pytest.mark.parametrize(
    "body",
    [
        "y = MatMul(x, m)",
        "y = Softmax(x)",
        "y = ReduceSum(x, axes)",
        "y = Concat <axis = 0> (x, x)",
    ],
)
def test_empty_tensors(body):
    y, model = run(body, floats(0, 19), m=floats(19, 5), axes=np.array([0]))
    assert_close([y], ReferenceEvaluator(model).run(None, {"x": floats(0, 19)}))


NUMBERS = {
    name: np.float32(value)
    for name, value in {
        "half": 0.5,
        "one": 1,
        "zero": 0,
        "three": 3,
        "six": 6,
        "five": 5,
        "cubic": 0.044715,
        "root": 0.7978845608,
        "step": 0.05,
        "far": -9,
    }.items()
}
SWISH = "a = Add(x, three) inner = Clip(a, zero, six) b = Mul(x, inner) y = Div(b, six)"
GELU = """a = Pow(x, three) b = Mul(a, cubic) c = Add(x, b) d = Mul(c, root) inner = Tanh(d)
          e = Add(inner, one) f = Mul(x, half) y = Mul(f, e)"""
MASKED = """k = Transpose(x) s = MatMul(x, k) hidden = Less(square, zero)
            m = Where(hidden, far, s) inner = Softmax(m) y = MatMul(inner, x)"""
ROUND_TRIP = """q = QuantizeLinear(x, step, middle) a = DequantizeLinear(q, step, middle)
                w = DequantizeLinear(codes, step) inner = MatMul(a, w)
                r = QuantizeLinear(inner, half, middle) y = DequantizeLinear(r, half, middle)"""


@pytest.mark.parametrize(
    ("step", "body", "change"),
    [
        ("silu", "n = Neg(x) inner = Sigmoid(x) y = Mul(x, inner)", ("Mul(x", "Mul(n")),
        ("hard_swish", SWISH, ("zero, six", "zero, five")),
        ("tanh_gelu", GELU, ("Mul(a, cubic", "Mul(a, step")),
        (
            "rms_norm",
            "s = Mul(x, x) m = ReduceMean(s, last) e = Add(m, step)"
            " inner = Sqrt(e) y = Div(x, inner)",
            ("s, last", "s, first"),
        ),
        ("attention", MASKED, ("Where(hidden, far, s", "Where(hidden, zero, s")),
        (
            "matmul + add",
            "inner = MatMul(x, square) y = Add(inner, x)",
            ("Add(inner, x", "Sub(x, inner"),
        ),
        (
            "matmul + scale",
            "inner = MatMul(x, square) y = Mul(inner, row)",
            ("inner, row", "inner, square"),
        ),
        (
            "requantize",
            ROUND_TRIP,
            (
                "QuantizeLinear(inner, half, middle",
                "QuantizeLinear <axis = 0> (inner, scales, middles",
            ),
        ),
    ],
)
def test_a_fusion_needs_its_exact_pattern_to_itself(tmp_path, step, body, change):
    weights = NUMBERS | {
        "last": np.array([1]),
        "first": np.array([0]),
        "square": floats(8, 8),
        "row": floats(8),
        "middle": np.uint8(128),
        "codes": (floats(8, 8) * 20).astype("i1"),
        "scales": np.linspace(0.2, 1, 8, dtype="f"),
        "middles": np.full(8, 128, "u1"),
    }
    for text, more, is_fused in [
        (body, "", True),
        (body.replace(*change), "", False),
        (body, ", float[?, ?] inner", False),
    ]:
        model = parse(f"g (float[8, 8] x) => (float[8, 8] y {more}) {{ {text} }}", **weights)
        path, feeds = save(tmp_path, model), {"x": 2 * floats(8, 8, seed=5)}
        assert any(step in found for found in steps_of(path)) == is_fused, text + more
        assert_close(
            corten.InferenceSession(path).run(None, feeds),
            ReferenceEvaluator(model).run(None, feeds),
            1e-5,
        )


@pytest.mark.parametrize(
    "second",
    ["Conv <group = 16, strides = [2, 2]> (inner, d)", "MaxPool <kernel_shape = [3, 3]> (inner)"],
)
def test_bands_need_the_image_between_their_steps_to_themselves(tmp_path, second):
    weights = {"w": floats(16, 3, 3, 3), "d": floats(16, 1, 3, 3)}
    for more in ["", ", float[?, ?, ?, ?] inner"]:
        body = f"c = Conv(x, w) inner = Relu(c) y = {second}"
        model = parse(
            f"g (float[2, 3, 90, 71] x) => (float[?, ?, ?, ?] y {more}) {{ {body} }}", **weights
        )
        path, feeds = save(tmp_path, model), {"x": floats(2, 3, 90, 71)}
        assert any("relu, " in step for step in steps_of(path)) == (not more)
        assert_close(
            corten.InferenceSession(path).run(None, feeds), peer(path).run(None, feeds), 1e-5
        )


def test_arctangent_over_the_whole_range():
    sizes = np.r_[0, np.logspace(-44, 38, 4000), np.linspace(0, 4, 4000), np.inf].astype("f")
    x = np.r_[sizes, -sizes, np.float32(np.nan)]
    y, _ = run("y = Atan(x)", x)
    np.testing.assert_array_max_ulp(y[:-1], np.arctan(x[:-1], dtype=float).astype("f"), 3)
    np.testing.assert_array_equal(np.signbit(y[:-1]), np.signbit(x[:-1]))
    assert np.isnan(y[-1])


@pytest.mark.parametrize(("stride", "dilation"), [(1, 2), (2, 1)])
def test_a_transposed_convolution_spreads_an_infinity_only_over_its_taps(stride, dilation):
    x, w = floats(1, 4, 9), np.abs(floats(4, 16, 3, seed=1))
    x[0, 0, 4] = np.inf
    y, _ = run(f"y = ConvTranspose<strides = [{stride}], dilations = [{dilation}]>(x, w)", x, w=w)
    reached = [4 * stride + tap * dilation for tap in range(3)]
    assert np.flatnonzero(~np.isfinite(y[0, 0])).tolist() == reached
