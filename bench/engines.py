"""Corten and its peers behind one interface, and the method of timing them."""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models import Feeds

Run = Callable[[Feeds], list[NDArray[Any]]]


def hold_to_avx2() -> None:
    """Hide all later instruction sets from the engines, none of which may be imported yet."""
    library = ctypes.CDLL(f"{Path(__file__).parents[1]}/build/release/bench/libavx2_only.so")
    library.hold_to_avx2.restype = ctypes.c_bool
    if not library.hold_to_avx2():
        sys.exit("This machine cannot trap CPUID, so the peers cannot be held to AVX2.")


def _session(module: Any, path: Path, threads: int, options: Any, **keywords: str) -> Run:
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = module.InferenceSession(str(path), options, ["CPUExecutionProvider"], **keywords)
    return partial(session.run, None)


def open_corten(path: Path, threads: int, precision: str = "f32") -> Run:
    """Load a model in Corten."""
    import corten

    return _session(corten, path, threads, corten.SessionOptions(), precision=precision)


def exact_options() -> Any:
    """Return options under which ONNX Runtime's int8 sums do not saturate on AVX2."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def open_onnxruntime(path: Path, threads: int, exact: bool = False) -> Run:
    """Load a model in ONNX Runtime, with its defaults unless it is to be `exact`."""
    import onnxruntime

    options = exact_options() if exact else onnxruntime.SessionOptions()
    return _session(onnxruntime, path, threads, options)


def import_openvino() -> Any:
    """Import OpenVINO, which reports usage unless its telemetry module is missing."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def open_openvino(path: Path, threads: int, precision: str = "f32") -> Run:
    """Load a model in OpenVINO, which would otherwise drop to bf16 on some CPUs.

    Its inputs are given their shapes at the first call, as its manual advises for speed.
    """
    core = import_openvino().Core()
    model = core.read_model(path)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
        # Unasked, it would round the rows that meet quantized weights to int8.
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 32 if precision == "int8 rows" else 0,
        "INFERENCE_NUM_THREADS": threads,
    }
    requests: list[Any] = []

    def run(feeds: Feeds) -> list[NDArray[Any]]:
        if not requests:
            model.reshape({name: list(array.shape) for name, array in feeds.items()})
            requests.append(core.compile_model(model, "CPU", settings).create_infer_request())
        return list(requests[0].infer(feeds, share_inputs=True).values())

    return run


def relative_error(got: list[NDArray[Any]], expected: list[NDArray[Any]]) -> float:
    """Return the largest difference, relative to the largest expected value of its output."""
    pairs = zip(got, expected, strict=True)
    errors = [np.abs(a - b).max() / max(np.abs(b).max(), 1e-30) for a, b in pairs if b.size > 0]
    return float(np.max(errors))


def time_in_turn(
    runs: Mapping[str, Run], feeds: Feeds, seconds: float, turn: float = 0.03, pause: float = 0.1
) -> dict[str, float]:
    """Return each engine's best median, in milliseconds, from at least three turns each.

    Many short turns give each engine a moment when other tenants are quiet.
    """
    medians: dict[str, list[float]] = {name: [] for name in runs}
    for _ in _repeats(seconds):
        for name, run in runs.items():
            time.sleep(pause)  # until the last engine's threads have stopped spinning
            run(feeds)
            times: list[float] = []
            for _ in _repeats(turn):
                start = time.perf_counter()
                run(feeds)
                times.append(time.perf_counter() - start)
            medians[name].append(statistics.median(times) * 1000)
    return {name: min(found) for name, found in medians.items()}


def _repeats(seconds: float) -> Iterator[None]:
    """Yield for so long, and at least three times."""
    deadline = time.perf_counter() + seconds
    yield from [None] * 3
    while time.perf_counter() < deadline:
        yield
