"""The zoo of real models: their files, and real inputs for them. `make zoo` exports most files."""

import importlib.metadata
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image

import models
from models import Feeds

EXPORTS = Path(__file__).parents[1] / "build" / "zoo"
TOKENIZERS = {
    "bert": "google-bert/bert-base-uncased",
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "minilm": "Xenova/all-MiniLM-L6-v2",
}
SPOKEN = "The weather is cold today, so we will stay at home and read a book."


def exported(name: str, file: str = "script") -> Path:
    """Return a file that zoo/export.py has written."""
    path = EXPORTS / name / f"{file}.onnx"
    if not path.exists():
        raise FileNotFoundError(f"{path.name} of {name} is missing; run `make zoo`")
    return path


def declared_feeds(path: Path) -> Feeds:
    """Return a seeded value for a model's one input of fixed shape: token ids or normal floats."""
    declared = onnx.load(path).graph.input[0].type.tensor_type
    shape = [axis.dim_value for axis in declared.shape.dim]
    if declared.elem_type == onnx.TensorProto.INT64:
        return {"x": models.token_feeds(*shape)["input_ids"]}
    return models.normal_feeds(*shape)


def minilm_float16() -> Path:
    """Return MiniLM as ONNX Runtime's converter writes it in float16, with float32 outputs."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    def convert(path: Path) -> None:
        onnx.save(convert_float_to_float16(onnx.load(models.minilm()), keep_io_types=True), path)

    return models.made("minilm_float16", convert)


def silero(name: str = "silero_vad") -> Path:
    """Return the voice detector, unchanged from its package."""
    package = importlib.metadata.distribution("silero-vad")
    return Path(str(package.locate_file(f"silero_vad/data/{name}.onnx")))


def piper() -> Path:
    """Return a Piper voice. Its settings lie beside it."""
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{name}.json")
    return Path(hf_hub_download("rhasspy/piper-voices", name))


@cache
def sentences() -> list[str]:
    """Return English prose: the sentences of the descriptions of scikit-learn's data sets."""
    package = importlib.metadata.distribution("scikit-learn")
    pages = sorted(Path(str(package.locate_file("sklearn/datasets/descr"))).glob("*.rst"))
    parts = " ".join(" ".join(page.read_text().split()) for page in pages).split(". ")
    is_prose = str.maketrans("", "", " ,-'")
    return [f"{p}." for p in parts if len(p) > 30 and p.translate(is_prose).isalnum()]


def tokenizer(name: str) -> Any:
    """Return an encoder's tokenizer from the hub, or a generator's from its export."""
    from tokenizers import Tokenizer

    if name in TOKENIZERS:
        repository = TOKENIZERS["bert" if name == "distilbert" else name]
        return Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    return Tokenizer.from_file(str(EXPORTS / name / "tokenizer.json"))


def text_feeds(name: str, texts: Sequence[Any], length: int | None = None) -> Feeds:
    """Return an encoder's inputs for texts or pairs, padded to the longest or cut to `length`."""
    splitter = tokenizer(name)
    splitter.enable_padding(length=length)
    splitter.enable_truncation(length or 512)
    rows = splitter.encode_batch(list(texts))
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    if name == "distilbert":
        del fields["token_type_ids"]
    return {key: np.array([getattr(row, field) for row in rows]) for key, field in fields.items()}


def photograph_feeds(batch: int, height: int, width: int, first: int = 0) -> Feeds:
    """Return scikit-learn's two photographs in turn, then seeded crops of them, as for ImageNet."""
    from sklearn.datasets import load_sample_images

    photographs = load_sample_images().images
    pixels = []
    for index in range(first, first + batch):
        random = np.random.default_rng(index)
        top, left = random.integers(0, (200, 400)) if index > 1 else (0, 0)
        side = random.integers(120, 228) if index > 1 else 640
        part = Image.fromarray(photographs[index % 2][top : top + side, left : left + side])
        pixels.append(np.asarray(part.resize((width, height))))
    x = (np.stack(pixels) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"x": np.ascontiguousarray(x.transpose(0, 3, 1, 2), np.float32)}


@cache
def _phonemizer() -> Any:
    """There is one, because starting eSpeak again frees tables that it goes on using."""
    from piper_tts.phonemize_espeak import EspeakPhonemizer

    return EspeakPhonemizer()


