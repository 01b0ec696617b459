"""Times Corten beside ONNX Runtime and OpenVINO, and prints the table."""

import argparse
import re
import statistics
import sys

import engines
from cases import CASES, Case

ENGINES = ("Corten", "ONNX Runtime", "OpenVINO")


def measure(case: Case, threads: int, seconds: float) -> dict[str, float]:
    """Check the answers, and return the time of each engine that gives them."""
    path, feeds = case.model(), case.feeds()
    runs = {
        "Corten": engines.open_corten(path, threads, case.precision),
        "ONNX Runtime": engines.open_onnxruntime(path, threads),
    }
    expected = engines.open_onnxruntime(path, threads, exact=True)(feeds)
    allowed = case.tolerance
    try:
        run = engines.open_openvino(path, threads, case.peer_precision)
        # Some models magnify rounding, and then the peers differ as much from each other.
        allowed = max(allowed, 3 * engines.relative_error(run(feeds), expected))
        runs["OpenVINO"] = run
    except Exception as failure:  # its errors have no common base
        reason = " ".join(str(failure).split())[-120:]
        print(f"{case.name}: OpenVINO is left out: {reason}", file=sys.stderr)
    if not (error := engines.relative_error(runs["Corten"](feeds), expected)) <= allowed:
        sys.exit(f"{case.name}: Corten differs from ONNX Runtime by {error:.1e}")
    return engines.time_in_turn(runs, feeds, seconds, pause=0.1 if threads > 1 else 0)


def main() -> None:
    """Run the cases that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the names of the cases to run")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=5, help="for each case and thread count")
    parser.add_argument("--avx2", action="store_true", help="hold every engine to AVX2")
    args = parser.parse_args()
    if args.avx2:
        engines.hold_to_avx2()

    print(f"Milliseconds at {' / '.join(map(str, args.threads))} threads.\n")
    print(f"| Case | {' | '.join(ENGINES)} | Speed-up | Target |\n|---|{'--:|' * 5}")
    speed_ups = []
    for case in CASES:
        if not re.search(args.only, case.name):
            continue
        rows = [measure(case, threads, args.seconds) for threads in args.threads]
        ratios = [min(list(row.values())[1:]) / row["Corten"] for row in rows]
        speed_ups += ratios
        cells = [
            " / ".join(f"{row[name]:.3g}" if name in row else "-" for row in rows)
            for name in ENGINES
        ]
        gains = " / ".join(f"{ratio:.2f}" for ratio in ratios)
        print(f"| {case.name} | {' | '.join(cells)} | {gains} | {case.target:g} |", flush=True)
    print(f"\nGeometric mean: {statistics.geometric_mean(speed_ups):.2f}")


if __name__ == "__main__":
    main()
