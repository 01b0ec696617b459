"""Options, shapes and vendor operators that the node tests leave out, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import helper, numpy_helper, parser

import corten
from support import assert_close, floats, parse, peer


def check(op, inputs, outputs=1, opset=20, **attributes):
    """The first input is fed, with every size symbolic; the others are constants, or None."""
    domain, _, name = op.rpartition(".")
    names = ["" if value is None else f"i{index}" for index, value in enumerate(inputs)]
    wanted = outputs if isinstance(outputs, list) else [f"o{index}" for index in range(outputs)]
    x = inputs[0]
    graph = helper.make_graph(
        [helper.make_node(name, names, wanted, domain=domain, **attributes)],
        "one",
        [
            helper.make_tensor_value_info(
                "i0", helper.np_dtype_to_tensor_dtype(x.dtype), [f"n{a}" for a in range(x.ndim)]
            )
        ],
        [helper.make_empty_tensor_value_info(output) for output in wanted if output],
        [
            numpy_helper.from_array(np.asarray(v), n)
            for n, v in zip(names[1:], inputs[1:], strict=True)
            if n
        ],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    assert_close(
        corten.InferenceSession(model).run(None, {"i0": x}),
        peer(model, False).run(None, {"i0": x}),
        1e-5,
    )


def weights(*shape):
    return floats(*shape, seed=sum(shape)) / 2


@pytest.mark.parametrize("seed", range(80))
def test_transposed_convolution(seed):
    random = np.random.default_rng(seed)
    axes, groups = random.integers(1, 4, 2).tolist()
    taps, strides, dilations = (random.integers(1, top, axes).tolist() for top in (6, 5, 4))
    outputs = 2
    if seed % 2:
        groups, outputs, dilations[0] = 1, 17, 1
    if seed % 5 == 0:  # too many phases to run apart
        strides[-1] = 70
    channels = 3 * groups
    if seed % 4 == 2:  # many channels to few, which go tap by tap
        groups, channels = 1, 130
    x = floats(2, channels, *[9] * axes)
    x.flat[random.integers(0, x.size, 2)] = np.nan, np.inf  # each reaches only its own window
    spans = np.multiply(np.subtract(taps, 1), dilations) + 1
    check(
        "ConvTranspose",
        [
            x,
            weights(channels, outputs, *taps),
            weights(outputs * groups),
        ],
        group=groups,
        strides=strides,
        dilations=dilations,
        pads=random.integers(0, [*spans + 1, *np.minimum(spans, 4) + 1]).tolist(),
        output_padding=random.integers(0, strides).tolist(),
    )


def test_transposed_convolution_to_a_stated_shape():
    check(
        "ConvTranspose",
        [floats(2, 2, 1, 6, 2), weights(2, 12, 2, 6, 5), weights(12)],
        strides=[2, 3, 3],
        dilations=[2, 1, 1],
        output_padding=[1, 1, 0],
        output_shape=[4, 18, 6],
    )


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv(v, filters)",
        "p = Conv(v, filters) q = Concat<axis = 1>(p, v) y = Neg(q)",
        "y = MaxPool<kernel_shape = [2, 2, 2]>(v)",
        "t = Transpose<perm = [0, 2, 3, 4, 1]>(v) y = MatMul(t, matrix)",
        "y = Softmax(v)",
        "y = ReduceSum(v, one)",
        "y = Gather<axis = 1>(v, ones)",
        "y = Resize(v, , scales)",
    ],
)
def test_sizes_of_too_many_terms_to_multiply_out(body):
    model = parse(
        f"""g (float[n, 8, c, d, e] x) => (float[?, ?, ?, ?, ?] y) {{
            halved = MaxPool<kernel_shape = [1, 1, 1], strides = [2, 2, 2]>(x)
            sizes = Shape<start = 2>(halved)  before = Concat<axis = 0>(none, sizes)
            pads = Concat<axis = 0>(before, none, ones)
            v = Pad(x, pads)  {body} }}""",
        none=np.array([0, 0]),
        one=np.array([1]),
        ones=np.array([1, 1, 1]),
        scales=np.float32([1, 1, 2, 1, 2]),
        filters=weights(16, 8, 1, 1, 1),
        matrix=weights(8, 5),
    ).SerializeToString()
    feeds = {"x": floats(2, 8, 3, 4, 5)}
    assert_close(corten.InferenceSession(model).run(None, feeds), peer(model).run(None, feeds))


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("seed", range(8))
def test_padding_from_the_image_itself(mode, seed):
    """Against NumPy, since ONNX Runtime refuses more padding than there is image."""
    random = np.random.default_rng(seed)
    x = floats(*random.integers(1, 6, 4).tolist())
    before, after = random.integers(0, 8, (2, 4)) * random.integers(0, 2, (2, 4))
    order = random.permutation(4).tolist()
    shape = "a, b, c, d" if seed % 2 else ", ".join(map(str, x.shape))
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
        g (float[{shape}] x) => (float[?, ?, ?, ?] y)
        <int64[8] pads = {{{", ".join(map(str, [*before, *after]))}}}>
        {{ turned = Transpose<perm = {order}>(x) y = Pad<mode = "{mode}">(turned, pads) }}""")
    (got,) = corten.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    np.testing.assert_array_equal(got, np.pad(x.transpose(order), np.c_[before, after], mode))


