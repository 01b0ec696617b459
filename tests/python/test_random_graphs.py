"""Seeded chains of operators with symbolic sizes, optimised and not, against two references."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import corten
from support import assert_close, peer


class Chain:
    """Each step draws an operator that suits the last value, whose shape it learns by running."""

    def __init__(self, random):
        self.random = random
        self.nodes, self.weights = [], []
        self.x = random.standard_normal(random.integers(1, 8, random.integers(2, 5)), np.float32)
        self.values = {"x": self.x}

    def constant(self, array):
        name = f"c{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def floats(self, *shape):
        return self.constant(self.random.standard_normal(shape, np.float32))

    def add(self, op, *inputs, **attributes):
        node = helper.make_node(op, inputs, [f"v{len(self.nodes)}"], **attributes)
        known = self.values | {w.name: numpy_helper.to_array(w) for w in self.weights}
        self.nodes.append(node)
        self.values[node.output[0]] = ReferenceEvaluator(node).run(
            None, {n: known[n] for n in inputs}
        )[0]
        return node.output[0]

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def step(self, v):
        shape = self.values[v].shape
        axis = int(self.random.integers(len(shape)))
        kind = self.random.integers(14)
        alike = [name for name, value in self.values.items() if value.shape == shape]
        if kind == 0:
            return self.add("Transpose", v, perm=self.random.permutation(len(shape)).tolist())
        if kind == 1 and len(shape) > 2:
            axis = min(axis, len(shape) - 2)
            parts = (
                self.add("Shape", v, end=axis),
                self.constant([-1]),
                self.add("Shape", v, start=axis + 2),
            )
            return self.add("Reshape", v, self.add("Concat", *parts, axis=0))
        if kind == 2 and shape[axis] > 1:
            bounds = self.pick((1, 99, 1), (0, -1, 2), (-1, -99, -1))
            return self.add(
                "Slice", v, *(self.constant([i]) for i in (*bounds[:2], axis, bounds[2]))
            )
        if kind == 3:
            return self.add("Concat", v, self.pick(*alike), axis=axis)
        if kind == 4:
            return self.add("MatMul", v, self.floats(shape[-1], self.pick(1, 5, 17)))
        if kind == 5 and len(shape) > 2:
            groups, taps = self.pick(1, shape[1]), [self.pick(1, 3)] * (len(shape) - 2)
            weights = self.floats(groups * self.pick(1, 4), shape[1] // groups, *taps)
            return self.add("Conv", v, weights, group=groups, auto_pad="SAME_UPPER")
        if kind == 6:
            return self.add(self.pick("ReduceMean", "ReduceMax"), v, self.constant([axis]))
        if kind == 7:
            pads = self.constant(self.random.integers(0, 2, 2 * len(shape)))
            return self.add("Pad", v, pads, mode=self.pick("constant", "edge"))
        if kind == 8:
            return self.add(
                "Gather", v, self.constant(self.random.integers(0, shape[axis], 3)), axis=axis
            )
        if kind == 9:
            return self.add("Softmax", self.add("Tanh", v), axis=axis)
        if kind == 10:
            return self.add(self.pick("Relu", "Sigmoid", "Abs", "Neg", "HardSwish"), v)
        other = (
            self.pick(*alike)
            if kind == 11
            else self.floats(*(self.pick(1, n) for n in shape[axis:]))
        )
        return self.add(
            self.pick("Add", "Add", "Sub", "Mul", "Max"), *self.pick((v, other), (other, v))
        )

    def model(self):
        v = "x"
        for _ in range(10):
            v = self.step(v) if self.values[v].size < 5000 else v
        extra = self.pick(
            *(name for name, value in self.values.items() if value.dtype == np.float32)
        )
        shape = [self.pick(size, f"n{axis}") for axis, size in enumerate(self.x.shape)]
        graph = helper.make_graph(
            self.nodes,
            "chain",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
            [
                helper.make_tensor_value_info(n, TensorProto.FLOAT, None)
                for n in dict.fromkeys([v, extra])
            ],
            self.weights,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)


@pytest.mark.parametrize("level", ["ORT_ENABLE_ALL", "ORT_DISABLE_ALL"])
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32))
def test_chains(level, seed):
    chain = Chain(np.random.default_rng(seed))
    model = chain.model().SerializeToString()
    options = corten.SessionOptions()
    options.graph_optimization_level = corten.GraphOptimizationLevel[level]
    got = corten.InferenceSession(model, options).run(None, {"x": chain.x})
    assert_close(got, peer(model, optimize=False).run(None, {"x": chain.x}))
    # It rounds in another order, so a result that cancels is judged by the values before it.
    size = max(np.abs(v).max() for v in chain.values.values() if v.dtype == np.float32)
    for ours, plain in zip(got, ReferenceEvaluator(model).run(None, {"x": chain.x}), strict=True):
        np.testing.assert_allclose(ours, plain, rtol=0, atol=1e-5 * size, strict=True)
