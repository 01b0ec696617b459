import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

import corten
import engines

ROOT = Path(__file__).parents[2]


ENDLESS = """g (int64 n) => (float y) {
    zero = Constant <value = float {0}> ()
    one = Constant <value = float {1}> ()
    y = Loop(n, "", zero) <body = b (int64 i, bool go, float v) => (bool go, float w) {
        w = Add(v, one)
    }>
}"""


def download(get, *arguments):
    try:
        return get(*arguments)
    except OSError as error:
        pytest.skip(f"needs a download from Hugging Face: {error}")


def parse(graph, opset=20, **weights):
    """Make a model from ONNX's text form."""
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>\n{graph}'
    )
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


def save(folder, model, name="model.onnx"):
    onnx.save(model, folder / name)
    return folder / name


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def attempt(*arguments, **options):
    """Run the corten command."""
    line = ["corten", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=120, check=False, **options)


def command(*arguments, **options):
    result = attempt(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(*arguments, **options):
    result = attempt(*arguments, **options)
    assert result.returncode == 1, result
    return result.stderr


def steps_of(path):
    lines = command("inspect", path).split("\nSteps")[1].split("\nMemory")[0].splitlines()[1:]
    return [line[8:].split("  ")[0] for line in lines]


def peer(model, optimize=True):
    options = engines.exact_options()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def assert_close(got, expected, tolerance=1e-4):
    """Within `tolerance` of each output's largest finite value; integers exactly."""
    for a, b in zip(got, expected, strict=True):
        largest = np.abs(b[np.isfinite(b)]).max(initial=0) if b.dtype.kind == "f" else 0
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * largest, strict=True)


def check_against_peer(open_model, path, feeds):
    """The first feed is the largest. Each way in gives the bits that the ONNX file gives."""
    session = open_model(path, feeds[0])
    direct, reference = corten.InferenceSession(path), peer(path)
    for feed in feeds:
        got = session.run(None, feed)
        assert_close(got, reference.run(None, feed))
        assert [a.tobytes() for a in got] == [a.tobytes() for a in direct.run(None, feed)]
