"""Times MiniLM from opening its file to the first result, and the memory that this adds.

Each figure is from a new process, with the file in the page cache and the engine already imported.
"""

import importlib
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import models


def resident_bytes(field: str) -> int:
    """Return a figure from this process's status."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def measure_here(engine: str, path: str) -> list[float]:
    """Return milliseconds, then the megabytes added at the end and at the peak."""
    module = importlib.import_module(engine)
    feeds = models.token_feeds(1, 16)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_bytes("VmRSS")
    start = time.perf_counter()
    session = module.InferenceSession(path, providers=["CPUExecutionProvider"])
    session.run(None, feeds)
    elapsed = time.perf_counter() - start
    return [
        elapsed * 1e3,
        *((resident_bytes(field) - before) / 1e6 for field in ("VmRSS", "VmHWM")),
    ]


def report(pause: float, count: int) -> None:
    """Print the medians of `count` starts each, taken in turn, with a pause before each."""
    import corten

    onnx = models.minilm()
    compiled = models.FOLDER / "minilm.corten"
    compiled.parent.mkdir(parents=True, exist_ok=True)
    corten.compile(onnx, compiled)
    ways = {
        "ONNX Runtime": ("onnxruntime", onnx, ""),
        "Corten, ONNX file": ("corten", onnx, "3x sooner; a peak of 1.1x the weights"),
        "Corten, compiled file": ("corten", compiled, "10x sooner; half the memory"),
    }
    starts: dict[str, list[list[float]]] = {name: [] for name in ways}
    for _ in range(count):
        for name, (engine, path, _target) in ways.items():
            time.sleep(pause)
            starts[name].append(
                json.loads(subprocess.check_output([sys.executable, __file__, engine, path]))
            )
    medians = {
        name: [statistics.median(c) for c in zip(*rows, strict=True)]
        for name, rows in starts.items()
    }

    print(f"\nMiniLM-L6 has {onnx.stat().st_size / 1e6:.1f} MB of weights. Pause: {pause} s.\n")
    print(f"| {'Start':<21} | First result | Sooner | Memory added | At the peak | Target |")
    print("|---|--:|--:|--:|--:|---|")
    for name, (elapsed, added, peak) in medians.items():
        sooner = medians["ONNX Runtime"][0] / elapsed
        memory = f"{added:9.1f} MB | {peak:8.1f} MB"
        print(f"| {name:<21} | {elapsed:9.1f} ms | {sooner:5.1f}x | {memory} | {ways[name][2]} |")
    print()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure_here(*sys.argv[1:])))
    else:
        report(0, 9)
        report(3, 3)