def test_concatenations_within_each_other():
    model = parser.parse_model("""<ir_version: 10, opset_import: ["": 20]>
        g (float[n, 3] a, float[n, 2] b) => (float[?, ?] y, float[?, ?] again, float[?, ?] part)
        <int64[1] one = {1}, int64[1] four = {4}> {
            left = Concat<axis = 1>(a, b)
            right = Concat<axis = 1>(b, a)
            both = Concat<axis = 0>(left, right)
            negated = Neg(b)
            side = Concat<axis = 0>(negated, b)
            y = Concat<axis = 1>(side, both)
            again = Identity(y)
            part = Slice(both, one, four, one)
        }""").SerializeToString()
    feeds = {"a": floats(4, 3), "b": floats(4, 2, seed=1)}
    assert_close(corten.InferenceSession(model).run(None, feeds), peer(model).run(None, feeds), 0)


RULES = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]


@pytest.mark.parametrize(
    ("mode", "rule"), list(itertools.product(["nearest", "linear", "cubic"], RULES))
)
def test_resize(mode, rule):
    x = floats(2, 3, 8, 10)
    for scales, sizes in [
        (np.float32([1, 1, 2, 1.5]), None),
        (None, [2, 3, 5, 23]),
        (None, [2, 3, 1, 10]),
    ]:
        check(
            "Resize",
            [x, None, scales, sizes],
            mode=mode,
            coordinate_transformation_mode=rule,
            nearest_mode="floor",
        )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_early_resize(mode):
    check("Resize", [floats(1, 2, 6, 10), np.float32([1, 1, 2, 0.7])], opset=10, mode=mode)
    check("Upsample", [floats(1, 2, 6, 5)], opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 3.0])


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, np.int32([5, 2, 1])])
@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("RNN", 1, {"clip": 0.7}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {}),
        ("LSTM", 4, {"input_forget": 1, "clip": 2.0}),
    ],
)
def test_recurrent_layers(op, gates, attributes, lengths, direction):
    ways, hidden = 1 + (direction == "bidirectional"), 7
    inputs = [
        floats(5, 3, 4),
        weights(ways, gates * hidden, 4),
        weights(ways, gates * hidden, hidden),
    ]
    inputs += [weights(ways, 2 * gates * hidden), lengths, weights(ways, 3, hidden)]
    if op == "LSTM":
        inputs += [floats(ways, 3, hidden), weights(ways, 3 * hidden)]
    check(op, inputs, 2 + (op == "LSTM"), hidden_size=hidden, direction=direction, **attributes)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bqhd,bkhd->bhqk", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("...ij,...jk", [(2, 3, 4), (2, 4, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iij,k->kj", [(3, 3, 2), (4,)]),
    ],
)
def test_einsum(equation, shapes):
    check("Einsum", [weights(*shape) for shape in shapes], equation=equation)


