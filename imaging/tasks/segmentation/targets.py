"""The masks of a data set."""

from collections import Counter

import numpy as np

from imaging.config.settings import Settings
from imaging.data.dataset import Dataset
from imaging.data.masks import majority, observer_problems, read_mask
from imaging.errors import UserError, some
from imaging.evaluation.report import counted
from imaging.inference.spec import ModelSpec
from imaging.tasks.protocols import Targets
from imaging.tasks.segmentation.decode import Outline, Segmentation
from imaging.tasks.segmentation.metrics import dice


class Masks(Targets):
    """One mask for each image and observer. They are read from their files when needed."""

    loss_name = "1 − Dice"

    def __init__(self, spec: ModelSpec, dataset: Dataset) -> None:
        super().__init__(spec, dataset)
        self._mask_users = Counter(path for sample in self.samples for path in set(sample.masks.values()))
        if not self._mask_users:
            columns = f" Its columns are {some(dataset.headers.values(), 30)}." if dataset.headers else ""
            raise UserError(
                f"{dataset.source} names no masks.{columns} Give a table with a 'mask' column or "
                "columns.mask=NAME, or a folder with images/ beside masks/ and the same file names in both."
            )

    @staticmethod
    def output(settings: Settings, dataset: Dataset) -> Outline:
        return Outline(separate=settings.separates)

    def problems(self) -> list[str]:
        return [
            f"{sample.where}: the image has no mask. Add one or leave it out."
            for sample in self.samples
            if not sample.masks
        ]

    def by_observer(self, index: int, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
        """Return each observer's boolean mask for an image of this shape."""
        sample, masks, problems = self.samples[index], {}, []
        for observer, path in sample.masks.items():
            try:
                masks[observer] = read_mask(
                    path, shape, sample.path.stem, self._mask_users[path] > 1, image=sample.path
                )
            except UserError as error:
                problems += error.problems
        if problems:
            raise UserError(*problems)
        return masks

    def read(self, index: int, pixels: np.ndarray) -> list[np.ndarray]:
        masks = self.by_observer(index, pixels.shape)
        if problems := observer_problems(masks):
            raise UserError(*problems)
        return list(masks.values())

    def stratify_key(self, index: int, target: list[np.ndarray] | None) -> float:
        """Return the share of the frame that the complex covers."""
        return sum(np.count_nonzero(mask) / mask.size for mask in target) / len(target) if target else 0.0

    def describe(self, indices: np.ndarray) -> str:
        counts = Counter(len(self.samples[index].masks) for index in indices)
        return "; ".join(
            f"{images} with {counted(masks, 'mask')}" for masks, images in sorted(counts.items())
        )

    def loss(self, index: int, result: Segmentation) -> float:
        return 1 - dice(result.mask, majority(list(self.by_observer(index, result.mask.shape).values())))
