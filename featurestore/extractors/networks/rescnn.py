"""ResCNN: six residual blocks, max pooling, and a 1,000-unit layer whose output is the feature."""

import math

from torch import Tensor, nn

WIDTHS = (16, 16, 32, 32, 64, 64)
FEATURES = 1000
_SLOPE = 0.01


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


def _activation() -> nn.Module:
    return nn.LeakyReLU(_SLOPE, inplace=True)


class _Block(nn.Module):
    """A block that widens also halves the resolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.residual = nn.Sequential(
            _convolution(inputs, outputs, 3, stride), _activation(), _convolution(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)
        self.activation = _activation()

    def forward(self, maps: Tensor) -> Tensor:
        result: Tensor = self.activation(self.residual(maps) + self.shortcut(maps))
        return result


class ResCnn(nn.Module):
    """Takes grey images (n, 1, size, size). Its two halves have the names that timm gives them."""

    def __init__(self, size: int, classes: int) -> None:
        super().__init__()
        side = math.ceil(size / 8)
        window = math.ceil(side / 2)
        self.body = nn.Sequential(
            _convolution(1, WIDTHS[0], 3, stride=2),
            _activation(),
            *map(_Block, (WIDTHS[0], *WIDTHS[:-1]), WIDTHS),
            nn.MaxPool2d(window, ceil_mode=True),
            nn.Flatten(),
            nn.Linear(WIDTHS[-1] * math.ceil(side / window) ** 2, FEATURES),
            _activation(),
        )
        self.head = nn.Linear(FEATURES, classes)

    def forward_features(self, images: Tensor) -> Tensor:
        features: Tensor = self.body(images)
        return features

    def forward_head(self, features: Tensor, pre_logits: bool = False) -> Tensor:
        return features if pre_logits else self.head(features)

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))