def test_repeated_indices_and_equal_values():
    for reduction in ("none", "add", "mul", "min", "max"):
        check("ScatterND", [floats(4, 3), [[1], [-3], [2]], weights(3, 3)], reduction=reduction)
    for count, largest in itertools.product([3, 90], [0, 1]):
        check("TopK", [floats(100, 2).round(), [count]], 2, axis=0, largest=largest)


def test_non_max_suppression():
    scores = np.abs(weights(2, 3, 60))
    check(
        "NonMaxSuppression", [floats(2, 60, 4), scores, [20], np.float32([0.2]), np.float32([0.3])]
    )


X = floats(2, 5, 12)
MASK = np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
TABLES = [[[0, 1, 2, 3, 4], [2, 3, 4, 5, 6]], weights(9, 2), floats(9, 2)]
EMBEDDINGS = [weights(3, 12), weights(8, 12), weights(2, 12), weights(12), floats(12)]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, weights(12)], {}),
        ("FastGelu", [X, weights(12)], {}),
        ("QuickGelu", [X], {"alpha": 1.3}),
        ("FusedMatMul", [X, weights(7, 12)], {"transB": 1, "alpha": 0.5}),
        ("FusedMatMul", [X, weights(5, 2, 3)], {"transA": 1, "transBatchA": 1}),
        (
            "FusedConv",
            [X, weights(4, 5, 3), weights(4)],
            {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
        ),
        ("FusedConv", [X, weights(4, 5, 3), None, weights(2, 4, 10)], {"activation": "Relu"}),
        (
            "SkipLayerNormalization",
            [X, weights(2, 5, 12), weights(12), floats(12), floats(12, seed=3)],
            {"outputs": ["y", "", "", "sum"]},
        ),
        ("SkipSimplifiedLayerNormalization", [X, weights(2, 5, 12), weights(12)], {"epsilon": 0.1}),
        ("EmbedLayerNormalization", [MASK * 2, MASK, *EMBEDDINGS, MASK], {"outputs": 3}),
        ("Attention", [X, weights(12, 36), weights(36), MASK], {"num_heads": 3}),
        (
            "Attention",
            [X, weights(12, 21), weights(21), np.int32([5, 2])],
            {"num_heads": 3, "qkv_hidden_sizes": [6, 6, 9]},
        ),
        (
            "Attention",
            [X, weights(12, 36), weights(36), None, weights(2, 2, 3, 2, 4)],
            {"num_heads": 3, "unidirectional": 1, "outputs": 2},
        ),
        (
            "MultiHeadAttention",
            [X, weights(2, 5, 12), floats(2, 5, 6), weights(30), MASK, weights(1, 3, 5, 5)],
            {"num_heads": 3},
        ),
        ("RotaryEmbedding", [X, *TABLES], {}),
        (
            "RotaryEmbedding",
            [X, [2], *TABLES[1:]],
            {"interleaved": 1, "num_heads": 2, "rotary_embedding_dim": 4},
        ),
    ],
)
def test_microsoft_operators(op, inputs, attributes):
    check(f"com.microsoft.{op}", inputs, **attributes)


FUNCTIONS = """
<ir_version: 10, opset_import: ["" : 20, "own" : 1]>
g (float[n] x) => (float[n] y) {
    limit = Constant <value_float = 0.5> ()
    t = own.Twice <slope = 0.5> (x, limit)
    y = own.Leak(t)
}
<domain: "own", opset_import: ["" : 20, "own" : 1]>
Twice <slope> (a, top) => (c) {
    b = own.Leak <slope: float = @slope> (a, top)
    c = own.Leak <slope: float = @slope> (b, top)
}
<domain: "own", opset_import: ["" : 20]>
Leak <slope: float = 0.25> (a, top) => (c) {
    b = LeakyRelu <alpha: float = @slope> (a)
    c = Clip(b, "", top)
}
"""


