"""The marked objects of a data set."""

import numpy as np

from imaging.data.instances import Instances
from imaging.data.masks import read_instances
from imaging.errors import UserError, some
from imaging.tasks.objects.metrics import match_objects
from imaging.tasks.segmentation.decode import MAX_OBJECTS, Segmentation
from imaging.tasks.segmentation.targets import Masks


class ObjectMasks(Masks):
    """One file of objects for each image. Their classes play no part."""

    loss_name = "1 − F1 × matched Dice"

    def problems(self) -> list[str]:
        return super().problems() + [
            f"{sample.where}: the image has several masks ({some(sample.masks)}), "
            "and task=objects takes one. Choose it with columns.mask=NAME."
            for sample in self.samples
            if len(sample.masks) > 1
        ]

    def instances(self, index: int, shape: tuple[int, ...]) -> Instances:
        """Return the objects that are marked in an image of this shape."""
        sample = self.samples[index]
        if not sample.masks:  # `problems` names it
            return Instances((shape[0], shape[1]), [], [])
        path = next(iter(sample.masks.values()))
        return read_instances(path, shape, sample.path.stem, self._mask_users[path] > 1, image=sample.path)

    def read(self, index: int, pixels: np.ndarray) -> Instances:  # type: ignore[override]
        marked = self.instances(index, pixels.shape)
        if len(marked.objects) > MAX_OBJECTS:
            raise UserError(
                f"{len(marked.objects):,} objects are marked, and a model finds at most {MAX_OBJECTS} in an "
                "image. Divide the image, or remove the specks from its mask."
            )
        return marked

    def stratify_key(self, index: int, target: Instances | None) -> float:  # type: ignore[override]
        """Return the number of objects."""
        return float(len(target.objects)) if target else 0.0

    def loss(self, index: int, result: Segmentation) -> float:
        case = match_objects(result.label_image(), self.instances(index, result.mask.shape))
        return 1 - 2 * sum(case.dice) / total if (total := case.found + case.true) else 0.0
