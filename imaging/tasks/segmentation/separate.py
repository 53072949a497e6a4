"""Finds every object in a shrunken frame, then outlines each in its own crop of the full-resolution image."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from imaging.inference.spec import ModelSpec
from imaging.tasks.segmentation.decode import MAX_OBJECTS, UNSURE_LOGIT
from imaging.tasks.segmentation.pipeline import CropPipeline
from imaging.tasks.segmentation.regions import NOTHING, around, connected, only, peak, summits
from imaging.tasks.segmentation.search import Proposals, best, peaks, spots, take
from imaging.transforms.geometry import (
    box_mean,
    crop_windows,
    in_colour,
    on_image,
    paste,
    radial_distance,
    square,
    whole_frame,
)

# The side of a crop, in widths of its object.
CONTEXT = 2.5  # for the second search
WIDE_MARGIN = 1.8  # after a look at only a part of it
MARGIN = 1.3  # for its outline
OVERFLOW = 0.1  # of a crop's side: an object that runs along more of its edge was not seen whole
COVERED, APART = 0.7, 0.4  # the least distance between proposals, in widths, after each search
FRAME_BLUR, CONTEXT_BLUR = 5, 7  # in pixels, so that a mottled object has one peak
MAX_PROPOSALS = 2 * MAX_OBJECTS
NEIGHBOURS = 12  # the most proposals from one crop
SEARCH_ZOOM = 8 / 3  # the side at which the frame is searched, in sides of a crop
# Least heights on the centre map, which is 1 at an object's centre.
PROMISING = 0.25  # in the first crop
CERTAIN = 0.45  # in the last crop
SADDLE = 0.78  # two peaks are two objects if the map between them falls under this share of the lower
PATH_STEPS = 12  # at which the map is read between them
SAME_RATIO = 1.6  # of two areas, up to which they are taken for one object seen twice
SMALLEST = 0.01  # the root of an object's least area, as a share of the frame's side


class Found(NamedTuple):
    """The object in the middle of each crop. All tensors start with (batch, crops)."""

    windows: Tensor
    logits: Tensor
    regions: Tensor
    heights: Tensor  # of its peak on the centre map; 0 where the crop has no object

    @property
    def areas(self) -> Tensor:
        """In the image's pixels."""
        return self.regions.float().mean((2, 3)) * self.windows[..., 2] ** 2

    @property
    def overflows(self) -> Tensor:
        """Whether the object runs out of its crop."""
        return self.regions.float().sum((2, 3)) - self.regions[..., 1:-1, 1:-1].float().sum((2, 3)) > (
            OVERFLOW * self.regions.shape[2]
        )


class SeparatingPipeline(CropPipeline):
    """Images of any size to the outputs that docs/models.md lists for a segmenter.

    The network gives two maps: the mask of all objects, and a centre map with a peak in each. Each step takes
    the crops of all images at once, as many for each as the fullest image needs.
    """

    # Anything smaller is debris: under this share of the largest object, or under a square of so many pixels.
    debris_share, least_side = 0.03, 14
    loose_margin = 1.45  # for the first look, when an object's width is a guess

    @staticmethod
    def logits(spec: ModelSpec) -> int:
        return 2

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = in_colour(images, self.preprocessing.colour)
        frame = whole_frame(images)[:, None]
        proposals = self._search(images, frame)
        # This crop may hold only part of an object, or the same object as another.
        windows, alive = _windows(proposals, self.loose_margin), proposals.scores > 0
        # At first, a much larger object may be several that ran together.
        for ratio in (SAME_RATIO, math.inf):
            found = self._look(images, windows, alive, 1)
            order, alive = best(_distinct(found, PROMISING, ratio), MAX_PROPOSALS)
            margins = torch.where(found.overflows, WIDE_MARGIN, MARGIN)[..., None]
            windows = take(around(found.regions, found.windows, margins), order)
        found = self._look(images, windows, alive, self.specs[0].test_views)
        near = box_mean(found.regions.float(), 7) > 0
        unsure = (near & (found.logits.abs() < UNSURE_LOGIT)).float().sum((2, 3))
        unsure = unsure / found.regions.float().sum((2, 3)).clamp(min=1)
        areas = _distinct(found, CERTAIN)
        # A piece of a faint rim can pass for an object, so all but the largest must be clear.
        clear = self.is_clear(found, unsure) | (areas == areas.amax(1, True))
        least = (SMALLEST * frame[..., 2]).clamp(min=self.least_side) ** 2
        least = least.maximum(self.debris_share * areas.amax(1, True))
        areas = areas * (clear & (areas >= least))
        order, alive = best(areas, MAX_OBJECTS)
        windows, logits, regions, heights, unsure = (take(part, order) for part in (*found, unsure))
        kept = only(regions, logits, self.specs[0].output.fill_holes)
        kept = torch.where(alive[..., None, None], kept, -UNSURE_LOGIT)
        largest, second = areas.amax(1), pad(areas, (0, 2)).topk(2).values[:, 1]
        return {
            # Enlarging the logits, not the mask, keeps the outline smooth.
            "mask": paste(kept[:, :1], windows[:, 0], images, -UNSURE_LOGIT)[:, 0] > 0,
            "rival": second / largest.clamp(min=1),
            "unsure": (alive * unsure)[:, 0],
            "object_windows": windows,
            "object_logits": kept,
            "object_unsure": alive * unsure,
            "object_scores": alive * heights,
        }

    def is_clear(self, found: Found, unsure: Tensor) -> Tensor:
        """Return whether each of the (batch, crops) objects is beyond doubt."""
        return found.heights - unsure / 2 > CERTAIN

    def _search(self, images: Tensor, frame: Tensor) -> Proposals:
        """Return proposals from the whole frame, each searched again with its surroundings."""
        size = 32 * round(SEARCH_ZOOM * self.preprocessing.size / 32)
        crops = crop_windows(images, frame, size)
        logits = self.crop_logits(crops, on_image(frame, images, size), 1)
        found = Proposals.joined(
            peaks(logits, frame, MAX_PROPOSALS, FRAME_BLUR), spots(crops[:, 0], frame, MAX_OBJECTS)
        )
        widest = (found.widths * (found.scores > CERTAIN)).amax(1, True)
        narrowest = 0.6 * self.least_side  # lenient, as the share below is: these widths are rough
        found = found.where(found.widths > (self.debris_share**0.5 / 2 * widest).clamp(min=narrowest))
        found = found.distinct(COVERED, MAX_PROPOSALS)
        # Objects that ran together come apart here, and one that fills the frame is seen whole.
        windows = torch.cat([frame, _windows(found, CONTEXT)], 1)
        alive = pad(found.scores, (1, 0), value=1)[..., None, None, None] > 0
        found = peaks(
            torch.where(alive, self.window_logits(images, windows, 1), NOTHING),
            windows,
            NEIGHBOURS,
            CONTEXT_BLUR,
        )
        found = found.where((found.scores > PROMISING) & (found.widths > narrowest))
        return found.distinct(APART, MAX_PROPOSALS)

    def _look(self, images: Tensor, windows: Tensor, alive: Tensor, views: int) -> Found:
        """Return the object in the middle of each window, without the neighbours that touch it."""
        logits, centres = self.window_logits(images, windows, views).unbind(2)
        centres, distance = box_mean(centres.sigmoid(), CONTEXT_BLUR), radial_distance(logits)
        seeds = peak(torch.where((logits > 0) & (distance < 0.6), centres * (1 - distance), NOTHING))
        regions = connected(seeds, (logits > 0) & ~_neighbours(centres, seeds))
        return Found(windows, logits, regions, alive * (centres * regions).amax((2, 3)))


