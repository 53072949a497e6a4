"""Copy-paste augmentation for bright-field images: single objects teach what touching ones look like."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from imaging.evaluation.pictures import Window

CUTOUT_MARGIN = 1.2  # a cutout's side, in widths of its object
DEEPEST_OVERLAP = 0.3  # on the centre maps of two objects, where they meet
ATTEMPTS = 4
STACKED_SHARE = 0.5  # of the pasted objects; the others are pressed against their neighbours


def centre_map(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's depth in a boolean mask, from 0 at the outline to 1 at the centre.

    Depth is taken in the convex hull, so that an object with two lobes has one peak.
    """
    hull = np.zeros(np.add(mask.shape, 2), np.uint8)
    if not mask.any():
        return np.zeros(mask.shape, np.float32)
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.fillConvexPoly(hull, cv2.convexHull(np.concatenate(contours)) + 1, 1)
    depth = cv2.distanceTransform(hull, cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]
    return np.asarray(depth / depth.max() * cv2.blur(mask.astype(np.float32), (3, 3)))


@dataclass(frozen=True)
class Cutout:
    """An object without its background. Both arrays are square, with channels last."""

    transmittance: np.ndarray  # its brightness as a share of the medium's
    maps: np.ndarray  # from 0 to 1: the mask, the centre map, and the opacity

    @classmethod
    def of(cls, image: np.ndarray, maps: np.ndarray) -> Cutout:
        """Return the object in the middle of an 8-bit crop, given its maps as a `Canvas` takes them."""
        canvas = Canvas(image, maps)
        pieces = cv2.connectedComponents((canvas.maps[..., 0] > 0.1).view(np.uint8))[1]
        own = pieces == np.bincount(pieces[pieces > 0], minlength=2).argmax()
        mask, centres = (canvas.maps[..., layer] * own for layer in (0, 1))
        return cls._with_opacity((canvas.image + 1) / (canvas.lighting() + 1), mask, centres)

    @classmethod
    def drawn(cls, transmittance: np.ndarray, mask: np.ndarray) -> Cutout:
        """Return the cutout of a grey drawing with its soft mask."""
        return cls._with_opacity(transmittance[..., None], mask, centre_map(mask > 0.5))

    @classmethod
    def _with_opacity(cls, transmittance: np.ndarray, mask: np.ndarray, centres: np.ndarray) -> Cutout:
        # It fades out beyond the outline, so that the edge is the object's own.
        opacity = (2.5 * cv2.GaussianBlur(mask, (0, 0), len(mask) / 40)).clip(0, 1)
        return cls(transmittance.astype(np.float32), np.dstack([mask, centres, opacity]).astype(np.float32))


class Canvas:
    """A square view that objects can be pasted into.

    Args:
        image: 8-bit, grey or RGB.
        maps: (size, size, 3) in 255ths: the mask, the centre map, and what to ignore.
    """

    def __init__(self, image: np.ndarray, maps: np.ndarray) -> None:
        self.image, self.maps = np.atleast_3d(image).astype(np.float32), maps.astype(np.float32) / 255
        self._lighting: np.ndarray | None = None

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the 8-bit image, and the maps from 0 to 1."""
        return self.image.round().clip(0, 255).astype(np.uint8).squeeze(), self.maps

    def lighting(self) -> np.ndarray:
        """Return the smooth brightness of the medium, as if the objects were not there."""
        if self._lighting is None:
            free = (self.maps[..., :1] < 0.02).astype(np.float32) + 1e-4
            small = cv2.resize(np.dstack([self.image * free, free]), (12, 12), interpolation=cv2.INTER_AREA)
            small = cv2.GaussianBlur(small, (0, 0), 2)
            means: Any = small[..., :-1] / small[..., -1:]
            self._lighting = np.atleast_3d(cv2.resize(means, self.maps.shape[:2]))
        return self._lighting

    def sharpen(self, rng: np.random.Generator) -> None:
        """Amplify the detail, as a closed condenser or a better camera would."""
        blurred = np.atleast_3d(cv2.GaussianBlur(self.image, (0, 0), rng.uniform(0.7, 3)))
        self.image += rng.uniform(0.5, 4) * (self.image - blurred)

    def paste(
        self, cutout: Cutout | None, width: float, centre: np.ndarray, rng: np.random.Generator
    ) -> bool:
        """Paste an object of this width around the point (x, y), and return whether there was room.

        Where it overlaps another, the two are either stacked, which leaves a dark seam, or pressed together,
        so that each keeps the pixels that lie deeper in it.
        """
        window = Window.square(centre[0], centre[1], width * CUTOUT_MARGIN)
        if cutout is None or max(abs(centre - len(self.maps) / 2)) >= (len(self.maps) + window.width) / 2 - 1:
            return False
        here, part = window.overlap(self.maps.shape)
        method = cv2.INTER_AREA if window.width < len(cutout.maps) else cv2.INTER_CUBIC
        turns, step = int(rng.integers(4)), rng.choice([1, -1])

        def placed(layers: np.ndarray) -> np.ndarray:
            sized = cv2.resize(layers, window[2:], interpolation=method)
            return np.rot90(np.atleast_3d(sized), turns)[::step][part]

        mask, centres, opacity = placed(cutout.maps).clip(0, 1).transpose(2, 0, 1)
        old_mask, old_centres, _ = self.maps[here].transpose(2, 0, 1)
        if np.minimum(centres, old_centres).max() > DEEPEST_OVERLAP:
            return False
        on_top = (0.5 + 8 * (centres - old_centres)).clip(0, 1)
        behind = self.lighting()[here]
        if rng.random() < STACKED_SHARE:
            behind = self.image[here]
        else:
            opacity = opacity * (1 - old_mask * (1 - on_top))
        self.image[here] += opacity[..., None] * (behind * placed(cutout.transmittance) - self.image[here])
        old_mask[:], old_centres[:] = np.maximum(old_mask, mask), abs(old_centres - centres)
        return True

    def paste_beside(self, cutout: Cutout | None, width: float, rng: np.random.Generator, wide: bool) -> None:
        """Paste an object against those that are there, or in a `wide` view at times anywhere."""
        rows, columns = np.nonzero(cv2.Laplacian((self.maps[..., 0] > 0.5).view(np.uint8), -1))
        for _ in range(ATTEMPTS):
            centre = rng.uniform(0, len(self.maps), 2)
            if len(rows) and not (wide and rng.random() < 0.3):
                at = rng.integers(len(rows))
                edge = np.array([columns[at], rows[at]])
                around = Window.square(edge[0], edge[1], width)
                here, part = around.overlap(self.maps.shape)
                moments = cv2.moments(self.maps[..., 0][here])
                inward = np.array([moments["m10"], moments["m01"]]) / (moments["m00"] + 1e-6)
                inward += [part[1].start - around.width / 2, part[0].start - around.width / 2]
                centre = edge - inward / (np.hypot(*inward) + 1e-6) * width * rng.uniform(0.2, 0.55)
            if self.paste(cutout, width, centre, rng):
                return
