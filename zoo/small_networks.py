"""Architectures that no exporter's library has: for pictures, sound, text lines and points."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Residual(nn.Sequential):
    """Layers whose input is added to their output."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def upscaler() -> nn.Module:
    """Return ESPCN, which triples one plane by a pixel shuffle."""
    return nn.Sequential(
        nn.Conv2d(1, 64, 5, padding=2),
        nn.Tanh(),
        nn.Conv2d(64, 32, 3, padding=1),
        nn.Tanh(),
        nn.Conv2d(32, 9, 3, padding=1),
        nn.PixelShuffle(3),
    )


def stylizer() -> nn.Module:
    """Return a style-transfer network, with reflected padding and instance norms."""

    def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
        return nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")

    def normed(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
        return [conv(inputs, outputs, size, stride), nn.InstanceNorm2d(outputs, affine=True)]

    layers: list[nn.Module] = []
    for sizes in ((3, 32, 9), (32, 64, 3, 2), (64, 128, 3, 2)):
        layers += [*normed(*sizes), nn.ReLU()]
    layers += [Residual(*normed(128, 128), nn.ReLU(), *normed(128, 128)) for _ in range(5)]
    for width in (128, 64):
        layers += [nn.Upsample(scale_factor=2), *normed(width, width // 2), nn.ReLU()]
    return nn.Sequential(*layers, conv(32, 3, 9))


def image_decoder() -> nn.Module:
    """Return a narrow decoder of a latent diffusion model, with group norms."""

    def layer(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)]

    layers: list[nn.Module] = [nn.Conv2d(4, 256, 3, padding=1)]
    for width in (256, 128):
        layers += [Residual(*layer(width, width), *layer(width, width))]
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(width, width // 2, 3, padding=1)]
    return nn.Sequential(*layers, Residual(*layer(64, 64), *layer(64, 64)), *layer(64, 3))


class ChannelAttention(nn.Module):
    """Attention between channels, whose vectors are whole planes."""

    HEADS = 2

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.enter = nn.Sequential(
            nn.Conv2d(width, 3 * width, 1),
            nn.Conv2d(3 * width, 3 * width, 3, padding=1, groups=3 * width),
        )
        self.temperature = nn.Parameter(torch.rand(self.HEADS, 1, 1))
        self.leave = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x.flatten(2).transpose(1, 2)).transpose(1, 2).reshape(x.shape)
        heads = (x.shape[0], self.HEADS, x.shape[1] // self.HEADS, -1)
        queries, keys, values = (part.reshape(heads) for part in self.enter(normed).chunk(3, 1))
        queries, keys = (nn.functional.normalize(part, dim=3) for part in (queries, keys))
        weights = (queries @ keys.transpose(2, 3) * self.temperature).softmax(3)
        return x + self.leave((weights @ values).reshape(x.shape))


def restorer() -> nn.Module:
    """Return two of Restormer's attention blocks, between convolutions."""
    blocks = [ChannelAttention(48) for _ in range(2)]
    return nn.Sequential(nn.Conv2d(3, 48, 3, padding=1), *blocks, nn.Conv2d(48, 3, 3, padding=1))


def generator() -> nn.Module:
    """Return DCGAN's generator, which is all transposed convolutions."""
    layers: list[nn.Module] = [nn.ConvTranspose2d(100, 512, 4)]
    for inputs, outputs in pairwise((512, 256, 128, 64, 3)):
        layers += [nn.BatchNorm2d(inputs), nn.ReLU(), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)]
    return nn.Sequential(*layers, nn.Tanh())


def separator() -> nn.Module:
    """Return a stack of Conv-TasNet, whose depthwise windows are ever more dilated."""

    def block(dilation: int) -> nn.Module:
        window = nn.Conv1d(256, 256, 3, padding=dilation, dilation=dilation, groups=256)
        first, second = ([nn.PReLU(), nn.GroupNorm(1, 256)] for _ in range(2))
        return Residual(nn.Conv1d(128, 256, 1), *first, window, *second, nn.Conv1d(256, 128, 1))

    blocks = [block(2**power) for power in range(8)]
    return nn.Sequential(nn.Conv1d(1, 128, 16, 8), *blocks, nn.ConvTranspose1d(128, 2, 16, 8))


class Spectrogram(nn.Module):
    """The logarithms of 80 bands of a sound's power, as speech models begin."""

    def __init__(self) -> None:
        super().__init__()
        self.window = torch.hann_window(512)
        self.bands = torch.rand(80, 257)

    def forward(self, x: Tensor) -> Tensor:
        bins = torch.stft(x, 512, 160, window=self.window, return_complex=False)
        return (self.bands @ bins.square().sum(3)).log()


class LineReader(nn.Module):
    """CRNN: convolutions over a line of text, then a bidirectional LSTM along it."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for inputs, outputs in pairwise((1, 32, 64, 128, 128)):
            self.features += nn.Sequential(
                nn.Conv2d(inputs, outputs, 3, padding=1),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
                nn.MaxPool2d((2, 2 if outputs < 128 else 1)),
            )
        self.context = nn.LSTM(256, 96, 2, bidirectional=True)
        self.letters = nn.Linear(192, 97)

    def forward(self, x: Tensor) -> Tensor:
        columns = self.features(x).flatten(1, 2).permute(2, 0, 1)
        return self.letters(self.context(columns)[0]).log_softmax(2)


class PointClassifier(nn.Module):
    """DGCNN: each point looks at its nearest neighbours, which are found anew in each layer."""

    NEIGHBOURS = 20

    def __init__(self) -> None:
        super().__init__()
        self.edges = nn.ModuleList(
            nn.Sequential(nn.Conv2d(2 * inputs, outputs, 1), nn.LeakyReLU(0.2))
            for inputs, outputs in pairwise((3, 64, 64, 128))
        )
        self.points = nn.Conv1d(256, 512, 1)
        self.classes = nn.Linear(512, 40)

    def forward(self, x: Tensor) -> Tensor:
        features = []
        for edge in self.edges:
            squares = x.square().sum(1, keepdim=True)
            nearness = 2 * x.transpose(1, 2) @ x - squares - squares.transpose(1, 2)
            near = x[0].T[nearness.topk(self.NEIGHBOURS).indices]
            own = x.transpose(1, 2).unsqueeze(2).expand_as(near)
            x = edge(torch.cat([near - own, own], 3).permute(0, 3, 1, 2)).amax(3)
            features.append(x)
        return self.classes(self.points(torch.cat(features, 1)).amax(2))


class GraphNetwork(nn.Module):
    """Messages that are gathered and summed along the edges of a seeded graph."""

    def __init__(self, nodes: int, edges: int) -> None:
        super().__init__()
        self.sources, self.targets = torch.randint(nodes, (2, edges))
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise((128, 64, 64, 16)))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
            messages = x[self.sources]
            x = x.scatter_add(0, self.targets[:, None].expand_as(messages), messages).relu()
        return x
