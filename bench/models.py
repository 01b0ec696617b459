"""Gets or builds the models that the benchmarks and the real-model tests use."""

import os
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

FOLDER = Path(os.environ.get("CORTEN_MODELS", Path(__file__).parents[1] / "build" / "models"))

Feeds = dict[str, NDArray[Any]]


def made(name: str, write: Callable[[Path], object]) -> Path:
    """Return the model of this name, after having it written unless that was done before."""
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        write(path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    return path


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def node(self, op: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._weight(value) for value in inputs]
        output = f"{op.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [output], **attributes))
        return output

    def _weight(self, array: NDArray[Any]) -> str:
        name = f"weight{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(array.astype(np.float32), name))
        return name

    def save(self, path: Path, input_shape: list[int | str], classes: int) -> Path:
        self.nodes[-1].output[0] = "y"
        graph = helper.make_graph(
            self.nodes,
            path.stem,
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", classes])],
            self.weights,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path.with_suffix(".partial"))
        return path.with_suffix(".partial").replace(path)


def minilm() -> Path:
    """Return Xenova/all-MiniLM-L6-v2, unchanged."""
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def mlp(widths: tuple[int, ...] = (64, 128, 64, 8)) -> Path:
    """Return a perceptron with seeded weights."""
    random = np.random.default_rng(0)
    writer = _Writer()
    x = "x"
    for layer, (fan_in, fan_out) in enumerate(pairwise(widths)):
        weights = random.normal(size=(fan_out, fan_in)) / fan_in**0.5
        x = writer.node("Relu", x) if layer > 0 else x
        x = writer.node("Gemm", x, weights, random.normal(size=fan_out), transB=1)
    return writer.save(FOLDER / "mlp.onnx", ["batch", widths[0]], widths[-1])


def resnet(depth: int) -> Path:
    """Return timm's trained ResNet, its batch norms folded as torch.onnx.export folds them."""
    path = FOLDER / f"resnet{depth}.onnx"
    if path.exists():
        return path
    trained = load_file(hf_hub_download(f"timm/resnet{depth}.a1_in1k", "model.safetensors"))
    writer = _Writer()

    def conv(x: str, name: str, norm: str, stride: int) -> str:
        scale = trained[f"{norm}.weight"] / np.sqrt(trained[f"{norm}.running_var"] + 1e-5)
        weights = trained[f"{name}.weight"] * scale[:, None, None, None]
        bias = trained[f"{norm}.bias"] - trained[f"{norm}.running_mean"] * scale
        pads = [weights.shape[2] // 2] * 4
        return writer.node("Conv", x, weights, bias, strides=[stride] * 2, pads=pads)

    def block(x: str, name: str, stride: int) -> str:
        count = 3 if f"{name}.conv3.weight" in trained else 2
        y = x
        for index in range(1, count + 1):
            y = writer.node("Relu", y) if index > 1 else y
            step = stride if index == count - 1 else 1
            y = conv(y, f"{name}.conv{index}", f"{name}.bn{index}", step)
        if f"{name}.downsample.0.weight" in trained:
            x = conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return writer.node("Relu", writer.node("Add", y, x))

    x = writer.node("Relu", conv("x", "conv1", "bn1", 2))
    x = writer.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for name in sorted({key[:8] for key in trained if key.startswith("layer")}):
        x = block(x, name, 2 if name.endswith(".0") and name != "layer1.0" else 1)
    x = writer.node("Flatten", writer.node("GlobalAveragePool", x))
    writer.node("Gemm", x, trained["fc.weight"], trained["fc.bias"], transB=1)
    return writer.save(path, ["batch", 3, 224, 224], 1000)


def token_feeds(batch: int, length: int) -> Feeds:
    """Return seeded inputs for a BERT encoder. Rows after the first are padded."""
    random = np.random.default_rng(0)
    lengths = np.append(length, random.integers(length // 2 + 1, length + 1, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    tokens = random.integers(1, 1000, (batch, length)) * mask
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def normal_feeds(*shape: int) -> Feeds:
    """Return a seeded input named x."""
    return {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
