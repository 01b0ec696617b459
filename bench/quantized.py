"""Quantized files, as ONNX Runtime's quantizers write them."""

import logging
from collections.abc import Callable
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download

import models
import zoo

logging.disable(logging.WARNING)  # the quantizers write a line for each node

DECODER_FORMS = ("dynamic int8", "4-bit", "4-bit by int8", "8-bit")


def minilm() -> Path:
    """Return the dynamic int8 file of Xenova/all-MiniLM-L6-v2, unchanged."""
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))


class _Photographs:
    def __init__(self) -> None:
        self._feeds = (zoo.photograph_feeds(1, 224, 224, index) for index in range(8))

    def get_next(self) -> models.Feeds | None:
        return next(self._feeds, None)


def _static(name: str, source: Callable[[], Path], form: str) -> Path:
    from onnxruntime import quantization

    def write(path: Path) -> None:
        quantization.quantize_static(
            source(),
            path,
            _Photographs(),
            quant_format=quantization.QuantFormat[form],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    return models.made(f"{name}_{form}", write)


def resnet50(form: str = "QDQ") -> Path:
    """Return ResNet-50 in static int8, in the form QDQ or QOperator."""
    return _static("resnet50", lambda: models.resnet(50), form)


def mobilenet(form: str = "QDQ") -> Path:
    """Return MobileNetV2 likewise."""
    return _static("mobilenet_v2", lambda: zoo.exported("mobilenet_v2"), form)


def decoder(form: str) -> Path:
    """Return SmolLM2-135M in one of DECODER_FORMS."""
    from onnxruntime.quantization import matmul_nbits_quantizer, quantize_dynamic

    def write(path: Path) -> None:
        source = zoo.exported("llama", "model")
        if form == "dynamic int8":
            quantize_dynamic(source, path, per_channel=True)
            return
        level = 4 if form.endswith("by int8") else None
        quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(
            onnx.load(source), bits=int(form[0]), block_size=32, accuracy_level=level
        )
        quantizer.process()
        onnx.save(quantizer.model.model, path)

    return models.made(f"llama_{form.replace(' ', '_')}", write)
