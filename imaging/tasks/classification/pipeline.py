"""From an image to calibrated probabilities at both levels."""

import numpy as np
import torch
from torch import Tensor, nn

from imaging.config.settings import Preprocessing
from imaging.networks.classifier import Classifier
from imaging.transforms.locate import EmbryoCropper


class ClassificationPipeline(nn.Module):
    """Images of any size to `fine` and `coarse` probabilities, the embryo's `box`, and what flags need."""

    outputs = ("fine", "coarse", "box", "texture", "novelty")
    membership: Tensor

    def __init__(
        self,
        members: list[Classifier],
        calibrations: list[dict[str, float]],
        preprocessing: Preprocessing,
        membership: np.ndarray,
    ) -> None:
        super().__init__()
        self.registered, self.members, self.calibrations = nn.ModuleList(members), members, calibrations
        self.cropper = EmbryoCropper(preprocessing)
        self.register_buffer("membership", torch.from_numpy(membership).float())
        # Heads that were fitted on one frozen backbone need its features only once.
        self.sources = [
            next(number for number, other in enumerate(members) if _same_features(member, other))
            for member in members
        ]

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.from_crops(*self.cropper(images))

    def from_crops(self, crops: Tensor, boxes: Tensor) -> dict[str, Tensor]:
        return self.from_features(self.features(crops), crops, boxes)

    def features(self, crops: Tensor) -> list[Tensor]:
        """For each member."""
        found = {source: self.members[source].test_features(crops).mean(1) for source in set(self.sources)}
        return [found[source] for source in self.sources]

    def from_features(self, features: list[Tensor], crops: Tensor, boxes: Tensor) -> dict[str, Tensor]:
        probabilities, novelties = [], []
        for member, calibration, own in zip(self.members, self.calibrations, features, strict=True):
            probabilities.append((member.head(own) / calibration["temperature"]).softmax(1))
            novelties.append(member.distance(own) / calibration["distance_limit"])
        fine = torch.stack(probabilities).mean(0)
        return {
            "fine": fine,
            "coarse": fine @ self.membership,
            "box": boxes,
            "texture": self.cropper.cell_texture(crops),
            "novelty": torch.stack(novelties).mean(0),
        }


def _same_features(first: Classifier, second: Classifier) -> bool:
    if first is second or first.architecture != second.architecture:
        return first is second
    return all(map(torch.equal, first.backbone.state_dict().values(), second.backbone.state_dict().values()))
