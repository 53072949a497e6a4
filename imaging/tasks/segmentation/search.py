"""Proposes where objects may be. Proposals are lenient, since a crop of each decides."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from imaging.tasks.segmentation.regions import summits
from imaging.transforms.geometry import box_mean

LEAST_HEIGHT = 0.15  # of a peak on the centre map, which is 1 at an object's centre
SPOT_WIDTH = 5  # in pixels of the shrunken frame
SPOT_CONTRAST = 0.1
ALIKE = 3  # the greatest ratio of widths at which two proposals can be of one object


class Proposals(NamedTuple):
    """Possible objects, in the image's pixels. All tensors start with (batch, proposals)."""

    centres: Tensor  # x and y
    widths: Tensor
    scores: Tensor  # 0 for a place that holds no proposal

    @classmethod
    def joined(cls, *parts: Proposals) -> Proposals:
        """Return all the proposals together."""
        return cls(*(torch.cat(each, 1) for each in zip(*parts, strict=True)))

    def where(self, kept: Tensor) -> Proposals:
        """Return those that the (batch, proposals) mask keeps. The others get a score of 0."""
        return self._replace(scores=self.scores * kept)

    def distinct(self, apart: float, most: int) -> Proposals:
        """Return the best, without those of a size that lie within `apart` widths of a better one."""
        order, _ = best(self.scores, 8 * most)
        centres, widths, scores = (take(part, order) for part in self)
        numbers = torch.arange(order.shape[1], device=order.device)
        better, other = widths[:, :, None], widths[:, None]
        near = (centres[:, :, None] - centres[:, None]).square().sum(3) < (apart * better) ** 2
        alike = (better < ALIKE * other) & (other < ALIKE * better)
        scores = scores * ((near & alike & (numbers[:, None] < numbers)).float().amax(1) == 0)
        order, _ = best(scores, most)
        return Proposals(*(take(part, order) for part in (centres, widths, scores)))


def peaks(logits: Tensor, windows: Tensor, most: int, blur: int) -> Proposals:
    """Return the `most` highest peaks in each window, from (batch, windows, 2, size, size) logits.

    The centre map is first averaged over `blur` pixels. The spread of a peak's basin gives its object's
    width. A peak near the window's edge scores less.
    """
    masks, heights = logits.flatten(0, 1).split(1, 1)
    size, heights = logits.shape[3], heights.sigmoid()
    tops, heights = summits(box_mean(box_mean(heights, 3), blur))[:, 0], heights.flatten(1)
    places = torch.arange(size * size, device=logits.device)
    points = _points(places, size)
    offsets, weights = points - points[tops], ((masks.flatten(1) > 0) | (heights > LEAST_HEIGHT / 2)).float()
    terms = weights[..., None] * torch.cat([torch.ones_like(offsets[..., :1]), offsets, offsets.square()], 2)
    sums = torch.zeros_like(terms).scatter_add(1, tops[..., None].expand_as(terms), terms)
    heights, order = (heights * ((tops == places) & (heights > LEAST_HEIGHT))).topk(most)
    sums = take(sums, order)
    means, squares = (sums[..., 1:] / sums[..., :1].clamp(min=1)).split(2, 2)
    centres, widths = points[order] + means, 4 * (squares - means.square() + 0.25).amax(2).sqrt()
    inside = ((size / 2 - (centres - size / 2).abs().amax(2)) / widths).clamp(max=1)
    return _in_image(Proposals(centres, widths, heights * inside), windows, size)


def spots(crops: Tensor, windows: Tensor, most: int) -> Proposals:
    """Return the dark or bright spots of (batch, channels, size, size) crops in (batch, 1, 4) windows.

    They are too small for the network to tell from debris. Edges and lines are no spots.
    """
    grey, size, reach = box_mean(crops.mean(1, True), 3), crops.shape[2], SPOT_WIDTH
    framed, starts = pad(grey, [reach] * 4, "replicate"), (0, reach, 2 * reach)
    ring = torch.cat(
        [framed[..., y : y + size, x : x + size] for y in starts for x in starts if (y, x) != (reach, reach)],
        1,
    )
    contrast = (ring.amin(1, True) - grey).maximum(grey - ring.amax(1, True)) / (ring.mean(1, True) + 30)
    highest = (contrast == max_pool2d(contrast, 3, 1, 1)) & (contrast > SPOT_CONTRAST)
    contrast, places = (contrast * highest).flatten(1).topk(most)
    found = Proposals(_points(places, size), torch.full_like(contrast, reach), LEAST_HEIGHT * contrast.tanh())
    return _in_image(found, windows, size)


def best(scores: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Return the indices of the (batch, items) scores above 0, highest first, and which of them are such.

    Every image gets as many indices as the fullest needs, and at least one.
    """
    count: Any = (scores > 0).long().sum(1).amax(0).clamp(1, most).item()
    torch._check(count >= 1)
    torch._check(count <= scores.shape[1])
    values, order = scores.topk(count)
    return order, values > 0


def take(values: Tensor, order: Tensor) -> Tensor:
    """Return the (batch, count) items of (batch, items, …) values."""
    return values[torch.arange(order.shape[0], device=order.device)[:, None], order]


def _points(places: Tensor, size: int) -> Tensor:
    return torch.stack([places % size, places // size], -1).float() + 0.5


def _in_image(found: Proposals, windows: Tensor, size: int) -> Proposals:
    """From the pixels of each window's crop, with the windows in the batch, to those of the images."""
    centres, widths, scores = (part.unflatten(0, windows.shape[:2]) for part in found)
    scale = windows[..., 2:3] / size
    parts = windows[:, :, None, :2] + centres * scale[..., None], widths * scale, scores
    return Proposals(*(part.flatten(1, 2) for part in parts))
