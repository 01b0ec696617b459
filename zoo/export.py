"""Exports the zoo's PyTorch models to ONNX, as their users would. It runs beside PyTorch.

Those that have no trained weights on the hub get seeded ones.
"""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import networks
import onnx
import timm
import torch
import transformers
from onnxruntime.transformers import optimizer
from optimum.exporters.onnx import main_export

Axes = Mapping[str, Mapping[int, str]]
IMAGE_AXES = {"x": {0: "batch", 2: "height", 3: "width"}}


def export_both_ways(model: Any, inputs: tuple[Any, ...], axes: Axes, folder: Path) -> None:
    """Write script.onnx and dynamo.onnx, one by each of PyTorch's exporters."""
    for exporter in ("script", "dynamo"):
        dynamo = exporter == "dynamo"
        dynamic = {"dynamic_shapes": tuple(axes.values())} if dynamo else {"dynamic_axes": axes}
        torch.onnx.export(
            model.eval(),
            inputs,
            folder / f"{exporter}.onnx",
            input_names=list(axes),
            opset_version=18 if dynamo else 17,
            dynamo=dynamo,
            **dynamic,
        )


def encoder(kind: Any, repository: str, folder: Path) -> None:
    """Export a text encoder, and pass it through ONNX Runtime's transformer optimiser."""
    model = kind.from_pretrained(repository, attn_implementation="eager")
    mask = (torch.arange(9) < torch.tensor([[9], [5]])).long()
    inputs = {"input_ids": torch.randint(0, 1000, (2, 9)), "attention_mask": mask}
    wrapper: Any = networks.TextEncoder
    if hasattr(model.config, "type_vocab_size"):
        inputs["token_type_ids"] = torch.zeros_like(mask)
        wrapper = networks.PairEncoder
    axes = {name: {0: "batch", 1: "length"} for name in inputs}
    export_both_ways(wrapper(model), tuple(inputs.values()), axes, folder)
    fused = optimizer.optimize_model(str(folder / "script.onnx"), "bert", opt_level=0)
    onnx.save(fused.model, folder / "optimized.onnx")


def vision(make: Callable[[], Any], axes: Axes, folder: Path) -> None:
    """Export a model that takes one image tensor."""
    torch.manual_seed(0)
    export_both_ways(make(), (torch.randn(2 if 0 in axes["x"] else 1, 3, 224, 224),), axes, folder)


def recurrent(kind: Any, folder: Path) -> None:
    """Export two layers of 128 units, over 64 features."""
    torch.manual_seed(0)
    torch.onnx.export(
        networks.Outputs(kind(64, 128, 2), 1).eval(),
        (torch.randn(32, 1, 64),),
        folder / "script.onnx",
        input_names=["x"],
        dynamic_axes={"x": {0: "steps", 1: "batch"}},
        dynamo=False,
    )


def with_cache(repository: str, task: str, folder: Path) -> None:
    """Export a generator with Optimum, which also merges a decoder's two forms."""
    main_export(repository, folder, task=f"{task}-with-past", do_validation=False)


def pretrained(kind: Any, repository: str, outputs: int, **options: Any) -> Callable[[], Any]:
    """Return a maker of a model from the hub that gives its first outputs."""
    return lambda: networks.Outputs(kind.from_pretrained(repository, **options), outputs)


CLASSIFIER = transformers.AutoModelForSequenceClassification
EXPORTS: dict[str, Callable[[Path], None]] = {
    "bert": partial(encoder, transformers.AutoModel, "google-bert/bert-base-uncased"),
    "distilbert": partial(
        encoder, CLASSIFIER, "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    ),
    "reranker": partial(encoder, CLASSIFIER, "cross-encoder/ms-marco-MiniLM-L6-v2"),
    "mobilenet_v2": partial(
        vision, partial(timm.create_model, "mobilenetv2_100.ra_in1k", True), IMAGE_AXES
    ),
    "mobilenet_v3": partial(
        vision, partial(timm.create_model, "mobilenetv3_small_100.lamb_in1k", True), IMAGE_AXES
    ),
    "vit": partial(
        vision,
        pretrained(transformers.ViTForImageClassification, "google/vit-base-patch16-224", 1),
        {"x": {0: "batch"}},
    ),
    "detr": partial(
        vision,
        pretrained(
            transformers.DetrForObjectDetection,
            "facebook/detr-resnet-50",
            2,
            use_pretrained_backbone=False,
        ),
        IMAGE_AXES,
    ),
    "unet": partial(vision, networks.UNet, IMAGE_AXES),
    "yolo": partial(vision, networks.Detector, {"x": {2: "height", 3: "width"}}),
    "lstm": partial(recurrent, torch.nn.LSTM),
    "gru": partial(recurrent, torch.nn.GRU),
    "whisper": partial(with_cache, "openai/whisper-tiny", "automatic-speech-recognition"),
    "gpt2": partial(with_cache, "openai-community/gpt2", "text-generation"),
    "llama": partial(with_cache, "HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation"),
}


def main(root: Path, names: list[str]) -> None:
    """Export the named models, or all, unless their folders exist."""
    for name in names or EXPORTS:
        if not (root / name).exists():
            unfinished = root / f"{name}.partial"
            unfinished.mkdir(parents=True, exist_ok=True)
            EXPORTS[name](unfinished)
            unfinished.rename(root / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