def _neighbours(centres: Tensor, seeds: Tensor) -> Tensor:
    """Return the pixels whose peak on the centre map lies across a valley from the seed's."""
    size, heights = centres.shape[2], centres.flatten(2)
    tops = summits(centres + box_mean(centres, 15) / 2)  # the wide mean gives a slope to a flat rim
    own = (tops * seeds.flatten(2)).sum(2, True)
    steps = torch.arange(1, PATH_STEPS, device=centres.device)[:, None] / PATH_STEPS
    x, y = (
        (start.float()[:, :, None] + steps * (end - start).float()[:, :, None] + 0.49).floor()
        for start, end in ((own % size, tops % size), (own // size, tops // size))
    )
    valleys = heights.gather(2, (y * size + x).long().flatten(2)).reshape(x.shape).amin(2)
    others = heights.gather(2, tops)
    # A neighbour that only reaches into the crop shows no more than the foot of its peak.
    at_edge = (2 * torch.stack([tops % size, tops // size]).float() + 1 - size).abs().amax(0) > 0.9 * size
    apart = (valleys < SADDLE * others.minimum(heights.gather(2, own))) & ((others > PROMISING) | at_edge)
    return apart.reshape(centres.shape)


def _windows(proposals: Proposals, margin: float) -> Tensor:
    return square(proposals.centres, margin * proposals.widths[..., None])


def _distinct(found: Found, least_height: float, ratio: float = math.inf) -> Tensor:
    """Return the areas, with 0 for an object that is doubtful or whose middle lies in a larger one.

    One that is over `ratio` times as large does not count.
    """
    regions, size = found.regions.float(), found.regions.shape[2]
    areas, (corners, sides) = found.areas * (found.heights > least_height), found.windows.split(2, 2)
    steps = (torch.arange(size, device=regions.device) + 0.5) / size
    profiles = torch.stack([regions.sum(2), regions.sum(3)], 2)
    middles = corners + sides * (profiles * steps).sum(3) / profiles.sum(3).clamp(min=1)
    # (batch, crop, other, 2): where each other object's middle lies in each crop.
    places = (middles[:, None] - corners[:, :, None]) / sides[:, :, None] * size
    x, y = places.floor().clamp(-1, size).unbind(3)
    framed = pad(regions, (1, 1, 1, 1)).flatten(2)
    holds = framed.gather(2, ((y + 1) * (size + 2) + x + 1).long()) > 0
    numbers = torch.arange(areas.shape[1], device=areas.device)
    first, other = areas[:, :, None], areas[:, None]
    larger = (first > other) | ((first == other) & (numbers[:, None] < numbers))
    return areas * ((holds & larger & (first / ratio < other)).float().amax(1) == 0)
