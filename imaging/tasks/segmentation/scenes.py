"""Training views for a network that tells objects apart: frames and crops, with a mask and a centre map."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from imaging.data.images import to_rgb
from imaging.data.instances import Instance, Instances
from imaging.data.masks import count_votes, has_holes
from imaging.data.synthetic.oocytes import draw_oocyte
from imaging.evaluation.pictures import Window, crop_resize
from imaging.inference.spec import ModelSpec, Preprocessing
from imaging.tasks.segmentation.dataset import darkest_spots
from imaging.tasks.segmentation.paste import CUTOUT_MARGIN, Canvas, Cutout, centre_map
from imaging.tasks.segmentation.separate import MARGIN
from imaging.training.data import BatchDataset, TrainingSet

VIEW_SHARES = {"crop": 0.64, "wide": 0.19, "part": 0.04, "debris": 0.07, "anywhere": 0.04, "noise": 0.02}
STORED_WIDTH = 2.0  # of the median object, in sides of a view
STORED_SIDE = 2048  # of a frame, at most
PIECE_SHARE = 0.1  # of a mask's largest piece; a smaller one is no object of its own
CUTOUTS = 10  # kept of each frame
MOST_ENLARGED = 2.5  # more would teach that whatever is blurred is debris
NARROWEST = 5  # the width in pixels of the smallest objects shown


@dataclass(frozen=True)
class Scene:
    """All that training needs of one file, at a size that does not grow with the camera's."""

    image: np.ndarray
    maps: np.ndarray  # (height, width, 3) in 255ths: the mask, the centre map, and what to ignore
    boxes: list[Window]  # of the objects
    cutouts: list[Cutout]  # of those that the frame does not cut
    debris: np.ndarray  # (spots, 2): x and y of dark spots that are not objects
    has_holes: bool
    area_shares: Sequence[float] = ()  # each object's area over the largest's

    @property
    def has_object(self) -> bool:
        return bool(self.boxes)

    @classmethod
    def of(
        cls, pixels: np.ndarray, target: Instances | list[np.ndarray], preprocessing: Preprocessing
    ) -> Scene:
        """Return the scene of an image with its marked objects, or with each observer's mask."""
        maps: np.ndarray = np.zeros((*pixels.shape[:2], 3), np.uint8)
        if isinstance(target, Instances):
            objects = target.objects
            maps[..., 0], maps[..., 2] = (target.label_image() > 0) * 255, target.ignore_mask() * 255
        else:
            maps[..., 0] = count_votes(target) * 255 // len(target)
            objects = _pieces(maps[..., 0] > 126)
        for each in objects:
            centres = maps[..., 1][each.window]
            centres[:] = abs(centres - 255 * centre_map(each.mask))  # 0 where two objects meet
        boxes = np.array([(each.left, each.top, *each.mask.shape[::-1]) for each in objects]).reshape(-1, 4)
        typical = np.median(boxes[:, 2:].max(1)) if objects else max(pixels.shape) / 4
        scale = min(1, STORED_WIDTH * preprocessing.size / typical, STORED_SIDE / max(pixels.shape))
        shape = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
        whole = (boxes[:, :2] > 0).all(1) & (boxes[:, :2] + boxes[:, 2:] < pixels.shape[1::-1]).all(1)
        image, maps = (
            cv2.resize(each, shape, interpolation=cv2.INTER_AREA)
            for each in (to_rgb(pixels) if preprocessing.colour else pixels, maps)
        )
        windows = [Window(*box) for box in np.rint(boxes * scale).astype(int).tolist()]
        cutouts = [
            Cutout.of(
                *(
                    crop_resize(each, windows[number].around(CUTOUT_MARGIN), 3 * preprocessing.size // 2)
                    for each in (image, maps)
                )
            )
            for number in np.flatnonzero(whole)[:CUTOUTS]
        ]
        frame = Window.frame(image.shape)
        grey, taken = (
            crop_resize(each, frame, 192).astype(np.float32)
            for each in (np.atleast_3d(image)[..., 0], maps.max(2))
        )
        debris = frame.centre + darkest_spots(grey, taken) * frame.width
        holed, areas = any(has_holes(each.mask) for each in objects), [each.area for each in objects]
        return cls(image, maps, windows, cutouts, debris, holed, [area / max(areas) for area in areas])

    def view(self, centre: Sequence[float] | np.ndarray, side: float, size: int) -> Canvas:
        """Return the square around a point at size × size. Beyond the frame, its edge pixels repeat."""
        x, y = np.clip(centre, 0, np.array(self.image.shape[1::-1]) - 1)
        window = Window.square(x, y, side)
        return Canvas(*(crop_resize(each, window, size) for each in (self.image, self.maps)))

    def fixed_view(self, close: bool, size: int) -> Canvas:
        """Return the whole frame, or the crop around its first object."""
        window = self.boxes[0].around(MARGIN) if close and self.boxes else Window.frame(self.image.shape)
        return self.view(window.centre, window.width, size)

    def random_view(self, kind: str, size: int, rng: np.random.Generator) -> Canvas:
        """Return a view of a kind in `VIEW_SHARES`. Some show no object, so that empty frames give none."""
        frame, extent = max(self.image.shape), np.array(self.image.shape[1::-1])
        least = min(size / MOST_ENLARGED, frame / 6)
        if kind == "noise":  # the camera's alone, perhaps with the lamp off
            shape = (size, size, *self.image.shape[2:])
            noise = rng.normal(255 * rng.random() ** 2, rng.uniform(0, 6), shape).clip(0, 255)
            flat = Scene(noise.astype(np.uint8), np.zeros((size, size, 3), np.uint8), [], [], extent, False)
            return flat.view([size / 2] * 2, size * rng.uniform(0.15, 1), size)
        if kind == "debris":
            return self.view(rng.choice(self.debris), least * 3 ** rng.random(), size)
        if kind == "anywhere" or not self.boxes:
            return self.view(extent * rng.uniform(0.05, 0.95, 2), frame * 0.15 * 5 ** rng.random(), size)
        box = self.boxes[rng.integers(len(self.boxes))]
        width = max(box.width, box.height)
        if kind == "crop":
            side: float = width * MARGIN * np.exp(rng.uniform(-0.2, 0.3))
            return self.view(box.centre + side * rng.uniform(-0.08, 0.08, 2), side, size)
        if kind == "part":  # a rim or a lobe is no object of its own
            side = max(least, width * rng.uniform(0.4, 1))
            return self.view(box.centre + width * rng.uniform(-0.45, 0.45, 2), side, size)
        side = min(2 * width * (size / 2 / NARROWEST) ** rng.random(), 1.5 * frame)
        return self.view(box.centre + side * rng.uniform(-0.35, 0.35, 2), side, size)


class Scenes(TrainingSet):
    """Gives (3, size, size) targets: the mask, the centre map, and the pixels to ignore.

    Validation sees each image whole, and cropped to an object.
    """

    warp_share = 0.4  # warping blurs an outline a little
    fixed_views = 2
    donors: np.ndarray  # the images whose objects may be pasted into others

    @staticmethod
    def preparer(spec: ModelSpec) -> Callable[[np.ndarray, Instances | list[np.ndarray]], Scene]:
        return partial(Scene.of, preprocessing=spec.preprocessing)

    def dataset(self, indices: np.ndarray, augmented: bool) -> BatchDataset:
        own = copy(self)
        own.donors = indices  # never a test or validation image
        return TrainingSet.dataset(own, indices, augmented)

    def example(
        self, index: int, view: int, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        scene, size = self.prepared[index], self.settings.model.size
        if rng is None:
            image, maps = scene.fixed_view(bool(view), size).arrays()
        else:
            image, maps = self.augment(rng, *self._compose(scene, size, rng).arrays())
        return image, maps.transpose(2, 0, 1)

    def _compose(self, scene: Scene, size: int, rng: np.random.Generator) -> Canvas:
        options = self.settings.augment
        kind = rng.choice(list(VIEW_SHARES), p=list(VIEW_SHARES.values()))
        bare = rng.random() < options.oocytes and kind in ("crop", "wide")
        crowded = rng.random() < options.neighbours * {"crop": 1, "wide": 1.6, "anywhere": 1}.get(kind, 0)
        canvas = scene.random_view("anywhere" if bare else kind, size, rng)

        def cutout(drawn: bool) -> Cutout | None:
            if drawn:
                return Cutout.drawn(*draw_oocyte(rng, size, 1 / CUTOUT_MARGIN))
            cutouts = self.prepared[rng.choice(self.donors)].cutouts
            return cutouts[rng.integers(len(cutouts))] if cutouts else None

        if kind == "crop":
            width, count = size / MARGIN * np.exp(rng.uniform(-0.3, 0.2)), rng.integers(1, 4)
        else:
            width = NARROWEST * (size / 2 / NARROWEST) ** rng.random()
            count = rng.integers(1, 3 + size // width)
        if bare:
            canvas.paste(cutout(True), width, size * rng.uniform(0.42, 0.58, 2), rng)
        for _ in range(count if crowded else 0):
            drawn = rng.random() < (0.7 if bare else options.oocytes)
            canvas.paste_beside(cutout(drawn), width * np.exp(rng.normal(0, 0.25)), rng, kind != "crop")
        if rng.random() < options.sharpen * (3 if bare else 1):
            canvas.sharpen(rng)
        return canvas


def _pieces(mask: np.ndarray) -> list[Instance]:
    """Return the connected pieces of a boolean mask, without the specks beside a larger one."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return [
        Instance("", top, left, labels[top : top + height, left : left + width] == number)
        for number, (left, top, width, height, area) in enumerate(stats[1:].tolist(), 1)
        if area >= PIECE_SHARE * stats[1:, cv2.CC_STAT_AREA].max()
    ]