def test_model_local_functions():
    session = corten.InferenceSession(parser.parse_model(FUNCTIONS).SerializeToString())
    assert session.run(None, {"x": [-16, 0.25, 3]})[0].tolist() == [-1, 0.25, 0.5]
    endless = parser.parse_model(FUNCTIONS.replace("b = own.Leak", "b = own.Twice"))
    with pytest.raises(corten.Unsupported, match="nested more than 32"):
        corten.InferenceSession(endless.SerializeToString())


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    ("length", "k"), [(1, 1), (5, 5), (40, 3), (700, 24), (90, 60), (999, 49), (9001, 200)]
)
def test_top_k_ranks_ties_by_index_and_nan_highest(length, k, largest):
    """Against a stable sort, since ONNX Runtime has no order for NaN."""
    random = np.random.default_rng(length)
    x = np.round(4 * floats(2, length, 3))
    odd = np.float32([np.nan, -np.nan, np.inf, -np.inf, -0.0, 1e-42])
    x[0] = np.where(random.random((length, 3)) < 0.2, random.choice(odd, (length, 3)), x[0])
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
        g (float[a, b, c] x) => (float[?, ?, ?] y, int64[?, ?, ?] at) <int64[1] k = {{{k}}}>
        {{ y, at = TopK<axis = 1, largest = {largest}>(x, k) }}""")
    values, indices = corten.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    ranks = np.nan_to_num(x.astype(float), nan=1e300, posinf=1e299, neginf=-1e299)
    expected = np.argsort(-ranks if largest else ranks, 1, kind="stable")[:, :k]
    np.testing.assert_array_equal(indices, expected)
    np.testing.assert_array_equal(values, np.take_along_axis(x, expected, 1))


@pytest.mark.parametrize("seed", range(12))
def test_maximum_over_a_large_window(seed):
    random = np.random.default_rng(seed)
    axes = 2 + seed % 2
    strides = random.integers(1, 3, axes)
    check(
        "MaxPool",
        [floats(2, [3, 20, 8][seed % 3], *random.integers(10, 20, axes).tolist())],
        kernel_shape=(4 * strides + random.integers(0, 3, axes)).tolist(),
        strides=strides.tolist(),
        pads=random.integers(0, 4, 2 * axes).tolist(),
        ceil_mode=seed // 6,
    )


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("sizes", ["a, b, c", "5, 70, 300"])
def test_gather_elements_along_each_axis(axis, sizes):
    x, shape = floats(5, 70, 300), [5, 70, 300]
    shape[axis] = 9
    indices = np.random.default_rng(axis).integers(-x.shape[axis], x.shape[axis], shape)
    own = sizes.split(", ")
    own[axis] = "9"
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20]>
        g (float[{sizes}] x, int64[{", ".join(own)}] at) => (float[?, ?, ?] y)
        {{ y = GatherElements<axis = {axis}>(x, at) }}""")
    session = corten.InferenceSession(model.SerializeToString())
    (got,) = session.run(None, {"x": x, "at": indices})
    np.testing.assert_array_equal(got, np.take_along_axis(x, indices, axis))
    indices[-1, -1, -1] = x.shape[axis]
    with pytest.raises(corten.Error, match=f"index {x.shape[axis]} is out of range"):
        session.run(None, {"x": x, "at": indices})


@pytest.mark.parametrize("spread", ["Expand(at, shape)", "Tile(at, repeats)"])
@pytest.mark.parametrize(("axis", "once"), [(0, (9, 1, 1)), (0, (9, 4, 1)), (1, (5, 9, 1))])
def test_indices_that_repeat_along_the_last_axes(axis, once, spread):
    shape = np.array([5, 4, 20])
    shape[axis] = 9
    model = parse(
        f"""g (float[5, 4, 20] x, int64{list(once)} at) => (float[?, ?, ?] y, float[?, ?, ?] z) {{
            all = {spread}
            y = GatherElements<axis = {axis}>(x, all)
            z = ScatterElements<axis = {axis}, reduction = "add">(x, all, y)
        }}""",
        shape=shape,
        repeats=shape // once,
    ).SerializeToString()
    feeds = {"x": floats(5, 4, 20), "at": np.random.default_rng(0).integers(-4, 4, once)}
    assert_close(corten.InferenceSession(model).run(None, feeds), peer(model).run(None, feeds), 0)


