"""Bases for the parts of an image-level task that need no torch."""

from abc import abstractmethod
from typing import Any

import numpy as np

from imaging.tasks.protocols import Outputs, Targets

LOCATING = "The embryo was located in each image by its texture, and cropped."  # for methods.md
NO_EMBRYO = "no embryo found"
UNLIKE_TRAINING = "unlike the training images"
SEVERAL = "several embryos"
SMALL = "small embryo"
EMBRYO_TEXTURE = 0.7
IMAGE_FLAGS = {
    NO_EMBRYO: "No cell texture: an empty well, or a blank or badly blurred frame. It gets no prediction.",
    UNLIKE_TRAINING: "Its features lie far from those of the training images. Do not trust its prediction.",
    SEVERAL: "One prediction or label cannot stand for them all. predict and evaluate give each embryo its "
    "own in objects.csv.",
    SMALL: "It is under a twelfth of the frame across. predict and evaluate find it, but training may not.",
}


class ImageTargets(Targets):
    """One target for each image, which its row of the table gives."""

    @abstractmethod
    def encode(self) -> np.ndarray:
        """Return what the loss takes, shape (images, …), as int64 or float32."""

    def encode_for(self, train: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        """Return what the loss takes where these images train, and numbers for the model's `calibration`.

        `boxes` has every image's crop, shape (images, 4).
        """
        return self.encode(), {}

    def read(self, index: int, pixels: np.ndarray) -> Any:
        return None


def image_flags(outputs: Outputs) -> list[str]:
    """Return the flag, if any, for a crop that shows no embryo or is unlike the training images."""
    if outputs["texture"] < EMBRYO_TEXTURE:
        return [NO_EMBRYO]
    return [UNLIKE_TRAINING] if outputs["novelty"] > 1 else []
