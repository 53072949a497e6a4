"""Teaching one U-Net both to find a complex in a frame and to outline it in a crop."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from imaging.config.settings import Settings
from imaging.inference.spec import ModelSpec
from imaging.inference.store import Network, as_model, build_pipeline
from imaging.networks.losses import DiceLoss
from imaging.networks.segmenter import Segmenter
from imaging.tasks.segmentation.dataset import OutlinedFrame, View
from imaging.training.data import Batch, Examples
from imaging.training.fit import Lesson
from imaging.training.learner import Learner
from imaging.transforms.augment import Augmenter
from imaging.transforms.geometry import as_images


@dataclass
class OutlinedImages:
    """A key is an image's index and the number of its view."""

    frames: Sequence[OutlinedFrame]
    augment: Augmenter
    seed: int

    def plain(self, epoch: int, keys: np.ndarray) -> Batch:
        return _stack([self.frames[index].fixed_view(close=bool(view)) for index, view in keys])

    def augmented(self, epoch: int, keys: np.ndarray) -> Batch:
        views = []
        for index, view in keys:
            rng = np.random.default_rng([self.seed, epoch, index, view])
            views.append(self.augment(rng, *self.frames[index].random_view(rng)))
        return _stack(views)


def _stack(views: list[View]) -> Batch:
    return as_images([image for image, _ in views]).numpy(), np.stack([mask for _, mask in views])


class SegmenterLearner(Learner):
    def __init__(
        self, settings: Settings, spec: ModelSpec, frames: Sequence[OutlinedFrame], paths: list[Path]
    ) -> None:
        super().__init__(settings, spec)
        self.paths = paths
        # Warping blurs an outline a little, so half of the views go without.
        self.data = OutlinedImages(frames, Augmenter(settings.augment, warp_share=0.5), settings.seed)

    def lesson(self, train: np.ndarray, val: np.ndarray) -> Lesson:
        examples = (
            Examples(np.array(list(product(train, range(self.settings.augment.views)))), self.data.augmented),
            Examples(np.array(list(product(val, range(2)))), self.data.plain),
        )
        return Lesson(
            deepcopy(self.initial), DiceLoss(self.settings.loss), *examples, len(train), self.device
        )

    def assemble(self, trained: nn.Module) -> Segmenter:
        assert isinstance(trained, Segmenter)
        return trained

    def results(self, spec: ModelSpec, network: Network, indices: np.ndarray) -> Iterator[Any]:
        """From the files, since crops are cut at full resolution."""
        return as_model(spec, build_pipeline([(spec, network)]), self.device).predict_files(
            [self.paths[index] for index in indices]
        )
