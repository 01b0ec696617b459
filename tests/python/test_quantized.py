"""Quantized files against ONNX Runtime, and lower precision on request against float32."""

import os

import numpy as np
import pytest
from onnxruntime import quantization

import corten
import models
import quantized
from support import (
    assert_close,
    attempt,
    command,
    download,
    floats,
    parse,
    peer,
    refusal,
    save,
    steps_of,
)

NETWORK = """
    g (float[n, 3, 20, 20] x) => (float[n, 10] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, stem, bias)
        b = Relu(a)
        c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
        d = Conv <pads = [1, 1, 1, 1], group = 24> (c, depthwise, bias)
        e = Clip(d, zero, six)
        f = Conv (e, pointwise, bias)
        h = Add(f, c)
        i = Sigmoid(h)
        j = Mul(h, i)
        k = Concat <axis = 1> (j, c)
        l = GlobalAveragePool(k)
        m = Flatten(l)
        y = Gemm <transB = 1> (m, head, offsets)
    }"""
SHAPES = {
    "stem": (24, 3, 3, 3),
    "bias": (24,),
    "depthwise": (24, 1, 3, 3),
    "pointwise": (24, 24, 1, 1),
    "head": (10, 48),
    "offsets": (10,),
}


def network(folder):
    weights = {name: 0.3 * floats(*shape, seed=len(name)) for name, shape in SHAPES.items()}
    return save(folder, parse(NETWORK, zero=np.float32(0), six=np.float32(6), **weights), "f.onnx")


