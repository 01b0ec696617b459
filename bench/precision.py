"""What lower precision costs and gains on real inputs, beside the faster peer in float32."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import corten
import engines
import models
import zoo

Reduce = Callable[[NDArray[Any], models.Feeds], NDArray[Any]]


def report(
    name: str,
    path: Path,
    timed: models.Feeds,
    inputs: list[models.Feeds],
    reduce: Reduce,
    errors: list[float],
) -> None:
    """Print a row for each precision, and for each mix that the first 32 inputs choose."""
    runs = {
        "ONNX Runtime": engines.open_onnxruntime(path, 1),
        "OpenVINO": engines.open_openvino(path, 1),
    }
    ways = {precision: engines.open_corten(path, 1, precision) for precision in ("bf16", "int8")}
    for error in errors:
        target = models.FOLDER / "chosen.corten"
        corten.compile(path, target, samples=inputs[:32], max_error=error, threads=1)
        ways[f"chosen for {error:g}"] = engines.open_corten(target, 1)

    def vectors(run: engines.Run) -> NDArray[Any]:
        rows = np.concatenate([reduce(run(feeds)[0], feeds) for feeds in inputs[32:]])
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    exact, times = vectors(runs["ONNX Runtime"]), engines.time_in_turn(runs | ways, timed, 5)
    for way, run in ways.items():
        cosines = ((got := vectors(run)) * exact).sum(1)
        same = f"{(got.argmax(1) == exact.argmax(1)).mean():.1%}" if "ResNet" in name else ""
        gain = min(times[peer] for peer in runs) / times[way]
        print(
            f"| {name}, {way} | {gain:.2f} | {cosines.mean():.4f} | {cosines.min():.4f} | {same} |",
            flush=True,
        )


def main() -> None:
    """Print the table."""
    print("| Model | Speed-up | Mean cosine | Lowest | Same top-1 |\n|---|--:|--:|--:|--:|")
    texts = [zoo.text_feeds("minilm", [sentence]) for sentence in zoo.sentences()]
    page = zoo.text_feeds("minilm", [" ".join(zoo.sentences())], 128)
    report("MiniLM-L6", models.minilm(), page, [page, *texts], lambda y, _: y.mean(1), [0.04])
    pictures = [zoo.photograph_feeds(1, 224, 224, index) for index in range(232)]
    report("ResNet-50", models.resnet(50), pictures[0], pictures, lambda y, _: y - y.mean(), [0.03])


if __name__ == "__main__":
    main()
