"""Runs unchanged libraries on ONNX Runtime and on Corten, compares the results, and times both.

Each run is a new process. `make bench-libraries` installs the libraries and calls this.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import zoo

Task = Callable[[], Any]
REPOSITORY = "Xenova/all-MiniLM-L6-v2"


def minilm_folder() -> Path:
    """Return a folder with MiniLM and its tokenizer."""
    names = (
        "onnx/model.onnx",
        "tokenizer.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "config.json",
    )
    return [Path(hf_hub_download(REPOSITORY, name)) for name in names][-1].parent


def fastembed(_sound: Any) -> Task:
    """Embed sentences."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(REPOSITORY, PoolingType.MEAN, True, ModelSource(REPOSITORY), 384)
    model = TextEmbedding(REPOSITORY, specific_model_path=str(minilm_folder()))
    return lambda: np.stack(list(model.embed(zoo.sentences(), batch_size=16)))


def sentence_transformers(_sound: Any) -> Task:
    """Embed sentences."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        str(minilm_folder()), backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"}
    )
    return lambda: model.encode(zoo.sentences())


def silero_vad(sound: Any) -> Task:
    """Find the speech in a minute of sound."""
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, samples = (
        load_silero_vad(onnx=True),
        torch.tensor(np.resize(np.pad(sound, 16000), 60 * 16000)),
    )
    return lambda: np.array(
        [[part["start"], part["end"]] for part in get_speech_timestamps(samples, model)]
    )


def piper_tts(_sound: Any) -> Task:
    """Say a sentence."""
    from piper_tts import PiperVoice, SynthesisConfig

    voice, quiet = PiperVoice.load(zoo.piper()), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: next(iter(voice.synthesize(zoo.SPOKEN, quiet))).audio_float_array


LIBRARIES = {
    make.__name__: make for make in (fastembed, sentence_transformers, silero_vad, piper_tts)
}


def measure_here(library: str, engine: str, exchange: Path) -> None:
    """Replace the sound in the file `exchange` by the best time and the result."""
    if engine == "corten":
        import corten

        corten.replace_onnxruntime()
    task = LIBRARIES[library](pickle.loads(exchange.read_bytes()))
    times = []
    for _ in range(6):
        start = time.perf_counter()
        result = task()
        times.append(time.perf_counter() - start)
    is_loaded = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    assert is_loaded == (engine != "corten")
    exchange.write_bytes(pickle.dumps((1000 * min(times), result)))


def main() -> None:
    """Print the table, and fail if the results differ."""
    print(
        "| Library | Corten | ONNX Runtime | Speed-up | Largest difference |\n|---|--:|--:|--:|--:|"
    )
    for library in LIBRARIES:
        runs = []
        for engine in ("corten", "onnxruntime"):
            with tempfile.NamedTemporaryFile() as exchange:
                Path(exchange.name).write_bytes(pickle.dumps(zoo.speech(16000)))
                subprocess.run(
                    [sys.executable, __file__, library, engine, exchange.name], check=True
                )
                runs.append(pickle.load(exchange))
        (ours, got), (theirs, expected) = runs
        # A voice magnifies rounding: ONNX Runtime's own levels of optimisation differ by 5e-4.
        tolerance = 1e-2 if library == "piper_tts" else 1e-4
        np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance, strict=True)
        gap = np.abs(got - expected).max()
        print(
            f"| {library.replace('_', '-')} | {ours:.1f} ms | {theirs:.1f} ms"
            f" | {theirs / ours:.2f} | {gap:.0e} |",
            flush=True,
        )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure_here(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    else:
        main()
