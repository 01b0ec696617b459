"""The zoo's own PyTorch modules: wrappers that fix a model's signature, a U-Net and a detector."""

from typing import Any

import torch
import torchvision
from torch import Tensor, nn


class Outputs(nn.Module):
    """A model of one input, cut down to its first outputs."""

    def __init__(self, model: nn.Module, count: int) -> None:
        super().__init__()
        self.model = model
        self.count = count

    def forward(self, x: Tensor) -> Any:
        return tuple(self.model(x)[: self.count])


class TextEncoder(nn.Module):
    """An encoder without segments, which gives its first output."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.model(input_ids, attention_mask)[0]


class PairEncoder(nn.Module):
    """An encoder with segments, which gives its first output."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Tensor:
        return self.model(input_ids, attention_mask, token_type_ids)[0]


def settled(model: nn.Module, x: Tensor) -> nn.Module:
    """Give a seeded model's norms the statistics of `x`, or its signal would fade or explode."""
    for module in model.eval().modules():
        if isinstance(module, (nn.BatchNorm2d, nn.BatchNorm3d)):
            module.train().momentum = 1
    model(x if x.ndim == 2 else torch.cat([x, -x]))
    return model.eval()


def _layer(inputs: int, outputs: int, activation: Any, size: int = 3, **options: int) -> nn.Module:
    padding = size // 2 * options.get("dilation", 1)
    conv = nn.Conv2d(inputs, outputs, size, padding=padding, **options)
    nn.init.kaiming_normal_(conv.weight)
    return nn.Sequential(conv, activation())


class UNet(nn.Module):
    """Three levels, with a dilated bottom. It rises by transposed convolution, then bilinearly."""

    def __init__(self) -> None:
        super().__init__()

        def pair(inputs: int, outputs: int, dilation: int = 1) -> nn.Module:
            second = _layer(outputs, outputs, nn.ReLU, dilation=dilation)
            return nn.Sequential(_layer(inputs, outputs, nn.ReLU), second)

        self.down = nn.ModuleList([pair(3, 32), pair(32, 64), pair(64, 128, dilation=2)])
        self.widen = nn.ConvTranspose2d(128, 64, 2, stride=2)
        self.up = nn.ModuleList([pair(128, 64), pair(96, 32)])
        self.classes = nn.Conv2d(32, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.down[0](x)
        middle = self.down[1](nn.functional.max_pool2d(fine, 2))
        coarse = self.down[2](nn.functional.max_pool2d(middle, 2))
        x = self.up[0](torch.cat([self.widen(coarse), middle], 1))
        x = nn.functional.interpolate(x, scale_factor=2, mode="bilinear")
        return self.classes(self.up[1](torch.cat([x, fine], 1))).softmax(1)


class _SplitBlock(nn.Module):
    """Half of the channels pass a residual pair, and all stages are joined."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = _layer(inputs, outputs, nn.SiLU, 1)
        self.inner = nn.Sequential(_layer(half, half, nn.SiLU), _layer(half, half, nn.SiLU))
        self.leave = _layer(3 * half, outputs, nn.SiLU, 1)

    def forward(self, x: Tensor) -> Tensor:
        kept, passed = self.enter(x).chunk(2, 1)
        return self.leave(torch.cat([kept, passed, passed + self.inner(passed)], 1))


class Detector(nn.Module):
    """In the style of YOLO: a pyramid of features, boxes decoded on a grid, and suppression."""

    CLASSES = 80

    def __init__(self) -> None:
        super().__init__()

        def stage(inputs: int, outputs: int) -> nn.Module:
            shrink = _layer(inputs, outputs, nn.SiLU, stride=2)
            return nn.Sequential(shrink, _SplitBlock(outputs, outputs))

        stem = nn.Sequential(_layer(3, 16, nn.SiLU, stride=2), stage(16, 32), stage(32, 64))
        self.stages = nn.ModuleList([stem, stage(64, 128), stage(128, 256)])
        self.pyramid = _layer(3 * 256, 256, nn.SiLU, 1)
        self.merges = nn.ModuleList([_SplitBlock(256 + 128, 128), _SplitBlock(128 + 64, 64)])
        self.heads = nn.ModuleList(
            nn.Sequential(_layer(width, 64, nn.SiLU), nn.Conv2d(64, 4 + self.CLASSES, 1))
            for width in (256, 128, 64)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = [x := stage(x) for stage in self.stages]
        pooled = nn.functional.max_pool2d(x, 5, 1, 2)
        x = self.pyramid(torch.cat([x, pooled, nn.functional.max_pool2d(pooled, 5, 1, 2)], 1))
        found = [self._decode(self.heads[0](x), 32)]
        for level, merge in enumerate(self.merges):
            x = nn.functional.interpolate(x, scale_factor=2)
            x = merge(torch.cat([x, features[1 - level]], 1))
            found.append(self._decode(self.heads[1 + level](x), 16 >> level))
        boxes, chances = torch.cat(found, 1).T.split([4, self.CLASSES], 1)
        scores, classes = chances.max(1)
        scores, best = scores.topk(300)
        # In the grid's order, so that two scores that nearly tie cannot swap.
        kept = best[torchvision.ops.nms(boxes[best], scores, 0.45)].sort().values
        return boxes[kept], chances[kept].amax(1), classes[kept]

    @staticmethod
    def _decode(raw: Tensor, stride: int) -> Tensor:
        rows, columns = torch.meshgrid(*map(torch.arange, raw.shape[2:]), indexing="ij")
        centres = torch.stack([columns, rows]).flatten(1) + 0.5
        values = (raw[0].flatten(1) / 8).sigmoid()  # seeded weights would saturate it
        corners = torch.cat([centres - 4 * values[:2], centres + 4 * values[2:4]]) * stride
        return torch.cat([corners, values[4:]])
