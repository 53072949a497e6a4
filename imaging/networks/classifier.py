"""Networks that give a few logits for a whole image: a backbone, pooling and a head."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn

from imaging.networks.backbones import RANDOM, InitialWeights, building, weights_metadata
from imaging.transforms.geometry import radial_distance


class Head(nn.Module):
    """Maps (batch, features) to (batch, outputs) logits: standardisation, then a perceptron in `layers`."""

    mean: Tensor
    std: Tensor

    def __init__(self, features: int, outputs: int, hidden: Sequence[int] = (), dropout: float = 0) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("std", torch.ones(features))
        widths = [features, *hidden]
        layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
        self.layers = nn.Sequential(*layers, nn.Dropout(dropout), nn.Linear(widths[-1], outputs))

    def fit_scaling(self, features: Tensor) -> None:
        """Set the standardisation from a frozen backbone's (images, features) of the training images."""
        self.mean.copy_(features.mean(0))
        self.std.copy_(features.std(0).clamp(min=1e-3 * float(features.std()) + 1e-12))

    def standardise(self, features: Tensor) -> Tensor:
        """Return the input of `layers`."""
        return (features - self.mean).div_(self.std)

    def forward(self, features: Tensor) -> Tensor:
        """Return (batch, outputs) logits for (batch, features)."""
        return self.layers(self.standardise(features))


class Classifier(nn.Module):
    """Maps (batch, 3, size, size) normalised images to (batch, outputs) logits.

    Args:
        backbone: Gives (batch, features), or with `stages` a timm network whose feature maps are pooled here.
        size: The side of the input, in pixels.
        outputs: The number of logits. None adds no head, for a backbone that gives logits itself.
        hidden, dropout: The head's hidden widths, and the dropout before its last layer.
        stages: None takes the backbone's own pooling. Otherwise `pool_centre` pools these stages, or the
            last feature map if there are none.
    """

    backbone: Any
    typical: Tensor  # (2, features): the mean and SD of the training images' features

    def __init__(
        self,
        backbone: nn.Module,
        size: int,
        outputs: int | None = None,
        hidden: Sequence[int] = (),
        dropout: float = 0,
        stages: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.backbone, self.stages = backbone, stages
        with torch.no_grad():
            (features,) = self.eval().features(torch.zeros(1, 3, size, size)).shape[1:]
        self.head = Head(features, outputs, hidden, dropout) if outputs else nn.Identity()
        self.register_buffer("typical", torch.ones(2, features))
        self.train()

    def features(self, images: Tensor) -> Tensor:
        """Return the head's input, shape (batch, features)."""
        if self.stages is None:
            return self.backbone(images).float()
        if not self.stages:
            return pool_centre(self.backbone.forward_features(images))
        maps = self.backbone.forward_intermediates(
            images, indices=list(self.stages), norm=True, stop_early=True, intermediates_only=True
        )
        # Only a transformer's stages are of one width. Of other networks, the last alone counts.
        return torch.stack([pool_centre(each) for each in maps if each.shape[1] == maps[-1].shape[1]]).mean(0)

    def forward(self, images: Tensor) -> Tensor:
        """Return (batch, outputs) logits for (batch, 3, size, size) normalised images."""
        return self.head(self.features(images))

    def fit_novelty(self, features: Tensor) -> None:
        """Store the mean and SD of the training images' (images, features)."""
        variance = features.var(0)
        # A feature that barely varies in training must not decide alone.
        spread = (variance + 0.05 * variance.mean() + 1e-12).sqrt()
        self.typical.copy_(torch.stack([features.mean(0), spread]))

    def z_scores(self, features: Tensor) -> Tensor:
        """Return (batch, features) as z-scores against the training images."""
        return (features - self.typical[0]) / self.typical[1]

    def novelty(self, features: Tensor) -> Tensor:
        """Return the RMS z-score of each feature vector, shape (batch,). Training images score about 1."""
        return self.z_scores(features).square().mean(1).sqrt()


def timm_backbone(
    name: str, size: int, stage: int | None = None, span: int = 1, weights: InitialWeights = RANDOM
) -> tuple[nn.Module, list[int] | None]:
    """Return a timm network without its classifier, and the `stages` for `Classifier`.

    With a `stage`, the network is cut off after it, and the `span` stages up to it are pooled.
    """
    sized: dict[str, Any] = {"img_size": size} if weights_metadata(name).fixed_input_size else {}
    options = weights.options | sized
    with building(name, weights):
        backbone: Any = timm.create_model(name, pretrained=weights.has_weights, num_classes=0, **options)
    if stage is None:
        return backbone, None
    if hasattr(backbone, "prune_intermediate_layers"):
        last = backbone.prune_intermediate_layers([stage])[0]
        return backbone, list(range(max(0, last + 1 - span), last + 1))
    if stage != -1:
        raise ValueError("model.stage needs a backbone with stages")
    return backbone, []


def plain_cnn(
    widths: Sequence[int], kernels: Sequence[int], depth: int = 1, batch_norm: bool = True, pool: bool = True
) -> nn.Module:
    """Return blocks of `depth` convolutions and a max pooling, then global pooling if `pool`, flattened."""
    layers: list[nn.Module] = []
    channels = 3
    for width, kernel in zip(widths, kernels, strict=True):
        for _ in range(depth):
            convolution, channels = nn.Conv2d(channels, width, kernel, padding=kernel // 2), width
            nn.init.kaiming_normal_(convolution.weight)
            layers += [convolution, *([nn.BatchNorm2d(width)] if batch_norm else []), nn.ReLU()]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, *([nn.AdaptiveAvgPool2d(1)] if pool else []), nn.Flatten())


def pool_centre(maps: Tensor) -> Tensor:
    """Return each channel's mean and SD within a central disc: (batch, C, height, width) to (batch, 2C).

    The disc leaves out debris in the corners, and the SD tells a cavity with an inner cell mass
    from an even ball of cells.
    """
    maps = maps.float()
    weights = torch.sigmoid(15 * (0.75 - radial_distance(maps)))
    weights = weights / weights.sum()
    mean = (maps * weights).sum((2, 3))
    variance = ((maps - mean[..., None, None]) ** 2 * weights).sum((2, 3))
    return torch.cat([mean, variance.clamp(min=1e-8).sqrt()], 1)  # ONNX would drop so small a summand
