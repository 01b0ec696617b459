"""What bench/compare.py times."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import models
import quantized
import zoo


class Case(NamedTuple):
    """A model and its inputs. The target is the faster peer's time over Corten's."""

    name: str
    model: Callable[[], Path]
    feeds: Callable[[], models.Feeds]
    target: float = 1
    tolerance: float = 1e-4  # against ONNX Runtime
    precision: str = "f32"  # asked of Corten
    peer_precision: str = "f32"  # asked of OpenVINO


def _minilm(batch: int, length: int, target: float = 1) -> Case:
    feeds = partial(models.token_feeds, batch, length)
    return Case(f"MiniLM-L6, {batch} x {length}", models.minilm, feeds, target)


def _text(title: str, name: str, file: str = "script", target: float = 1) -> Case:
    def feeds() -> models.Feeds:
        return zoo.text_feeds(name, [" ".join(zoo.sentences())], 128)

    return Case(f"{title}, 1 x 128", partial(zoo.exported, name, file), feeds, target)


def _vision(title: str, name: str, side: int = 224, target: float = 1) -> Case:
    feeds = partial(zoo.photograph_feeds, 1, side, side)
    return Case(f"{title}, {side} x {side}", partial(zoo.exported, name), feeds, target)


def _generator(title: str, name: str, known: int, fresh: int) -> Case:
    what = f"a token after {known}" if known else f"a prompt of {fresh}"
    feeds = partial(zoo.generator_feeds, name, known, fresh)
    return Case(f"{title}, {what}", partial(zoo.exported, name, "model"), feeds)


def _silero(rate: int) -> Case:
    def feeds() -> models.Feeds:
        return zoo.silero_feeds(zoo.speech(rate), rate, 20)

    return Case(f"Silero VAD, {rate // 1000} kHz", zoo.silero, feeds)


def _narrow(case: Case, title: str, target: float, **changes: Any) -> Case:
    # A value that rounds to the next step in one engine changes all that follows a little.
    return case._replace(name=f"{case.name}, {title}", target=target, tolerance=0.15, **changes)


_IMAGE = partial(models.normal_feeds, 1, 3, 224, 224)
_SERIES = partial(models.normal_feeds, 32, 1, 64)
_WHISPER_DECODER = partial(zoo.exported, "whisper", "decoder_model_merged")

_MINILM = _minilm(1, 128, 1.25)
_RESNET = Case("ResNet-50", partial(models.resnet, 50), _IMAGE, 1.35)
_PHOTOGRAPH = _RESNET._replace(feeds=partial(zoo.photograph_feeds, 1, 224, 224))
_MOBILENET = _vision("MobileNetV2", "mobilenet_v2", target=1.3)
_PROMPT = _generator("SmolLM2-135M", "llama", 0, 64)
_TOKEN = _generator("SmolLM2-135M", "llama", 128, 1)
CASES = [
    Case("MLP 64-128-64-8", models.mlp, partial(models.normal_feeds, 1, 64), 4),
    Case("LSTM 64-128, 32 steps", partial(zoo.exported, "lstm"), _SERIES, 2),
    Case("GRU 64-128, 32 steps", partial(zoo.exported, "gru"), _SERIES),
    _vision("MobileNetV3-Small", "mobilenet_v3", target=1.8),
    _MOBILENET,
    Case("ResNet-18", partial(models.resnet, 18), _IMAGE, 2),
    _RESNET,
    _minilm(1, 16, 2),
    _MINILM,
    _minilm(1, 512, 1.2),
    _minilm(16, 128, 1.12),
    _minilm(1, 7),
    _minilm(3, 37),
    Case(
        "MiniLM-L6 float16, 1 x 128",
        zoo.minilm_float16,
        partial(models.token_feeds, 1, 128),
        tolerance=1e-2,  # each engine rounds to float16 at other places
    ),
    _text("BERT-base", "bert", target=1.3),
    _text("BERT-base optimised", "bert", "optimized"),
    _text("DistilBERT", "distilbert", "dynamo"),
    _text("Reranker", "reranker"),
    _vision("ViT-base", "vit"),
    _vision("DETR", "detr", 480),
    _vision("U-Net", "unet", 256),
    _vision("Detector", "yolo", 416),
    _silero(8000),
    _silero(16000),
    Case("Piper, a sentence", zoo.piper, partial(zoo.piper_feeds, zoo.SPOKEN), tolerance=1e-2),
    Case(
        "Whisper-tiny, encoder",
        partial(zoo.exported, "whisper", "encoder_model"),
        lambda: zoo.whisper_feeds(zoo.speech(16000)),
    ),
    Case("Whisper-tiny, first token", _WHISPER_DECODER, partial(zoo.whisper_decoder_feeds, True)),
    Case("Whisper-tiny, next token", _WHISPER_DECODER, partial(zoo.whisper_decoder_feeds, False)),
    _generator("GPT-2", "gpt2", 0, 64),
    _generator("GPT-2", "gpt2", 128, 1),
    _PROMPT,
    _TOKEN,
    _narrow(_MINILM, "dynamic int8 file", 1.8, model=quantized.minilm),
    _narrow(_PHOTOGRAPH, "QDQ file", 1.1, model=quantized.resnet50),
    _narrow(_PHOTOGRAPH, "QLinear file", 1, model=partial(quantized.resnet50, "QOperator")),
    _narrow(_MOBILENET, "QDQ file", 1, model=quantized.mobilenet),
    *(
        _narrow(
            case,
            f"{form} file",
            1,
            model=partial(quantized.decoder, form),
            peer_precision="int8 rows" if "int8" in form else "f32",
        )
        for form in quantized.DECODER_FORMS
        for case in (_PROMPT, _TOKEN)
    ),
    _narrow(_MINILM, "precision bf16", 1.25, precision="bf16", peer_precision="bf16"),
    _narrow(_PHOTOGRAPH, "precision bf16", 1.05, precision="bf16", peer_precision="bf16"),
    _narrow(_MINILM, "precision int8", 2.5, precision="int8"),
    _narrow(_PHOTOGRAPH, "precision int8", 1, precision="int8"),
    *(
        Case(f"Survey: {path.stem}", partial(Path, path), partial(zoo.declared_feeds, path))
        for path in sorted(zoo.EXPORTS.glob("survey/*.onnx"))
    ),
]
