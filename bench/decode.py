"""How much of the memory's bandwidth a generator uses for one token, with its cache as state."""

import statistics
import time
from pathlib import Path

import corten
import quantized
import zoo
from models import Feeds

PROMPT, TOKENS, ROUNDS = 128, 16, 5


def seconds_per_token(path: Path, threads: int) -> float:
    """Return the best of a few medians."""
    options = corten.SessionOptions()
    options.intra_op_num_threads = threads
    session = corten.InferenceSession(path, options)
    tokens = zoo.tokenizer("llama").encode(" ".join(zoo.sentences())).ids
    medians = []
    for _ in range(ROUNDS):
        state, times = session.new_state(zoo.cache_pairs(session)), []
        state.run(None, zoo.step_feeds(tokens[:PROMPT], 0))
        for known in range(PROMPT, PROMPT + TOKENS):
            feeds, start = zoo.step_feeds(tokens[: known + 1], known), time.perf_counter()
            state.run(None, feeds)
            times.append(time.perf_counter() - start)
        medians.append(statistics.median(times))
    return min(medians)


def bytes_per_token(path: Path, feeds: Feeds) -> float:
    """Return what the products and the cache amount to."""
    steps = corten.profile(path, feeds, threads=1, seconds=0.1)["steps"]
    products = (step for step in steps if "matmul" in step["operation"])
    cache = sum(array.nbytes for array in feeds.values())
    return float(cache + sum(1e3 * step["gb_per_s"] * step["time_us"] for step in products))


def main() -> None:
    """Print a row for each form of the weights."""
    paths = {"float32": zoo.exported("llama", "model")}
    paths |= {form: quantized.decoder(form) for form in quantized.DECODER_FORMS}
    feeds = zoo.generator_feeds("llama", PROMPT, 1)
    sizes = {form: bytes_per_token(path, feeds) for form, path in paths.items()}
    print("| Weights | Threads | ms a token | MB read | GB/s | Memory's GB/s | Share |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for threads in (1, 2):
        for form, path in paths.items():
            # The float32 model is far larger than any cache, so its bandwidth is the memory's.
            largest = corten.profile(paths["float32"], feeds, threads=threads, seconds=0.1)
            memory = largest["bandwidths"][-1]["gb_per_s"]
            seconds, read = seconds_per_token(path, threads), sizes[form]
            speed = read / seconds / 1e9
            print(
                f"| {form} | {threads} | {1e3 * seconds:.2f} | {read / 1e6:.0f} | {speed:.0f}"
                f" | {memory:.0f} | {speed / memory:.0%} |"
            )


if __name__ == "__main__":
    main()
