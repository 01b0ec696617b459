"""Each operator on small inputs and attributes drawn from its schema.

Where ONNX Runtime and the reference evaluator agree on an answer, Corten gives it or refuses.
"""

import contextlib

import numpy as np
import onnx
import pytest
from onnx import defs, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import corten
from support import command, peer

TYPES = {
    "float": "f4",
    "int64": "i8",
    "bool": "?",
    "uint8": "u1",
    "int32": "i4",
    "double": "f8",
    "int8": "i1",
}
OPSET = 21
Kind = defs.OpSchema.AttrType


def draw(schema, random):
    def pick(choices):
        return choices[int(len(choices) * random.random() ** 2)]

    base, types, feeds, weights, names = (
        random.integers(1, 5, random.integers(1, 5)),
        {},
        {},
        [],
        [],
    )
    for formal in schema.inputs:
        allowed = [dtype for name, dtype in TYPES.items() if f"tensor({name})" in formal.types]
        if not allowed or (formal.option.name == "Optional" and random.random() < 0.4):
            break
        dtype = types.setdefault(formal.type_str, pick(allowed))
        for _ in range(random.integers(1, 4) if formal.option.name == "Variadic" else 1):
            others = [base, base[-1:], [], [1], [len(base)], base[1:2], [2 * len(base)], base[::-1]]
            shape = pick(others) if names else base
            values = random.normal(size=shape) if dtype[0] == "f" else random.integers(-1, 4, shape)
            names.append(f"x{len(names)}")
            if len(names) > 1 and random.random() < 0.5:
                weights.append(numpy_helper.from_array(np.array(values).astype(dtype), names[-1]))
            else:
                feeds[names[-1]] = np.array(values).astype(dtype)
    spatial = max(len(base) - 2, 1)
    drawers = {
        Kind.INT: lambda: int(pick([1, 0, -1, 2, 3])),
        Kind.FLOAT: lambda: float(random.uniform(0.1, 2)),
        Kind.INTS: lambda: random.integers(0, 3, pick([spatial, 2 * spatial, len(base)])).tolist(),
    }
    attributes = {
        name: drawers[a.type]()
        for name, a in sorted(schema.attributes.items())
        if a.type in drawers and (a.required or random.random() < 0.4)
    }
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [pick([size, None]) for size in x.shape]
        )
        for name, x in feeds.items()
    ]
    outputs = [f"y{index}" for index in range(max(schema.min_output, 1))]
    node = helper.make_node(schema.name, names, outputs, **attributes)
    graph = helper.make_graph(
        [node], "g", inputs, [onnx.ValueInfoProto(name=y) for y in outputs], weights
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10
    ), feeds


def agree(first, second):
    return all(
        (a.shape, a.dtype) == (np.shape(b), b.dtype)
        and np.allclose(a, b, 1e-4, 1e-5, equal_nan=True)
        for a, b in zip(first, second, strict=True)
    )


@pytest.mark.filterwarnings("ignore")
def test_drawn_nodes():
    names = [name for name in command("operators").strip().split(", ") if defs.has(name, OPSET)]
    compared, faults = 0, []
    for name in names:
        if any(
            word in name
            for word in ("Random", "Bernoulli", "Multinomial", "Dropout", "Sequence", "Optional")
        ):
            continue
        random, kept = np.random.default_rng(list(name.encode())), 0
        for _ in range(150):
            model, feeds = draw(defs.get_schema(name, OPSET), random)
            try:
                got = corten.InferenceSession(model.SerializeToString()).run(None, feeds)
            except corten.Error:
                continue
            with contextlib.suppress(Exception):
                expected = ReferenceEvaluator(model).run(None, feeds)
                compared += 1
                if not agree(got, expected) and agree(
                    peer(model.SerializeToString()).run(None, feeds), expected
                ):
                    faults.append(f"{onnx.printer.to_text(model.graph)} {feeds}")
            if (kept := kept + 1) == 12:
                break
    assert compared > 1200
    if faults:
        pytest.fail("\n".join(faults))
