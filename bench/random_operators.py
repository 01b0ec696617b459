"""Single operators of seeded random shapes beside ONNX Runtime.

The arguments are the first seed and the one past the last. New seeds give shapes that nothing was
tuned to.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import operators
from operators import Node, Shape, weights

MOST_ELEMENTS = 2e6
MOST_PRODUCTS = 1e9


class Drawer:
    """Draws nodes. Sizes are even on a logarithmic scale, and half of them are multiples of 8."""

    def __init__(self, seed: int) -> None:
        """Start from a seed."""
        self.random = np.random.default_rng(seed)

    def pick(self, *choices: Any) -> Any:
        """Return one of the arguments."""
        return choices[self.random.integers(len(choices))]

    def size(self, low: int, high: int) -> int:
        """Return a size within the bounds."""
        size = round(math.exp(self.random.uniform(math.log(low), math.log(high))))
        return int(self.pick(size, size // 8 * 8 or size))

    def tensor(self) -> tuple[Shape, int]:
        """Return a shape and one of its axes."""
        rank = self.pick(2, 3, 3, 4)
        while True:
            shape = tuple(self.size(1, 1024) for _ in range(rank))
            if 2000 < math.prod(shape) < MOST_ELEMENTS:
                return shape, self.pick(*range(rank))

    def image(self, axes: int, channels: int, shortest: int = 4) -> Shape:
        """Return the shape of a batch of images."""
        longest = max((20000, 300, 40)[axes - 1], shortest)
        while True:
            sides = [max(self.size(4, longest), shortest) for _ in range(axes)]
            shape = (self.pick(1, 1, 1, 2, 8), channels, *self.pick(sides, sides[:1] * axes))
            if math.prod(shape) < max(MOST_ELEMENTS, 2 * channels * shortest**axes):
                return shape

    def convolution(self) -> Node:
        """Return one that is dense, depthwise, grouped or transposed."""
        name, axes = self.pick(*["Conv"] * 5, "ConvTranspose"), self.pick(1, 2, 2, 2, 2, 3)
        while True:
            dense = 1, self.size(1, 512), self.size(1, 512)
            depthwise = self.size(1, 512), 1, self.pick(1, 1, 1, 2)
            grouped = self.pick(2, 3, 4, 8, 16, 32), self.size(2, 64), self.size(2, 64)
            groups, inputs, outputs = self.pick(dense, dense, dense, depthwise, grouped)
            taps = self.pick(*(1, 1, 2, 3, 3, 3, 4, 5, 7) if axes > 1 else (1, 3, 5, 7, 9, 15, 31))
            stride = self.pick(1, 1, 1, 2, 2, min(taps, 4))
            dilation = self.pick(1, 1, 1, 1, 2, 4) if stride == 1 else 1
            reach = (taps - 1) * dilation
            x = self.image(axes, groups * inputs, reach + 1)
            results = math.prod(x) / inputs * outputs * (1 if name == "Conv" else stride**axes)
            if math.prod(x) * outputs * taps**axes < MOST_PRODUCTS and results < 2 * MOST_ELEMENTS:
                break
        filters = (groups * outputs, inputs) if name == "Conv" else (groups * inputs, outputs)
        return (
            name,
            [x, weights(*filters, *[taps] * axes), weights(groups * outputs)],
            {
                "group": groups,
                "strides": [stride] * axes,
                "dilations": [dilation] * axes,
                "pads": [self.pick(0, reach // 2, reach // 2)] * 2 * axes,
            },
        )

    def product(self) -> Node:
        """Return one with a constant or a computed matrix."""
        while True:
            batch = self.pick((), (), (self.size(1, 200),))
            m, k, n = (self.size(1, 4096) for _ in range(3))
            largest = math.prod(batch) * max(m * k, k * n, m * n)
            if 1e4 < math.prod(batch) * m * k * n < MOST_PRODUCTS and largest < 2 * MOST_ELEMENTS:
                break
        if batch or self.pick(False, True):
            return "MatMul", [(*batch, m, k), self.pick((*batch, k, n), weights(k, n))], {}
        turns = {"transA": self.pick(0, 0, 1), "transB": self.pick(0, 1)}
        a, b = (k, m) if turns["transA"] else (m, k), (n, k) if turns["transB"] else (k, n)
        return "Gemm", [a, self.pick(b, weights(*b)), weights(n)], turns

    def window(self) -> Node:
        """Return a pool or a resize."""
        axes, taps = self.pick(1, 2, 2, 2, 2, 3), self.pick(2, 2, 3, 3, 4, 5, 7, 9, 13)
        x = self.image(axes, self.size(1, 512), taps)
        if axes == 2 and math.prod(x) < MOST_ELEMENTS / 8 and self.pick(False, True):
            scales = np.array([1, 1, *[self.pick(0.3, 0.5, 1.5, 2, 2, 4)] * 2], "f")
            return "Resize", [x, None, scales], {"mode": self.pick("nearest", "linear")}
        window = {
            "kernel_shape": [taps] * axes,
            "strides": [self.pick(1, 2, taps)] * axes,
            "pads": [self.pick(0, (taps - 1) // 2)] * 2 * axes,
        }
        scope, window = self.pick(*[("", window)] * 4, ("Global", {}))
        return scope + self.pick("MaxPool", "AveragePool"), [x], window

    def reduction(self) -> Node:
        """Return a node that reads along an axis."""
        x, axis = self.tensor()
        axes = np.unique([axis, self.pick(*range(len(x)))])
        reduce = "Reduce" + self.pick("Sum", "Mean", "Max", "Min", "L2", "SumSquare")
        node: Node = self.pick(
            *[(reduce, [x, axes], {})] * 3,
            *[(self.pick("Softmax", "LogSoftmax"), [x], {"axis": self.pick(axis, -1)})] * 2,
            (self.pick("ArgMax", "ArgMin", "LpNormalization"), [x], {"axis": axis}),
            ("TopK", [x, np.array([min(x[axis], self.size(1, 100))])], {"axis": axis}),
            ("CumSum", [x, np.array(axis)], {}),
            ("LayerNormalization", [x, weights(x[-1]), weights(x[-1])], {}),
            ("InstanceNormalization", [(*x, 1)[: max(len(x), 3)], *weights(2, x[1])], {}),
        )
        return node

    def elementwise(self) -> Node:
        """Return a node with an output for each element."""
        x, _ = self.tensor()
        operands = [tuple(self.pick(*[n] * odds, 1) for n in x) for odds in (3, 1)]
        unary = "Elu Selu Mish Gelu HardSwish LeakyRelu Softsign Sign Round Cos Atan Trilu"
        node: Node = self.pick(
            *[(self.pick("Add", "Mul", "Div", "Sub", "Max"), operands, {})] * 3,
            *[(self.pick(*unary.split()), [x], {})] * 2,
            ("BatchNormalization", [x, *weights(3, x[1]), 1 + abs(weights(x[1]))], {}),
        )
        return node

    def movement(self) -> Node:
        """Return a node that only moves elements."""
        x, axis = self.tensor()
        size, is_axis = x[axis], np.arange(len(x)) == axis
        bounds = np.array([[size // 3], [size], [axis], [self.pick(1, 2)]])
        pads = self.random.integers(0, 3, 2 * len(x))
        node: Node = self.pick(
            *[("Transpose", [x], {"perm": self.random.permutation(len(x)).tolist()})] * 5,
            ("Concat", [x, x, x], {"axis": axis}),
            ("Gather", [x, self.random.integers(0, size, self.size(1, 2 * size))], {"axis": axis}),
            ("GatherElements", [x, self.random.integers(0, size, x)], {"axis": axis}),
            ("Slice", [x, *bounds], {}),
            ("Tile", [x, 1 + is_axis], {}),
            ("Pad", [x, pads], {"mode": self.pick("constant", "edge")}),
            ("Expand", [tuple(np.where(is_axis, 1, x).tolist()), np.array(x)], {}),
        )
        return node

    def recurrence(self) -> Node:
        """Return a recurrent layer."""
        name, gates = self.pick(("LSTM", 4), ("GRU", 3))
        ways, direction = self.pick((1, "forward"), (2, "bidirectional"))
        hidden, inputs = self.size(8, 512), self.size(4, 512)
        x = (self.size(1, 100), self.pick(1, 1, 4, 16), inputs)
        matrices = [weights(ways, gates * hidden, depth) / 30 for depth in (inputs, hidden)]
        return name, [x, *matrices], {"hidden_size": hidden, "direction": direction}

    def node(self) -> Node:
        """Return a node of any kind."""
        kinds: list[Callable[[], Node]] = [
            *[self.convolution] * 6,
            *[self.product, self.reduction] * 3,
            *[self.window, self.elementwise, self.movement] * 2,
            self.recurrence,
        ]
        return kinds[self.random.integers(len(kinds))]()


def main(first: str = "0", end: str = "600") -> None:
    """Time the nodes of these seeds."""
    operators.report([Drawer(seed).node() for seed in range(int(first), int(end))])


if __name__ == "__main__":
    main(*sys.argv[1:])
