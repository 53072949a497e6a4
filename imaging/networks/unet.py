"""U-Nets."""

import logging
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from imaging.networks.backbones import RANDOM, InitialWeights, building
from imaging.progress import log_level


class Segmenter(nn.Module):
    """Maps (batch, 3, size, size) normalised images to (batch, outputs, size, size) logits with `unet`."""

    def __init__(self, unet: nn.Module) -> None:
        super().__init__()
        self.unet = unet

    @property
    def backbone(self) -> nn.Module:
        """The encoder, which may train at its own rate."""
        return getattr(self.unet, "encoder", self.unet)

    def forward(self, images: Tensor) -> Tensor:
        """Return (batch, outputs, size, size) logits, also if `unet` leaves out a single channel's axis."""
        logits = self.unet(images)
        return logits if logits.ndim == 4 else logits[:, None]


class SegmenterWithCentres(Segmenter):
    """Adds a last map, of the objects' centres, to a U-Net from `timm_unet`.

    It has its own `head`, so that `unet` stays a plain segmenter whose weights load elsewhere.
    """

    def __init__(self, unet: nn.Module, width: int) -> None:
        super().__init__(unet)
        self.head = nn.Conv2d(width, 1, 3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        unet: Any = self.unet
        features = unet.decoder(unet.encoder(images))
        # One convolution for both heads, since each alone takes as long.
        heads = unet.segmentation_head[0], self.head
        weight, bias = (torch.cat([getattr(head, name) for head in heads]) for name in ("weight", "bias"))
        return nn.functional.conv2d(features, weight, bias, padding=1)


def timm_unet(
    backbone: str, decoder: Sequence[int], outputs: int = 1, weights: InitialWeights = RANDOM
) -> nn.Module:
    """Return segmentation-models-pytorch's U-Net on a timm encoder, with a level for each `decoder` width."""
    import segmentation_models_pytorch as smp

    # timm warns of the classifier's weights, which an encoder has no use for.
    with building(backbone, weights), log_level(logging.ERROR, "timm.models._builder"):
        return smp.Unet(
            f"tu-{backbone}",
            encoder_depth=len(decoder),
            encoder_weights=weights.has_weights or None,  # False would download too
            decoder_channels=decoder,
            classes=outputs,
            **weights.options,
        )


class PlainUnet(nn.Module):
    """AIxpansion's network: no normalisation, dropout that grows with depth, transposed convolutions."""

    def __init__(self, widths: Sequence[int], outputs: int = 1) -> None:
        super().__init__()
        widths = [*widths, 2 * widths[-1]]
        dropouts = [0.1 * (1 + level // 2) for level in range(len(widths))]
        self.encoder = nn.ModuleList(map(_block, [3, *widths[:-1]], widths, dropouts, strict=True))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(deep, wide, 2, 2) for wide, deep in pairwise(widths))
        self.decoder = nn.ModuleList(
            map(_block, [2 * width for width in widths[:-1]], widths, dropouts, strict=False)
        )
        self.output = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, images: Tensor) -> Tensor:
        """Return (batch, outputs, size, size) logits for (batch, 3, size, size) images."""
        skips = [self.encoder[0](images)]
        for block in self.encoder[1:]:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2)))
        maps = skips.pop()
        for level in reversed(range(len(skips))):
            maps = self.decoder[level](torch.cat([self.enlarge[level](maps), skips[level]], 1))
        return self.output(maps)


def _block(inputs: int, outputs: int, dropout: float) -> nn.Module:
    first, second = nn.Conv2d(inputs, outputs, 3, padding=1), nn.Conv2d(outputs, outputs, 3, padding=1)
    for convolution in (first, second):
        nn.init.kaiming_normal_(convolution.weight)  # torch's default fades away without normalisation
    return nn.Sequential(first, nn.ReLU(), nn.Dropout(dropout), second, nn.ReLU())
