"""U-Nets that outline one object."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from imaging.config.settings import PLAIN, Architecture, Preprocessing
from imaging.networks.backbones import RANDOM, Normalise, Start, building
from imaging.transforms.geometry import turn


class Segmenter(nn.Module):
    """(batch, 1 or 3, size, size) pixels from 0 to 255, to (batch, size, size) logits."""

    def __init__(
        self, architecture: Architecture, preprocessing: Preprocessing, start: Start = RANDOM
    ) -> None:
        super().__init__()
        self.test_views = architecture.test_views
        self.normalise = Normalise(preprocessing.normalise, architecture.backbone)
        if architecture.backbone == PLAIN:
            self.unet: nn.Module = PlainUnet(architecture.decoder[::-1])
            return
        import segmentation_models_pytorch as smp

        with building(architecture.backbone, start):
            self.unet = smp.Unet(
                f"tu-{architecture.backbone}",
                encoder_depth=len(architecture.decoder),
                encoder_weights=start.has_weights or None,  # False would download too
                decoder_channels=architecture.decoder,
                **start.options,
            )

    @property
    def backbone(self) -> nn.Module:
        return self.unet.get_submodule("encoder")

    def forward(self, pixels: Tensor) -> Tensor:
        return self.unet(self.normalise(pixels))[:, 0]

    def predict(self, pixels: Tensor, views: int) -> Tensor:
        """Logits averaged over flipped views."""
        turned = torch.stack([turn(pixels, view) for view in range(views)], 1)
        logits = self(turned.flatten(0, 1)).unflatten(0, (-1, views)).split(1, 1)
        return torch.cat([turn(each, view, back=True) for view, each in enumerate(logits)], 1).mean(1)


class PlainUnet(nn.Module):
    """AIxpansion's network: no normalisation, dropout that grows with depth, transposed convolutions."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        widths = [*widths, 2 * widths[-1]]
        dropouts = [0.1 * (1 + level // 2) for level in range(len(widths))]
        self.encoder = nn.ModuleList(map(_block, [3, *widths], widths, dropouts))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(deep, wide, 2, 2) for wide, deep in pairwise(widths))
        self.decoder = nn.ModuleList(map(_block, [2 * width for width in widths[:-1]], widths, dropouts))
        self.output = nn.Conv2d(widths[0], 1, 1)

    def forward(self, images: Tensor) -> Tensor:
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
