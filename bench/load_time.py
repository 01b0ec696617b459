"""Shows how the time to load a model grows with its nodes."""

import time

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import corten


def chain(nodes: int) -> bytes:
    """Return blocks of five nodes, each with weights of its own and a residual."""
    steps, weights = [], []
    for block in range(nodes // 5):
        x, y, w = f"x{block}", f"x{block + 1}", f"w{block}"
        weights.append(numpy_helper.from_array(np.full((8, 8), block, "f"), w))
        steps += [
            helper.make_node("MatMul", [x, w], [f"{x}a"]),
            helper.make_node("Softmax", [f"{x}a"], [f"{x}b"]),
            helper.make_node("Shape", [x], [f"{x}c"]),
            helper.make_node("Reshape", [f"{x}b", f"{x}c"], [f"{x}d"]),
            helper.make_node("Add", [f"{x}d", x], [y]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, ["n", 8]) for n in (0, nodes // 5)
    )
    return bytes(
        helper.make_model(
            helper.make_graph(steps, "chain", [first], [last], weights)
        ).SerializeToString()
    )


def main() -> None:
    """Print the best of three loads of each size."""
    print("| Nodes | Load | Per node |\n|--:|--:|--:|")
    for nodes in (1000, 10_000, 100_000):
        model, best = chain(nodes), float("inf")
        for _ in range(3):
            start = time.perf_counter()
            corten.InferenceSession(model)
            best = min(best, time.perf_counter() - start)
        print(f"| {nodes:,} | {best * 1e3:,.1f} ms | {best * 1e6 / nodes:.1f} µs |")


if __name__ == "__main__":
    main()
