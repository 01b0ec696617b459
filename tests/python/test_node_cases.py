"""The tests that ship in the onnx package: each passes or is refused, and none is wrong."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import corten

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
SETS = ["node", "simple", "pytorch-converted", "pytorch-operator"]
LINES = (Path(__file__).parent / "refused_cases.txt").read_text().splitlines()
REFUSED = {line for line in LINES if line and not line.startswith("#")}


def read_value(path, port):
    if port.type.startswith("tensor"):
        return numpy_helper.to_array(onnx.load_tensor(path))
    if port.type.startswith("seq"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))


def assert_same(got, expected):
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        assert isinstance(got, list)
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(got, expected)
        else:  # the tolerances of onnx's own runner
            np.testing.assert_allclose(got.astype(float), expected.astype(float), 1e-3, 1e-7)


def exact_inverse_dft(x, axis=1):
    y = np.fft.ifft(x[..., 0].astype(float) + 1j * x[..., 1], axis=axis)
    return np.stack([y.real, y.imag], -1).astype(x.dtype)


def saturated_product(a, a_scale, a_zero, b, b_scale, b_zero, scale, zero):
    sums = (a.astype(int) - a_zero) @ (b.astype(int) - b_zero)
    return np.clip(np.rint(sums * (a_scale * b_scale / scale)) + zero, -128, 127).astype(np.int8)


# The stored outputs of these differ from the specification, so a plain reference takes their place.
# The transforms hold rounding errors above the runner's tolerance, and the products wrap around.
ERRATA = {
    "test_dft_inverse": exact_inverse_dft,
    "test_dft_inverse_opset19": exact_inverse_dft,
    **{
        f"test_qlinearmatmul_{n}D_int8_float{bits}": saturated_product
        for n in (2, 3)
        for bits in (16, 32)
    },
}


def check(case):
    session = corten.InferenceSession(case / "model.onnx")
    for data in case.glob("test_data_set_*"):
        inputs = enumerate(session.get_inputs())
        feeds = {port.name: read_value(data / f"input_{index}.pb", port) for index, port in inputs}
        outputs = session.run(None, feeds)
        assert len(outputs) == len(list(data.glob("output_*.pb")))
        for index, (got, port) in enumerate(zip(outputs, session.get_outputs(), strict=True)):
            expected = read_value(data / f"output_{index}.pb", port)
            if case.name in ERRATA:
                expected = ERRATA[case.name](*feeds.values())
            if "bernoulli" in case.name:  # one draw by NumPy; test_random_operators.py has the odds
                assert np.isin(got, [0, 1]).all()
                got, expected = np.zeros_like(got), np.zeros_like(expected)
            assert_same(got, expected)


@pytest.mark.parametrize("name", SETS)
def test_each_case_passes_or_is_on_the_list_of_refusals(name):
    cases = sorted((DATA / name).iterdir())
    assert cases
    faults = []
    for case in cases:
        is_listed = f"{name}/{case.name}" in REFUSED
        try:
            check(case)
            if is_listed:
                faults.append(f"{case.name} passes; take it off the list")
        except corten.Error as error:
            if not is_listed or not ("not supported" in str(error) or "unsupported" in str(error)):
                faults.append(f"{case.name}: {error}")
        except AssertionError as error:
            faults.append(f"{case.name}: {' '.join(str(error).split())[:200]}")
    if faults:
        pytest.fail("\n".join(faults))


def test_95_percent_of_the_node_cases_pass():
    cases = [f"node/{case.name}" for case in (DATA / "node").iterdir()]
    unproved = [c for c in cases if c in REFUSED or c[5:] in ERRATA or "bernoulli" in c]
    assert len(cases) == 1678
    assert len(unproved) <= 0.05 * len(cases)
