"""Calls a second in the throughput mode, beside OpenVINO with its throughput hint."""

import re
import time
from pathlib import Path

import corten
import engines
import models
from cases import CASES

SECONDS = 2


def openvino_rate(path: Path, feeds: models.Feeds) -> float:
    """Keep OpenVINO's own choice of requests busy."""
    openvino = engines.import_openvino()
    model = (core := openvino.Core()).read_model(path)
    model.reshape({name: list(array.shape) for name, array in feeds.items()})
    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
    queue = openvino.AsyncInferQueue(core.compile_model(model, "CPU", settings))
    for _ in range(len(queue)):
        queue.start_async(feeds)
    queue.wait_all()
    calls, start = 0, time.perf_counter()
    while time.perf_counter() < start + SECONDS:
        queue.start_async(feeds, share_inputs=True)
        calls += 1
    queue.wait_all()
    return calls / (time.perf_counter() - start)


def main() -> None:
    """Print the best of three turns each."""
    print("| Case | Corten | OpenVINO | Speed-up | Target |\n|---|--:|--:|--:|--:|")
    for case in CASES:
        if re.fullmatch(r"MobileNetV3.*|ResNet-\d+|MiniLM-L6, 1 x (16|128)", case.name):
            path, feeds = case.model(), case.feeds()
            ours = theirs = 0.0
            for _ in range(3):
                ours = max(
                    ours,
                    corten.bench(path, feeds, mode="throughput", seconds=SECONDS)[
                        "throughput_per_s"
                    ],
                )
                theirs = max(theirs, openvino_rate(path, feeds))
            print(
                f"| {case.name} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} | 1.2 |",
                flush=True,
            )


if __name__ == "__main__":
    main()
