"""Training views: crops of the object, to learn its structures, and wider ones, to learn to find it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from imaging.evaluation.pictures import Window
from imaging.inference.spec import ModelSpec
from imaging.tasks.segmentation.dataset import MaskedImage, TrainingFrame
from imaging.tasks.structures.decode import IGNORED
from imaging.tasks.structures.geometry import MARGIN, elongation, hull, pieces, thickness
from imaging.training.data import TrainingSet
from imaging.transforms.geometry import as_images, as_pixels, in_colour

CONTEXT = 1.5  # the stored crop's side, in sides of the crop that is outlined
MAX_STORED = 1200
CLOSE_SHARE = 0.7  # of the training views
DISTANT_SHARE, DISTANT_WIDTHS = 0.35, (0.07, 0.3)  # of the others; the object's share of their width
View = tuple[np.ndarray, np.ndarray]  # pixels, and (size, size, structures + 2) shares: see `crop`


@dataclass(frozen=True)
class StructureFrame:
    """All that training needs of one image. Lengths are in the image's own pixels."""

    wide: TrainingFrame  # with the object's hull as its mask
    crop: MaskedImage | None  # the image, then each structure, the ignored pixels and the hull, in 255ths
    side: float  # of the crop that is outlined
    filled: float  # that side, as a share of the frame's
    thickness: np.ndarray  # (structures,); NaN where one is absent
    pieces: list[np.ndarray]  # each structure's, as areas
    elongation: float

    @classmethod
    def of(cls, pixels: np.ndarray, labels: np.ndarray, spec: ModelSpec) -> StructureFrame:
        """Return the small copy of an image and its label image."""
        numbers, options = range(1, len(spec.output.names) + 1), spec.preprocessing
        extent = hull((labels > 0) & (labels != IGNORED))
        box, close, side = Window.of(extent), None, float(max(labels.shape))
        centre = Window.frame(labels.shape).centre
        if options.locate and box.width:
            centre, side = box.centre, MARGIN * max(box.width, box.height)
        if box.width or not options.locate:
            stored = Window.square(*centre, CONTEXT * side)
            part = stored.overlap(labels.shape)[0]
            layers = [*(labels[part] == number for number in (*numbers, IGNORED)), extent[part]]
            image = in_colour(as_images([pixels[part]]), options.colour).byte()
            source = torch.cat([image, torch.from_numpy(np.stack(layers)[None]).byte() * 255], 1)
            x, y = np.subtract(stored.centre, (part[1].start, part[0].start))
            small = MaskedImage(source).part(x, y, stored.width, min(stored.width, MAX_STORED))
            close = MaskedImage(small.round().byte())
        inside = labels[box.overlap(labels.shape)[0]] if box.width else labels
        return cls(
            replace(TrainingFrame.of(pixels, [extent], options), crop=None),
            close,
            side,
            side / max(labels.shape),
            np.array([thickness(inside == number) for number in numbers]),
            [pieces(inside == number)[1] for number in numbers],
            elongation(extent),
        )

    def close_view(self, size: int, rng: np.random.Generator | None) -> View:
        """Return the crop that prediction would outline or, with `rng`, one a little off."""
        assert self.crop
        stored, masks = self.crop.layers.shape[2], len(self.thickness) + 2
        offset, zoom = (
            (rng.uniform(-0.03, 0.03, 2), np.exp(rng.uniform(-0.12, 0.2))) if rng else (np.zeros(2), 1)
        )
        x, y = stored * (0.5 + offset)
        layers = self.crop.part(x, y, zoom * stored / CONTEXT, size)[0]
        return as_pixels(layers[:-masks].round()), layers[-masks:].permute(1, 2, 0).contiguous().numpy() / 255

    def wide_view(self, size: int, rng: np.random.Generator | None) -> View:
        """Return a view of the frame or of its debris. The structures are ignored, being too small."""
        frame = replace(self.wide, size=size)
        if rng is None:
            image, extent = frame.fixed_view(close=False)
        elif self.crop and rng.random() < DISTANT_SHARE:  # as in a wider frame than any in training
            width = max(1, self.filled / np.exp(rng.uniform(*np.log(DISTANT_WIDTHS))))
            image, extent = frame.frame.view(size, width, rng.uniform(-0.4, 0.4, 2) * (width - 1))
        else:
            image, extent = frame.random_view(rng)
        return image, np.dstack([np.zeros((size, size, len(self.thickness)), np.float32), extent, extent])


class StructureViews(TrainingSet):
    """Gives the targets that `StructureModule` takes. The learner sets `size`, the side of the views."""

    warp_share = 0.5  # warping blurs a thin ring a little
    fixed_views = 2
    size: int | None = None  # None is model.size

    @staticmethod
    def preparer(spec: ModelSpec) -> Callable[[np.ndarray, np.ndarray], StructureFrame]:
        return partial(StructureFrame.of, spec=spec)

    def example(self, index: int, view: int, rng: np.random.Generator | None) -> View:
        frame, options = self.prepared[index], self.targets.spec.preprocessing
        close = not options.locate or (rng.random() < CLOSE_SHARE if rng else view > 0)
        image, masks = (frame.close_view if close and frame.crop else frame.wide_view)(
            self.size or options.size, rng
        )
        if rng:
            image, masks = self.augment(rng, image, masks)
        masks = masks.transpose(2, 0, 1).clip(0, 1)
        background = (1 - masks[:-1].sum(0, keepdims=True)).clip(0)
        return image, np.concatenate([background, masks[:-2], masks[-1:]])
