"""Single operators beside ONNX Runtime, over small, large and awkward shapes, slowest first."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import engines
import models

Shape = tuple[int, ...]
# The operator, its inputs and its attributes. A tuple is the shape of a float input.
Node = tuple[str, list[Any], dict[str, Any]]
RANDOM = np.random.default_rng(0)


def weights(*shape: int) -> Any:
    """Return a constant."""
    return RANDOM.standard_normal(shape, np.float32)


def image_nodes(c: int, side: int) -> Iterator[Node]:
    """Yield the nodes over an image of `c` channels."""
    x, same = (1, c, side, side), {"pads": [1] * 4}
    yield "Conv", [x, weights(c, c, 1, 1)], {}
    yield "Conv", [x, weights(2 * c, c, 3, 3)], same
    yield "Conv", [x, weights(c, c, 3, 3)], {"dilations": [2, 2]}
    yield "Conv", [x, weights(c, 1, 3, 3)], same | {"group": c}
    yield "Conv", [x, weights(2 * c, 1, 3, 3)], same | {"group": c}
    if c % 2 == 0:
        yield "Conv", [x, weights(c, c // 2, 3, 3)], same | {"group": 2}
    yield "Conv", [(1, c, side * side), weights(c, c, 5)], {}
    yield "Conv", [(1, c, 5, side, side), weights(c, c, 3, 3, 3)], {}
    yield "ConvTranspose", [x, weights(c, c, 4, 4)], same | {"strides": [2, 2]}
    yield "MaxPool", [x], same | {"kernel_shape": [3, 3], "strides": [2, 2]}
    yield "AveragePool", [x], same | {"kernel_shape": [3, 3]}
    yield "GlobalAveragePool", [x], {}
    yield "InstanceNormalization", [x, weights(c), weights(c)], {}
    yield "PRelu", [x, weights(c, 1, 1)], {}
    for mode in ("nearest", "linear", "cubic"):
        yield "Resize", [x, None, np.array([1, 1, 2, 2], "f")], {"mode": mode}
    for mode in ("constant", "reflect"):
        yield "Pad", [x, np.array([0, 0, 1, 1] * 2)], {"mode": mode}
    yield "Transpose", [x], {"perm": [0, 2, 3, 1]}
    yield "Softmax", [x], {"axis": 1}
    yield "DepthToSpace", [(1, 4 * c, side, side)], {"blocksize": 2}


def matrix_nodes(rows: int, cols: int) -> Iterator[Node]:
    """Yield the nodes over a matrix."""
    x = (rows, cols)
    for name in (
        "Relu",
        "Sigmoid",
        "Tanh",
        "Erf",
        "Exp",
        "Sin",
        "Softplus",
        "Softmax",
        "LogSoftmax",
        "Transpose",
    ):
        yield name, [x], {}
    for other in (x, (cols,), (rows, 1)):
        yield "Add", [x, other], {}
    for axis in (0, 1):
        for name in ("ReduceSum", "ReduceMax", "ReduceL2"):
            yield name, [x, np.array([axis])], {}
        yield "ArgMax", [x], {"axis": axis}
        yield "CumSum", [x, np.array(axis)], {}
        yield "Concat", [x, x], {"axis": axis}
        yield "Gather", [x, RANDOM.integers(0, x[axis], 50)], {"axis": axis}
    yield "TopK", [x, np.array([3])], {}
    yield "LayerNormalization", [x, weights(cols)], {}
    yield "MatMul", [x, weights(cols, 101)], {}
    yield "MatMul", [(7, rows, 26), (7, 26, cols)], {}
    for name, gates in (("LSTM", 4), ("GRU", 3)):
        yield (
            name,
            [
                (13, min(rows, 9), cols),
                weights(1, gates * 58, cols) / 9,
                weights(1, gates * 58, 58) / 9,
            ],
            {"hidden_size": 58},
        )


def save(node: Node) -> tuple[Path, dict[str, Any]]:
    """Write the node's model, and return its path and its feeds."""
    name, inputs, attributes = node
    named = {f"x{index}": value for index, value in enumerate(inputs)}
    feeds = {key: weights(*value) for key, value in named.items() if isinstance(value, tuple)}
    outputs = ["y", "z"][: 1 + (name == "TopK")]
    graph = helper.make_graph(
        [
            helper.make_node(
                name, ["" if v is None else k for k, v in named.items()], outputs, **attributes
            )
        ],
        name,
        [helper.make_tensor_value_info(key, 1, value.shape) for key, value in feeds.items()],
        [onnx.ValueInfoProto(name=output) for output in outputs],
        [numpy_helper.from_array(v, k) for k, v in named.items() if isinstance(v, np.ndarray)],
    )
    models.FOLDER.mkdir(parents=True, exist_ok=True)
    path = models.FOLDER / "operator.onnx"
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10), path
    )
    return path, feeds


def speed_up(node: Node) -> tuple[float, float]:
    """Return the speed-up on one thread, and Corten's milliseconds."""
    path, feeds = save(node)
    runs = {"ours": engines.open_corten(path, 1), "theirs": engines.open_onnxruntime(path, 1)}
    assert engines.relative_error(*(run(feeds) for run in runs.values())) < 1e-4, node
    ours, theirs = engines.time_in_turn(runs, feeds, 0.1, turn=0.01, pause=0).values()
    return theirs / ours, ours


def describe(node: Node) -> str:
    """Return the node in one line."""
    name, inputs, attributes = node
    shapes = [
        x if isinstance(x, tuple) else x.tolist() if x.size < 3 and x.dtype == int else [*x.shape]
        for x in inputs
        if x is not None
    ]
    return f"{name} {shapes} {attributes or ''}"


def report(nodes: list[Node]) -> None:
    """Time the nodes and print them, slowest first."""
    rows = sorted((*speed_up(node), describe(node)) for node in nodes)
    for ratio, time, text in rows:
        print(f"{ratio:6.2f}x {1000 * time:8.1f} us  {text}")
    print(
        f"{sum(row[0] < 1 for row in rows)} of {len(rows)} are slower."
        f" Geometric mean: {np.exp(np.log([row[0] for row in rows]).mean()):.2f}"
    )


def main(pattern: str = "") -> None:
    """Time the operators whose names match."""
    nodes = [
        node for shape in [(3, 211), (24, 53), (58, 17), (128, 28)] for node in image_nodes(*shape)
    ]
    nodes += [
        node
        for shape in [(7, 26), (4099, 3), (127, 769), (1, 30011)]
        for node in matrix_nodes(*shape)
    ]
    # A few rows against a large matrix that is an input too.
    nodes += [("MatMul", [(rows, 2048), (2048, 2048)], {}) for rows in (1, 5, 13, 48)]
    report([node for node in nodes if re.search(pattern, node[0])])


if __name__ == "__main__":
    main(*sys.argv[1:])
