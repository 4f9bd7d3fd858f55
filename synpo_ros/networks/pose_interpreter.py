"""The pose interpreter (Wu et al., 2018): ResNet-18 without global pooling, and two heads."""

import torch
from torch import nn

_HIDDEN = 256


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.path = nn.Sequential(
            _convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            _convolution(outputs, outputs, 3, 1),
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.path(features) + self.shortcut(features))


class PoseInterpreter(nn.Module):
    """Maps an edge image to a position, unit quaternions (w, x, y, z) and, if several, logits.

    The defaults are the published network.

    Args:
        width, height: The image's size in pixels.
        channels: The first stage's channel count, which each later stage doubles.
        guesses: The number of quaternions. Each covers the orientations near its own anchor.
    """

    def __init__(
        self, width: int = 320, height: int = 240, channels: int = 64, guesses: int = 1
    ) -> None:
        super().__init__()
        self.config = {"width": width, "height": height, "channels": channels, "guesses": guesses}
        layers = [_convolution(1, channels, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
        depth = channels
        for factor in (1, 1, 2, 2, 4, 4, 8, 8):
            layers.append(_Block(depth, factor * channels))
            depth = factor * channels
        self.features = nn.Sequential(*layers)
        self.shared = nn.Linear(depth * -(-width // 32) * -(-height // 32), _HIDDEN)
        self.position = nn.Linear(_HIDDEN, 3)
        self.orientation = nn.Linear(_HIDDEN, 4 * guesses)
        self.choice = nn.Linear(_HIDDEN, guesses) if guesses > 1 else None

    @property
    def heads(self) -> list[nn.Linear]:
        return [head for head in (self.position, self.orientation, self.choice) if head is not None]

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        hidden = torch.relu(self.shared(self.features(image).flatten(1))).float()
        # Half precision would round a distance to a part in 250.
        with torch.autocast(hidden.device.type, enabled=False):
            outputs = [head(hidden) for head in self.heads]
        quaternions = outputs[1].reshape(-1, self.config["guesses"], 4)
        outputs[1] = nn.functional.normalize(quaternions, dim=2).flatten(1)
        return torch.cat(outputs, 1)
