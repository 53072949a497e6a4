"""A timm backbone, pooling, and a head over the fine classes."""

from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn

from imaging.config.settings import PLAIN, Architecture, Preprocessing
from imaging.networks.backbones import RANDOM, Normalise, Start, building, weights_metadata
from imaging.transforms.geometry import radial_distance, turn

CACHED_PIXELS = 400_000  # a larger batch outgrows the processor's cache, and is slower


class Head(nn.Module):
    """(batch, features) to (batch, classes) logits."""

    mean: Tensor
    std: Tensor
    takes_scaled = False  # while it is fitted, since scaling would be most of each step

    def __init__(self, features: int, classes: int, architecture: Architecture) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("std", torch.ones(features))
        widths = [features, *architecture.hidden]
        hidden = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
        self.layers = nn.Sequential(*hidden, nn.Dropout(architecture.dropout), nn.Linear(widths[-1], classes))

    def standardise(self, features: Tensor) -> None:
        """Sets the scaling from a frozen backbone's features of the training images."""
        self.mean.copy_(features.mean(0))
        self.std.copy_(features.std(0).clamp(min=1e-3 * float(features.std()) + 1e-12))

    def scale_(self, features: Tensor) -> Tensor:
        return features.sub_(self.mean).div_(self.std)

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features if self.takes_scaled else self.scale_(features.clone()))


class Classifier(nn.Module):
    """(batch, 1 or 3, size, size) pixels from 0 to 255, to (batch, classes) logits."""

    backbone: Any
    typical: Tensor  # the mean and spread of the training images' features

    def __init__(
        self, architecture: Architecture, preprocessing: Preprocessing, classes: int, start: Start = RANDOM
    ) -> None:
        super().__init__()
        self.architecture = architecture
        name, size = architecture.backbone, preprocessing.size
        self.normalise = Normalise(preprocessing.normalise, name)
        options: dict[str, Any] = start.options | (
            {"img_size": size} if weights_metadata(name).fixed_input_size else {}
        )
        with building(name, start):
            self.backbone = (
                plain_cnn(architecture)
                if name == PLAIN
                else timm.create_model(name, pretrained=start.has_weights, num_classes=0, **options)
            )
        with building(name, RANDOM), torch.no_grad():
            if architecture.pooling == "centre" and hasattr(self.backbone, "prune_intermediate_layers"):
                last = self.backbone.prune_intermediate_layers([architecture.stage])[0]
                self.stages = list(range(max(0, last + 1 - architecture.span), last + 1))
            elif architecture.stage != -1:
                raise ValueError("model.stage needs model.pooling=centre and a backbone with stages")
            else:
                self.stages = []
            features = self.eval().features(torch.zeros(1, 1, size, size)).shape[1]
        self.head = Head(features, classes, architecture)
        self.register_buffer("typical", torch.ones(2, features))
        self.train()

    def features(self, pixels: Tensor) -> Tensor:
        if torch.compiler.is_exporting() or torch.is_grad_enabled() or self.training or not pixels.is_cpu:
            return self._features(pixels)
        return torch.cat([*map(self._features, pixels.split(max(1, CACHED_PIXELS // pixels.shape[2] ** 2)))])

    def _features(self, pixels: Tensor) -> Tensor:
        images = self.normalise(pixels)
        if self.architecture.pooling != "centre":
            return self.backbone(images).float()
        if not self.stages:
            return pool_centre(self.backbone.forward_features(images))
        maps = self.backbone.forward_intermediates(
            images, indices=self.stages, norm=True, stop_early=True, intermediates_only=True
        )
        # Only a transformer's stages are of one width. Of other networks, the last alone counts.
        return torch.stack([pool_centre(each) for each in maps if each.shape[1] == maps[-1].shape[1]]).mean(0)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels))

    def test_features(self, pixels: Tensor) -> Tensor:
        """(batch, test views, features)."""
        views = self.architecture.test_views
        turned = torch.stack([turn(pixels, view) for view in range(views)], 1)
        return self.features(turned.flatten(0, 1)).unflatten(0, (-1, views))

    def remember(self, features: Tensor) -> None:
        variance = features.var(0)
        # A feature that barely varies in training must not decide alone.
        self.typical.copy_(
            torch.stack([features.mean(0), (variance + 0.05 * variance.mean() + 1e-12).sqrt()])
        )

    def standardised(self, features: Tensor) -> Tensor:
        return (features - self.typical[0]) / self.typical[1]

    def distance(self, features: Tensor) -> Tensor:
        """From the training images, where it is about 1."""
        return self.standardised(features).square().mean(1).sqrt()


def plain_cnn(architecture: Architecture) -> Any:
    """Blocks of convolutions, each followed by pooling."""
    layers: list[nn.Module] = []
    channels = 3
    for width, kernel in zip(architecture.widths, architecture.kernels, strict=True):
        for _ in range(architecture.depth):
            convolution, channels = nn.Conv2d(channels, width, kernel, padding=kernel // 2), width
            nn.init.kaiming_normal_(convolution.weight)
            layers += [convolution, *[nn.BatchNorm2d(width)] * architecture.batch_norm, nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(
        *layers, *[nn.AdaptiveAvgPool2d(1)] * (architecture.pooling == "native"), nn.Flatten()
    )


def pool_centre(maps: Tensor) -> Tensor:
    """(batch, channels, height, width) to each channel's mean and spread over the central disc.

    The disc leaves out debris in the corners, and the spread tells a cavity with an inner cell mass
    from an even ball of cells.
    """
    maps = maps.float()
    weights = torch.sigmoid(15 * (0.75 - radial_distance(maps)))
    weights = weights / weights.sum()
    mean = (maps * weights).sum((2, 3))
    variance = ((maps - mean[..., None, None]) ** 2 * weights).sum((2, 3))
    return torch.cat([mean, variance.clamp(min=1e-8).sqrt()], 1)  # ONNX would drop so small a summand