def piper_feeds(text: str, noise: float = 0) -> Feeds:
    """Return the voice's inputs. Without noise, every engine gives the same sound."""
    from piper_tts.phoneme_ids import phonemes_to_ids

    settings = json.loads(piper().with_suffix(".onnx.json").read_text())
    phonemes = _phonemizer().phonemize(settings["espeak"]["voice"], text)[0]
    ids = phonemes_to_ids(phonemes, settings["phoneme_id_map"])
    scales = np.array([noise, 1, noise], np.float32)
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}


def resampled(voice: NDArray[Any], rate: int) -> NDArray[Any]:
    """Return the sound that Piper gave, at another rate."""
    from scipy.signal import resample_poly

    return np.asarray(resample_poly(voice.ravel(), rate, 22050), np.float32)


@cache
def speech(rate: int) -> NDArray[Any]:
    """Return SPOKEN, as Piper says it on ONNX Runtime."""
    import onnxruntime

    return resampled(onnxruntime.InferenceSession(piper()).run(None, piper_feeds(SPOKEN))[0], rate)


def silero_feeds(sound: NDArray[Any], rate: int, chunk: int) -> Feeds:
    """Return a chunk of 32 ms, after the 4 ms before it, and a fresh state."""
    step, context = rate * 32 // 1000, rate * 4 // 1000
    samples = sound.take(np.arange(chunk * step - context, (chunk + 1) * step), mode="wrap")
    return {"input": samples[None], "state": np.zeros((2, 1, 128), "f"), "sr": np.array(rate)}


def whisper_feeds(sound: NDArray[Any]) -> Feeds:
    """Return the encoder's input for sound at 16 kHz."""
    from transformers import WhisperFeatureExtractor

    extractor = WhisperFeatureExtractor.from_pretrained(EXPORTS / "whisper")
    return dict(extractor(sound, sampling_rate=16000, return_tensors="np"))


def cache_pairs(session: Any) -> dict[str, str]:
    """Return the output that feeds each of a generator's past keys and values."""
    names = [port.name for port in session.get_inputs() if port.name.startswith("past_key")]
    return {name: name.replace("past_key_values", "present") for name in names}


def empty_cache(session: Any) -> Feeds:
    """Return the past keys and values for a first call."""
    ports = [port for port in session.get_inputs() if port.name in cache_pairs(session)]
    return {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), "f") for port in ports}


def step_feeds(tokens: Sequence[int], known: int) -> Feeds:
    """Return a language model's inputs for the tokens after the first `known`."""
    return {
        "input_ids": np.array([tokens[known:]]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(known, len(tokens))[None],
    }


def generator_feeds(name: str, known: int, fresh: int) -> Feeds:
    """Return all the inputs for `fresh` tokens of prose, after `known` that are in the cache."""
    import onnxruntime

    session = onnxruntime.InferenceSession(exported(name, "model"))
    tokens = tokenizer(name).encode(" ".join(sentences())).ids[: known + fresh]
    past, pairs = empty_cache(session), cache_pairs(session)
    if known > 0:
        present = session.run(list(pairs.values()), step_feeds(tokens[:known], 0) | past)
        past = dict(zip(pairs, present, strict=True))
    return step_feeds(tokens, known) | past


def whisper_start() -> list[int]:
    """Return the tokens that ask for an English transcript without times."""
    words = ("startoftranscript", "en", "transcribe", "notimestamps")
    return [tokenizer("whisper").token_to_id(f"<|{word}|>") for word in words]


def whisper_decoder_feeds(is_first: bool) -> Feeds:
    """Return the merged decoder's inputs for its first or its second call on `speech`."""
    import onnxruntime

    encoder = onnxruntime.InferenceSession(exported("whisper", "encoder_model"))
    decoder = onnxruntime.InferenceSession(exported("whisper", "decoder_model_merged"))
    feeds = empty_cache(decoder) | {
        "input_ids": np.array([whisper_start()]),
        "encoder_hidden_states": encoder.run(None, whisper_feeds(speech(16000)))[0],
        "use_cache_branch": np.array([False]),
    }
    if is_first:
        return feeds
    pairs = cache_pairs(decoder)
    logits, *present = decoder.run(["logits", *pairs.values()], feeds)
    following = {"input_ids": logits[:, -1:].argmax(-1), "use_cache_branch": np.array([True])}
    return feeds | dict(zip(pairs, present, strict=True)) | following