@pytest.mark.parametrize("length", [1, 2, 12, 61, 67, 400, 512, 2 * 3 * 5 * 7 * 11, 10007, 65536])
@pytest.mark.parametrize(("parts", "inverse"), [(1, 0), (2, 0), (2, 1)])
def test_fourier_transforms_of_any_length(length, parts, inverse):
    """Against NumPy, in float64."""
    x = floats(3, length, parts).astype(np.float64)
    model = parse(
        f"""g (double[a, n, {parts}] x) => (double[?, ?, ?] y) {{
            y = DFT<inverse = {inverse}>(x)
        }}"""
    )
    session = corten.InferenceSession(model.SerializeToString())
    bins = (np.fft.ifft if inverse else np.fft.fft)(x @ np.array([1, 1j])[:parts])
    (got,) = session.run(None, {"x": x})
    assert_close([got], [np.stack([bins.real, bins.imag], 2)], 1e-13)
    assert session.run(None, {"x": x[1:]})[0].tobytes() == got[1:].tobytes()


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("channels", [1, 19])
def test_grid_sample(mode, padding, channels):
    x = floats(2, channels, 6, 9)
    if padding == "zeros":  # what lies outside is 0, whatever the nearest pixel holds
        x[:, :, 0, 0] = np.nan
    grid = np.random.default_rng(0).uniform(-1.6, 1.6, (2, 11, 13, 2)).astype(np.float32)
    check("GridSample", [x, grid], mode=mode, padding_mode=padding)


@pytest.mark.parametrize("op", ["Elu", "Selu", "Celu"])
@pytest.mark.parametrize("alpha", [1.0, 0.3])
def test_exponential_units(op, alpha):
    """Against NumPy and element by element, since exp(x) - 1 loses the small ones."""
    x = np.float32([*np.sinh(np.linspace(-6, 3, 2000)), -1e-20, 0, -np.inf, np.inf, np.nan])
    model = parse(f"g (float[n] x) => (float[n] y) {{ y = {op}<alpha = {alpha}>(x) }}")
    (got,) = corten.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    negative = alpha * np.expm1(np.minimum(x, 0, dtype=float) / (alpha if op == "Celu" else 1))
    expected = np.where(x > 0, x, negative) * (1.0507010221481323 if op == "Selu" else 1)
    np.testing.assert_allclose(got, expected, rtol=5e-7)


def test_a_list_keeps_its_known_entries_beside_one_from_data():
    """As PyTorch writes a padding that it has computed."""
    model = parse(
        """g (float[2, 3, 9] x, int64[1] more) => (float[?, ?, ?] y) {
            flat = Concat<axis = 0>(two, more, zeros)
            pairs = Reshape(flat, by_axis)
            turned = Slice(pairs, last, first, zero, last)
            sides = Transpose(turned)
            pads = Reshape(sides, last)
            y = Pad<mode = "reflect">(x, pads)
        }""",
        two=np.int64([2]),
        zeros=np.int64([0, 0, 0, 1]),
        by_axis=np.int64([3, 2]),
        last=np.int64([-1]),
        first=np.int64([-9]),
        zero=np.int64([0]),
    )
    session = corten.InferenceSession(model.SerializeToString())
    assert session.get_outputs()[0].shape[:2] == [3, 3]
    x = floats(2, 3, 9)
    (got,) = session.run(None, {"x": x, "more": np.int64([4])})
    np.testing.assert_array_equal(got, np.pad(x, [(0, 1), (0, 0), (2, 4)], "reflect"))


def test_transposed_convolution_of_too_many_parts():
    model = parse(
        """g (float[1, 1, 2, 2] x, float[1, 1, 200, 200] w) => (float[?, ?, ?, ?] y) {
            y = ConvTranspose<strides = [211, 211], dilations = [2, 2]>(x, w)
        }"""
    )
    with pytest.raises(corten.Error, match="over 16384 parts"):
        corten.InferenceSession(model.SerializeToString())
