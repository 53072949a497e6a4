"""A segmenter's training views: whole frames, to find the complex, and crops, to outline it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from imaging.data.masks import count_votes, has_holes
from imaging.inference.spec import ModelSpec, Preprocessing
from imaging.tasks.segmentation.pipeline import MARGIN
from imaging.training.data import TrainingSet
from imaging.transforms.geometry import as_images, as_pixels, crop_resize, in_colour, square

CONTEXT = 2.4  # the stored crop's side, in widths of the complex
VIEW_SHARES = {"crop": 0.66, "frame": 0.22, "debris": 0.06, "anywhere": 0.04, "noise": 0.02}
View = tuple[np.ndarray, np.ndarray]  # an image, and the share of observers that included each pixel


@dataclass(frozen=True)
class MaskedImage:
    """A square image with its soft mask, from which views are cropped."""

    layers: Tensor  # (1, channels + 1, height, width): the image, then the observers' votes in 255ths
    spread: tuple[float, float] = (1, 1)  # the part of its width and height that is not padding

    def part(self, x: float, y: float, side: float, size: int) -> Tensor:
        return crop_resize(
            self.layers, square(torch.tensor([[x, y]]).float(), torch.tensor([[side]]).float()), size
        )

    def view(self, size: int, share: float = 1, offset: np.ndarray | float = 0) -> View:
        side = self.layers.shape[2]
        x, y = side * (0.5 + np.broadcast_to(offset, 2))
        layers = self.part(x, y, share * side, size)[0]
        return as_pixels(layers[:-1].round()), layers[-1].numpy() / 255


@dataclass(frozen=True)
class TrainingFrame:
    """All that training needs of one file, at a size that does not grow with the camera's."""

    frame: MaskedImage
    crop: MaskedImage | None  # None where the frame is empty
    debris: np.ndarray
    size: int
    locate: bool
    has_holes: bool

    @property
    def has_object(self) -> bool:
        return self.crop is not None

    @classmethod
    def of(cls, pixels: np.ndarray, masks: list[np.ndarray], preprocessing: Preprocessing) -> TrainingFrame:
        votes = (count_votes(masks) * 255 // len(masks)).astype(np.uint8)
        source = MaskedImage(
            torch.cat([in_colour(as_images([pixels]), preprocessing.colour), as_images([votes])], 1)
        )

        def stored(box: Sequence[int], margin: float) -> MaskedImage:
            left, top, width, height = box
            # On the pixel grid, so that a small image is copied and not blurred.
            side = max(8, round(max(width, height) * margin))
            x, y = (
                start + (length - side) // 2 + side / 2 for start, length in ((left, width), (top, height))
            )
            layers = source.part(x, y, side, min(side, 3 * preprocessing.size)).round().byte()
            return MaskedImage(layers, (width / max(width, height), height / max(width, height)))

        box = cv2.boundingRect((votes > 126).view(np.uint8))
        frame = stored([0, 0, pixels.shape[1], pixels.shape[0]], 1)
        return cls(
            frame,
            stored(box, CONTEXT) if box[2] else None,
            darkest_spots(*frame.layers[0, [0, -1]].float().numpy()),
            preprocessing.size,
            preprocessing.locate,
            has_holes(votes > 126),
        )

    def fixed_view(self, close: bool) -> View:
        if close and self.crop and self.locate:
            return self.crop.view(self.size, MARGIN / CONTEXT)
        return self.frame.view(self.size)

    def random_view(self, rng: np.random.Generator) -> View:
        """Some views show no complex, so that an empty frame gives nothing."""
        kind = rng.choice(list(VIEW_SHARES), p=list(VIEW_SHARES.values()))
        if not self.locate:
            return self.fixed_view(close=False)
        if kind == "crop" and self.crop:
            share = MARGIN / CONTEXT * np.exp(rng.uniform(-0.2, 0.3))
            return self.crop.view(self.size, share, rng.uniform(-0.05, 0.05, 2))
        if kind == "debris":
            return self.frame.view(self.size, 0.05 * 6 ** rng.random(), rng.choice(self.debris))
        if kind == "anywhere":
            return self.frame.view(
                self.size, rng.uniform(0.15, 0.5), rng.uniform(-0.45, 0.45, 2) * self.frame.spread
            )
        if kind == "noise":  # the camera's alone, perhaps with the lamp off
            layers = np.zeros((*self.frame.layers.shape[:2], self.size, self.size))
            layers[:, :-1] = rng.normal(255 * rng.random() ** 2, rng.uniform(0, 6), layers[:, :-1].shape)
            return MaskedImage(torch.from_numpy(layers.clip(0, 255))).view(self.size, rng.uniform(0.1, 1))
        return self.frame.view(self.size, rng.uniform(0.5, 1.6), rng.uniform(-0.15, 0.15, 2))


class Frames(TrainingSet):
    """Gives (1, size, size) masks as targets. Validation sees each image whole, and cropped to its object."""

    warp_share = 0.5  # warping blurs an outline a little
    fixed_views = 2

    @staticmethod
    def preparer(spec: ModelSpec) -> Callable[[np.ndarray, list[np.ndarray]], TrainingFrame]:
        return partial(TrainingFrame.of, preprocessing=spec.preprocessing)

    def example(self, index: int, view: int, rng: np.random.Generator | None) -> View:
        frame = self.prepared[index]
        image, mask = (
            self.augment(rng, *frame.random_view(rng)) if rng else frame.fixed_view(close=bool(view))
        )
        return image, mask[None]


def darkest_spots(image: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Return (spots, 2) offsets from a square image's centre, in sides, away from the objects."""
    side, spots = len(image), []
    darkness = cv2.GaussianBlur(image, (0, 0), side / 30) - cv2.GaussianBlur(image, (0, 0), side / 100)
    darkness[cv2.blur(votes, (1 + side // 8,) * 2) > 1] = 0
    for _ in range(3):
        spots.append(cv2.minMaxLoc(darkness)[3])
        cv2.circle(darkness, spots[-1], side // 10, 0, cv2.FILLED)
    return np.array(spots) / side - 0.5
