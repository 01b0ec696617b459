"""Exports architectures that Corten was not tuned for, with seeded weights: survey.py FOLDER

bench/cases.py times whatever this has written.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import networks
import small_networks as small
import timm
import torch
import torchvision
import transformers
from torchvision import models

IMAGE = (1, 3, 224, 224)
TOKENS = (1, 128)


def transformer(name: str, **options: Any) -> Any:
    """Return the bare model of a family, in its default size unless told otherwise."""
    config = transformers.AutoConfig.for_model(name, **options)
    return networks.Outputs(transformers.AutoModel.from_config(config), 1)


def segmenter() -> Any:
    """Return DeepLabV3 on MobileNetV3."""
    model = models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    model.register_forward_hook(lambda _module, _inputs, outputs: outputs["out"])
    return model


SURVEY: dict[str, tuple[Any, tuple[int, ...]]] = {
    "EfficientNet-B0": (models.efficientnet_b0, IMAGE),
    "ConvNeXt-T": (models.convnext_tiny, IMAGE),
    "DenseNet-121": (models.densenet121, IMAGE),
    "ShuffleNetV2": (models.shufflenet_v2_x1_0, IMAGE),
    "RegNetY-400MF": (models.regnet_y_400mf, IMAGE),
    "Swin-T": (models.swin_t, IMAGE),
    "Inception-v3": (partial(timm.create_model, "inception_v3"), (1, 3, 299, 299)),
    "DeepLabV3": (segmenter, (1, 3, 320, 320)),
    "ALBERT": (
        partial(
            transformer, "albert", hidden_size=768, num_attention_heads=12, intermediate_size=3072
        ),
        TOKENS,
    ),
    "wav2vec2": (partial(transformer, "wav2vec2"), (1, 32000)),
    "VGG-11": (models.vgg11_bn, IMAGE),
    "SqueezeNet": (models.squeezenet1_1, IMAGE),
    "ResNeXt-50": (models.resnext50_32x4d, IMAGE),
    "GhostNet": (partial(timm.create_model, "ghostnet_100"), IMAGE),
    "MobileViT-XS": (partial(timm.create_model, "mobilevit_xs"), (1, 3, 256, 256)),
    "MLP-Mixer-S": (partial(timm.create_model, "mixer_s16_224"), IMAGE),
    "R(2+1)D-18": (torchvision.models.video.r2plus1d_18, (1, 3, 8, 56, 56)),
    "SegFormer-B0": (partial(transformer, "segformer"), (1, 3, 256, 256)),
    "DeBERTa-v2": (
        partial(
            transformer,
            "deberta-v2",
            hidden_size=384,
            num_hidden_layers=6,
            num_attention_heads=6,
            intermediate_size=1536,
            vocab_size=1000,
            relative_attention=True,
            pos_att_type=["p2c", "c2p"],
            position_buckets=256,
        ),
        TOKENS,
    ),
    "MobileBERT": (partial(transformer, "mobilebert", normalization_type="layer_norm"), TOKENS),
    "ResNeSt-14": (partial(timm.create_model, "resnest14d"), IMAGE),
    "EdgeNeXt-XXS": (partial(timm.create_model, "edgenext_xx_small"), (1, 3, 256, 256)),
    "Swin2SR": (
        partial(transformer, "swin2sr", embed_dim=60, depths=[2, 2], num_heads=[6, 6]),
        (1, 3, 64, 64),
    ),
    "Conformer": (
        partial(
            transformer,
            "wav2vec2-bert",
            hidden_size=256,
            num_hidden_layers=4,
            num_attention_heads=4,
            intermediate_size=1024,
        ),
        (1, 200, 160),
    ),
    "Mamba": (
        partial(
            transformer,
            "mamba",
            hidden_size=256,
            num_hidden_layers=2,
            vocab_size=1000,
            use_cache=False,
        ),
        TOKENS,
    ),
    "ESPCN": (small.upscaler, (1, 1, 224, 224)),
    "Style transfer": (small.stylizer, IMAGE),
    "Latent decoder": (small.image_decoder, (1, 4, 32, 32)),
    "Restormer": (small.restorer, (1, 3, 128, 128)),
    "DCGAN": (small.generator, (4, 100, 1, 1)),
    "Conv-TasNet": (small.separator, (1, 1, 16000)),
    "Spectrogram": (small.Spectrogram, (1, 80000)),
    "CRNN": (small.LineReader, (1, 1, 32, 320)),
    "DGCNN": (small.PointClassifier, (1, 3, 1024)),
    "Graph network": (partial(small.GraphNetwork, 2708, 10556), (2708, 128)),
}


def main(folder: Path) -> None:
    """Export each that is not there yet."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, (make, shape) in SURVEY.items():
        if (path := folder / f"{name}.onnx").exists():
            continue
        torch.manual_seed(0)
        x = torch.randint(1, 1000, shape) if shape == TOKENS else torch.randn(shape)
        model = networks.settled(make(), x)
        torch.onnx.export(model.eval(), (x,), folder / "partial", input_names=["x"], dynamo=False)
        (folder / "partial").rename(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
