"""Code that was written for onnxruntime. Most tests run on both, so the peer vouches for them."""

import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import onnx
import onnxruntime
import pytest

import corten
from support import ENDLESS, floats, parse, save

X = floats(2, 3)


@pytest.fixture(params=[corten, onnxruntime], ids=lambda module: module.__name__)
def ort(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    model = parse(
        "affine (float[batch, 3] x, float[3] gain) => (float[batch, 3] y, float[batch, 3] z)"
        " { y = Mul(x, gain) z = Neg(y) }",
        gain=np.full(3, 2, "f"),
    )
    model.producer_name, model.doc_string, model.model_version, model.domain = (
        "maker",
        "Text é",
        7,
        "org.example",
    )
    onnx.helper.set_model_props(model, {"labels": "a,b", "empty": ""})
    return save(tmp_path, model)


def test_options(ort, path):
    options = ort.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", 2)
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    session = ort.InferenceSession(
        path, sess_options=options, providers=["CPUExecutionProvider"], provider_options=[{}]
    )
    assert session.get_inputs()[0].shape == [2, 3]
    assert (
        session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning")
        == "0"
    )
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert "CPUExecutionProvider" in ort.get_available_providers()
    assert ort.get_device() == "CPU"
    np.testing.assert_array_equal(
        session.run(output_names=["z"], input_feed={"x": X}, run_options=ort.RunOptions()), [-2 * X]
    )


def test_metadata(ort, path):
    meta = ort.InferenceSession(path).get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.description, meta.version, meta.domain) == (
        "maker",
        "affine",
        "Text é",
        7,
        "org.example",
    )
    assert meta.custom_metadata_map == {"labels": "a,b", "empty": ""}


def test_an_initializer_can_be_overridden(ort, path):
    session = ort.InferenceSession(path)
    assert [(p.name, p.type, p.shape) for p in session.get_overridable_initializers()] == [
        ("gain", "tensor(float)", [3])
    ]
    np.testing.assert_array_equal(session.run(["y"], {"x": X, "gain": X[0]}), [X * X[0]])
    np.testing.assert_array_equal(session.run(["y"], {"x": X}), [2 * X])


def test_a_compiled_file_keeps_both(path, tmp_path):
    corten.compile(path, tmp_path / "m.corten")
    session = corten.InferenceSession(tmp_path / "m.corten")
    assert session.get_modelmeta() == corten.InferenceSession(path).get_modelmeta()
    np.testing.assert_array_equal(session.run(["y"], {"x": X, "gain": X[0]}), [X * X[0]])


def test_io_binding(ort, path):
    session, x, y = ort.InferenceSession(path), X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    x += 1
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(y, 2 * x)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-y, y])

    value = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    assert (value.shape(), value.data_type(), value.device_name()) == (
        [2, 3],
        "tensor(float)",
        "cpu",
    )
    np.testing.assert_array_equal(
        session.run_with_ort_values(["y"], {"x": value})[0].numpy(), 4 * X
    )
    np.testing.assert_array_equal(session.run(["y"], {"x": value}), [4 * X])


def test_any_dlpack_tensor_is_an_input(path):
    class Foreign:
        def __dlpack__(self, **options):
            return X.T.copy().T.__dlpack__(**options)

    np.testing.assert_array_equal(
        corten.InferenceSession(path).run(["y"], {"x": Foreign()}), [2 * X]
    )


def test_results_are_never_reused(path):
    session = corten.InferenceSession(path)
    kept = [session.run(["y"], {"x": np.full((50_000, 3), step, "f")})[0][::2] for step in range(5)]
    assert [np.unique(y).tolist() for y in kept] == [[0], [2], [4], [6], [8]]


def test_pickles(path):
    for source in (path, path.read_bytes()):
        stored = pickle.dumps(corten.InferenceSession(source))
        np.testing.assert_array_equal(pickle.loads(stored).run(["y"], {"x": X}), [2 * X])
    stored = pickle.dumps(corten.InferenceSession(path))
    path.write_bytes(path.read_bytes() + b"\x08\x0a")
    with pytest.raises(corten.FileError, match="has changed"):
        pickle.loads(stored)


def test_terminate_stops_an_endless_loop():
    session, options = (
        corten.InferenceSession(parse(ENDLESS).SerializeToString()),
        corten.RunOptions(),
    )
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(corten.Cancelled):
        session.run(None, {"n": 2**62}, options)
    assert session.run(None, {"n": 3}) == [3]


def test_ctrl_c_stops_it_too(tmp_path):
    # A job that a script starts in the background inherits SIGINT as ignored.
    script = f"""import corten, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(30)
session = corten.InferenceSession({str(save(tmp_path, parse(ENDLESS)))!r})
try:
    print(flush=True)
    session.run(None, {{"n": 2**62}})
except KeyboardInterrupt:
    print(session.run(None, {{"n": 3}})[0])"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True
    ) as child:
        child.stdout.readline()
        threading.Timer(0.3, child.send_signal, [signal.SIGINT]).start()
        assert child.communicate(timeout=60)[0] == "3.0\n"


def test_other_libraries_can_be_given_corten(path):
    script = f"""import corten, importlib.util
corten.replace_onnxruntime()
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
assert importlib.util.find_spec("onnxruntime")
assert isinstance(onnxruntime.InferenceSession({str(path)!r}), corten.InferenceSession)
assert NoSuchFile is corten.FileError"""
    subprocess.run([sys.executable, "-c", script], check=True)
    with pytest.raises(corten.Error, match="already imported"):
        corten.replace_onnxruntime()


def test_external_data_in_a_download_cache(tmp_path):
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }", w=X)
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "0a1b" / "onnx"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    onnx.save(
        model, snapshot / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0
    )
    for number, file in enumerate(list(snapshot.iterdir())):
        file.rename(blobs / str(number))
        file.symlink_to(f"../../../blobs/{number}")
    session = corten.InferenceSession(snapshot / "m.onnx")
    for blob in blobs.iterdir():
        blob.write_bytes(b"")
    np.testing.assert_array_equal(session.run(None, {"x": X}), [2 * X])