class Calibration:
    def __init__(self):
        self.feeds = ({"x": floats(2, 3, 20, 20, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.feeds, None)


def steps_apart(got, expected):
    """The largest difference, in 255ths of the expected range."""
    return np.abs(got - expected).max() / np.ptp(expected) * 255


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize(
    ("activations", "per_channel"), [("QUInt8", True), ("QUInt8", False), ("QInt8", True)]
)
def test_static_files(open_model, tmp_path, form, activations, per_channel):
    path = tmp_path / "q.onnx"
    # Weights of 7 bits, because the peer's own sums saturate on AVX2.
    quantization.quantize_static(
        network(tmp_path),
        path,
        Calibration(),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        reduce_range=True,
        activation_type=quantization.QuantType[activations],
    )
    feeds = {"x": floats(3, 3, 20, 20, seed=9)}
    (got,) = open_model(path, feeds).run(None, feeds)
    assert steps_apart(got, peer(path, optimize=False).run(None, feeds)[0]) < 1.5
    products = [step for step in steps_of(path) if "conv" in step or "matmul" in step]
    assert len(products) == 4
    assert all(step.startswith("int8") and "requantize" in step for step in products)


@pytest.mark.parametrize("weights", ["QUInt8", "QInt8"])
def test_dynamic_files(open_model, tmp_path, weights):
    path = tmp_path / "q.onnx"
    quantization.quantize_dynamic(
        network(tmp_path), path, reduce_range=True, weight_type=quantization.QuantType[weights]
    )
    feeds = {"x": floats(2, 3, 20, 20)}
    (got,) = open_model(path, feeds).run(None, feeds)
    assert steps_apart(got, peer(path).run(None, feeds)[0]) < 1


def test_the_quantized_minilm():
    path, feeds = download(quantized.minilm), models.token_feeds(2, 40)
    (exact,) = peer(models.minilm()).run(None, feeds)
    ours, theirs = (s.run(None, feeds)[0] for s in (corten.InferenceSession(path), peer(path)))
    assert np.linalg.norm(ours - exact) < 1.1 * np.linalg.norm(theirs - exact)
    assert sum(step.startswith("int8 matmul") for step in steps_of(path)) == 36
    assert (
        int(command("inspect", path).split("weights")[-1].split()[2]) < 1.05 * path.stat().st_size
    )


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(
    ("bits", "block", "depth", "has_zeros"),
    [
        (4, 32, 96, True),
        (4, 16, 40, False),
        (8, 64, 200, True),
        (4, 128, 256, False),
        (8, 32, 32, False),
    ],
)
def test_weights_in_blocks(open_model, tmp_path, bits, block, depth, has_zeros, level, rows):
    random, cols, count = np.random.default_rng(0), 75, -(-depth // block)
    codes = random.integers(0, 2**bits, (cols, count, block), "u1")
    zeros = (
        random.integers(0, 2**bits, (cols, count), "u1")
        if has_zeros
        else np.full((cols, count), 2 ** (bits - 1), "u1")
    )
    scales = floats(cols, count)

    def packed(values):
        even = np.concatenate([values, values[..., : values.shape[-1] % 2]], -1)
        return values if bits == 8 else even[..., ::2] | even[..., 1::2] << 4

    model = parse(
        f"""g (float[m, {depth}] x) => (float[m, {cols}] y) {{ y = com.microsoft.MatMulNBits
            <K = {depth}, N = {cols}, bits = {bits}, block_size = {block}, accuracy_level = {level}>
            (x, codes, scales {", zeros" * has_zeros}) }}""",
        codes=packed(codes),
        scales=scales,
        zeros=packed(zeros),
    )
    path, feeds = save(tmp_path, model), {"x": floats(rows, depth)}
    weights = (codes - zeros[..., None].astype("f")) * scales[..., None]
    expected = feeds["x"] @ weights.reshape(cols, -1)[:, :depth].T
    assert_close(peer(path).run(None, feeds), [expected], 2e-2)
    assert_close(open_model(path, feeds).run(None, feeds), [expected], 2e-2 if level else 1e-5)
    assert corten.check(path, feeds, tolerance=1e-5)["passes"]


@pytest.mark.parametrize(
    "node",
    [
        "QLinearAdd(a, s, z, b, t, z, t, z)",
        "QLinearMul(a, s, z, b, t, z, t, z)",
        "QLinearLeakyRelu <alpha = 0.2> (a, s, z, t, z)",
        "QLinearSigmoid(a, s, z, fine, z)",
        "QLinearSoftmax <opset = 13, axis = -1> (a, s, z, fine, z)",
        "QLinearAveragePool <kernel_shape = [3, 3]> (a, s, z, t, z)",
        "QLinearGlobalAveragePool <channels_last = 1> (a, s, z, fine, z)",
        "QLinearConcat <axis = 1> (t, z, a, s, z, b, t, z)",
    ],
)
def test_quantized_layers(node):
    numbers = {
        "s": np.float32(0.037),
        "t": np.float32(0.061),
        "fine": np.float32(1 / 256),
        "z": np.uint8(100),
    }
    model = parse(
        f"g (uint8[2, 8, 5, 6] a, uint8[2, 8, 5, 6] b) => (uint8[?, ?, ?, ?] y)"
        f" {{ y = com.microsoft.{node} }}",
        **numbers,
    ).SerializeToString()
    feeds = dict(
        zip("ab", np.random.default_rng(0).integers(0, 256, (2, 2, 8, 5, 6), "u1"), strict=True)
    )
    ours, theirs = (
        s.run(None, feeds)[0].astype(int) for s in (corten.InferenceSession(model), peer(model))
    )
    assert np.abs(ours - theirs).max() <= 1
    assert (ours != theirs).mean() < 0.02


def test_nearest_resizing_moves_bytes(tmp_path):
    model = parse(
        """g (uint8[1, 8, 5, 6] x) => (uint8[1, 8, 10, 18] y) {
            a = DequantizeLinear(x, scale, zero)
            b = Resize(a, "", scales)
            y = QuantizeLinear(b, scale, zero)
        }""",
        scale=np.float32(0.037),
        zero=np.uint8(100),
        scales=np.float32([1, 1, 2, 3]),
    )
    path, x = save(tmp_path, model), np.arange(240, dtype="u1").reshape(1, 8, 5, 6)
    (y,) = corten.InferenceSession(path).run(None, {"x": x})
    np.testing.assert_array_equal(y, x.repeat(2, 2).repeat(3, 3))
    assert steps_of(path)[:2] == ["gather", "gather"]


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_lower_precision_is_near_and_does_not_depend_on_the_batch(tmp_path, precision):
    path, feeds = download(models.minilm), models.token_feeds(3, 20)
    session = corten.InferenceSession(path, precision=precision)
    (got,), (exact,) = session.run(None, feeds), peer(path).run(None, feeds)
    assert np.linalg.norm(got - exact) < {"bf16": 0.01, "int8": 0.12}[precision] * np.linalg.norm(
        exact
    )
    np.testing.assert_array_equal(
        session.run(None, {n: a[1:2] for n, a in feeds.items()})[0], got[1:2]
    )
    corten.compile(path, tmp_path / "m.corten", precision=precision)
    np.testing.assert_array_equal(
        corten.InferenceSession(tmp_path / "m.corten").run(None, feeds)[0], got
    )


def test_bfloat16_is_kept_out_where_it_gains_nothing():
    text = command(
        "inspect",
        models.mlp(),
        "--precision=bf16",
        env=os.environ | {"CORTEN_CPU_CAPABILITY": "default"},
    )
    assert "gains nothing from bf16" in text
    assert "bf16 matmul" not in text
    with pytest.raises(corten.InvalidArgument, match="expected f32, bf16, int8"):
        corten.InferenceSession(models.mlp(), precision="fp16")


@pytest.fixture
def touchy(tmp_path):
    """Three layers. The input of the one named "a" has an outlier, which ruins it in int8."""
    first = floats(512, 512, seed=1) / 23
    first[0] = 0
    model = parse(
        "g (float[n, 512] x) => (float[n, 512] y)"
        " { a = MatMul(x, u) b = MatMul(a, v) y = MatMul(b, w) }",
        u=first,
        v=floats(512, 512, seed=2) / 23,
        w=floats(512, 512, seed=3) / 23,
    )
    (tmp_path / "samples").mkdir()
    (tmp_path / "samples" / ".DS_Store").write_text("not a sample")
    for seed in range(8):
        np.save(tmp_path / "samples" / f"{seed}.npy", touchy_input(seed))
    return save(tmp_path, model)


def touchy_input(seed):
    x = floats(96, 512, seed=seed)
    x[:, 0] = 3000
    return x


def test_precisions_are_chosen_by_layer(touchy, tmp_path):
    shares, samples = [], [{"x": touchy_input(seed)} for seed in range(8)]
    report = corten.compile(
        touchy,
        tmp_path / "m.corten",
        samples=samples,
        max_error=0.03,
        threads=1,
        progress=shares.append,
    )
    assert report["layers"].get("MatMul 'a'") != "int8"
    assert (report["chosen_on"], report["held_out"]) == (6, 2)
    assert shares == sorted(shares)
    assert shares[-1] == 1
    steps = steps_of(tmp_path / "m.corten")
    assert sorted(s[:4] for s in steps if s[:5] in ("int8 ", "bf16 ")) == sorted(
        report["layers"].values()
    )

    def error(sample):
        got, exact = (
            corten.InferenceSession(tmp_path / "m.corten").run(None, sample)[0],
            peer(touchy).run(None, sample)[0],
        )
        return np.linalg.norm(got - exact) / np.linalg.norm(exact)

    assert report["held_out_error"] == pytest.approx(max(map(error, samples[1::4])), abs=1e-5)
    assert error({"x": touchy_input(99)}) < 0.03


def test_an_error_that_nothing_meets_keeps_float32(touchy, tmp_path):
    arguments = ("compile", touchy, "-o", tmp_path / "m.corten", "--samples", tmp_path / "samples")
    assert "kept in f32" in command(*arguments, "--max-error=1e-5")
    assert steps_of(tmp_path / "m.corten") == ["matmul"] * 3
    assert attempt(*arguments).returncode == 2
    (tmp_path / "samples" / "notes.txt").write_text("hello")
    assert "notes.txt" in refusal(*arguments, "--max-error=0.1")
