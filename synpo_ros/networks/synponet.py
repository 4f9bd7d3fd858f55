"""SynPo-Net (Su, Rambach et al., Sensors 2021): GoogLeNet, changed to regress a pose."""

import torch
from torch import nn

# GoogLeNet's blocks: 1x1; reduction and 3x3; reduction and 5x5; the pooling branch.
_BLOCKS = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


class _Layers:
    """Makes layers under the switches of the paper's Table 1."""

    def __init__(self, width: float, pooling: bool, normalised: bool) -> None:
        self.width, self.pooling, self.normalised = width, pooling, normalised

    def narrowed(self, channels: int) -> int:
        return max(8 * round(channels * self.width / 8), 8)

    def convolution(
        self, inputs: int, outputs: int, size: int, stride: int = 1, padded: bool = True
    ) -> nn.Sequential:
        padding = size // 2 if padded else 0
        layer = nn.Conv2d(inputs, outputs, size, stride, padding, bias=not self.normalised)
        nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
        normalisation = [nn.BatchNorm2d(outputs)] if self.normalised else []
        return nn.Sequential(layer, *normalisation, nn.ReLU(inplace=True))

    def pool_and_project(self, inputs: int, outputs: int, stride: int) -> nn.Module:
        """Max pooling and the 1x1 convolution after it merge into one 3x3 convolution."""
        if self.pooling:
            return nn.Sequential(nn.MaxPool2d(3, stride, 1), self.convolution(inputs, outputs, 1))
        return self.convolution(inputs, outputs, 3, stride)

    def halve(self, channels: int) -> nn.Module:
        """Max pooling before a block becomes a convolution that keeps the channels."""
        return nn.MaxPool2d(3, 2, 1) if self.pooling else self.convolution(channels, channels, 3, 2)

    def average_and_project(self, inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
        """Average pooling and the 1x1 convolution after it merge in the same way."""
        if self.pooling:
            return nn.Sequential(nn.AvgPool2d(size, stride), self.convolution(inputs, outputs, 1))
        return self.convolution(inputs, outputs, size, stride, padded=False)


class _Inception(nn.Module):
    def __init__(self, layers: _Layers, inputs: int, name: str) -> None:
        super().__init__()
        ones, to_threes, threes, to_fives, fives, pooled = map(layers.narrowed, _BLOCKS[name])
        self.outputs = ones + threes + fives + pooled
        # The three 1x1 convolutions read the same input, and run faster as one.
        self.shares = [ones, to_threes, to_fives]
        self.ones = layers.convolution(inputs, sum(self.shares), 1)
        self.threes = layers.convolution(to_threes, threes, 3)
        self.fives = layers.convolution(to_fives, fives, 5)
        self.pooled = layers.pool_and_project(inputs, pooled, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        ones, threes, fives = self.ones(features).split(self.shares, 1)
        return torch.cat([ones, self.threes(threes), self.fives(fives), self.pooled(features)], 1)


class _Head(nn.Module):
    def __init__(self, gather: nn.Module, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(gather, nn.Flatten(), nn.Linear(inputs, hidden), nn.ReLU())
        self.output = nn.Linear(hidden, outputs)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        hidden = self.hidden(features)
        with torch.autocast(features.device.type, enabled=False):  # a pose needs over eight bits
            return self.output(hidden.float())


class SynpoNet(nn.Module):
    """Returns (N, outputs): the position, then the rotation. In training, one for each head.

    Args:
        side: The side of the square input, in pixels.
        width: The factor on GoogLeNet's channel counts.
        outputs: 6 for so(3), 7 for a quaternion.
        pooling: Keep GoogLeNet's pooling layers.
        adjusted: The paper's "other adjustments": batch normalisation and the extra layers.
    """

    def __init__(
        self,
        side: int = 448,
        width: float = 1.0,
        channels: int = 1,
        outputs: int = 6,
        pooling: bool = False,
        adjusted: bool = True,
    ) -> None:
        super().__init__()
        self.config = {
            "side": side,
            "width": width,
            "channels": channels,
            "outputs": outputs,
            "pooling": pooling,
            "adjusted": adjusted,
        }
        layers = _Layers(width, pooling, adjusted)
        depth = layers.narrowed(64)
        stem = [layers.convolution(channels, depth, 7, 2), layers.pool_and_project(depth, depth, 2)]
        for wider in map(layers.narrowed, (96, 128, 192) if adjusted else (192,)):
            stem.append(layers.convolution(depth, wider, 3))
            depth = wider
        self.stem = nn.Sequential(*stem)

        self.stages, self.heads = nn.ModuleList(), nn.ModuleList()
        for names in (("3a", "3b", "4a"), ("4b", "4c", "4d"), ("4e", "5a", "5b")):
            stage = nn.Sequential()
            for name in names:
                if name.endswith("a"):
                    stage.append(layers.halve(depth))
                stage.append(block := _Inception(layers, depth, name))
                depth = block.outputs
            self.stages.append(stage)
            self.heads.append(_make_head(layers, depth, side, outputs, last="5b" in names))

    def forward(self, image: torch.Tensor) -> torch.Tensor | list[torch.Tensor]:
        features = [self.stem(image)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        if self.training:
            return [head(stage) for head, stage in zip(self.heads, features[1:], strict=True)]
        return self.heads[-1](features[-1])


def _make_head(layers: _Layers, depth: int, side: int, outputs: int, last: bool) -> _Head:
    cells = -(-side // (32 if last else 16))
    size, stride = (min(7, cells), 7) if last else (min(5, cells), 3)
    gathered = layers.narrowed(256 if last else 128)
    gather = layers.average_and_project(depth, gathered, size, stride)
    inputs = gathered * ((cells - size) // stride + 1) ** 2
    return _Head(gather, inputs, layers.narrowed(2048 if last else 1024), outputs)
