"""Finds the complex in a shrunken frame, then outlines it in a crop of the full-resolution image."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from imaging.inference.pipeline import Pipeline
from imaging.transforms.geometry import (
    box_mean,
    crop_resize,
    in_colour,
    on_image,
    paste,
    radial_distance,
    square,
    turn,
    whole_frame,
)

MARGIN = 1.4  # a crop's side, in widths of the complex
CANDIDATES = 3
CANDIDATE_LOGIT = -5.0  # lenient: the crop decides
SMALLEST = 0.02  # a complex's least width, as a share of the frame's
UNSURE_LOGIT = 1.0  # probabilities from 0.27 to 0.73
NOTHING = -20.0


class SegmentationPipeline(Pipeline):
    """Images of any size to a `mask`, and two shares of its area: the `rival` complex and the `unsure` rim.

    In an export every image takes the same steps, since a branch on its content cannot be traced.
    """

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = in_colour(images, self.preprocessing.colour)
        frame, views = whole_frame(images)[:, None], self.specs[0].test_views
        if self.preprocessing.locate:
            # At twice the size too, for an immature complex in a wide frame.
            wide, sharp = (self._logits(images, frame, 1, zoom) for zoom in (1, 2))
            regions, promising = _candidates(sharp.maximum(interpolate(wide, scale_factor=2)))
            windows = _around(regions, frame)
            regions = _central(self._logits(images, windows, 1)) & promising
        else:
            logits = self._logits(images, frame, views)
            regions = _candidates(logits)[0] & (logits > 0)
            windows = frame.expand(-1, regions.shape[1], -1)
        areas, boxes = regions.float().mean((2, 3)) * windows[..., 2] ** 2, _around(regions, windows)
        chosen = (areas.argmax(1, keepdim=True) == torch.arange(areas.shape[1], device=areas.device)).float()
        box, region = (
            (boxes * chosen[..., None]).sum(1, True),
            (regions * chosen[..., None, None]).sum(1, True) > 0,
        )
        gaps = (boxes[..., :2] + boxes[..., 2:] / 2 - box[..., :2] - box[..., 2:] / 2).square().sum(2).sqrt()
        rival = (areas * (gaps > box[..., 2] / MARGIN / 2)).amax(1) / areas.amax(1).clamp(min=1)
        window = frame
        if self.preprocessing.locate:
            # The first crop may have held only part of the complex.
            window = _around(_central(self._logits(images, box, 1)), box)
            logits = self._logits(images, window, views)
            region = _central(logits)
        area = region.float().mean((1, 2, 3)) * window[:, 0, 2] ** 2
        found = (areas.amax(1) > 0) & (area >= (SMALLEST * frame[:, 0, 2]) ** 2)
        # Enlarging the logits, not the mask, keeps the outline smooth.
        kept = torch.where(
            found[:, None, None, None], _only(region, logits, self.specs[0].output.fill_holes), -UNSURE_LOGIT
        )
        enlarged = paste(kept, window[:, 0], images, -UNSURE_LOGIT)[:, 0]
        unsure = (logits.abs() < UNSURE_LOGIT).float().sum((1, 2, 3)) / region.float().sum((1, 2, 3)).clamp(
            min=1
        )
        return {"mask": enlarged > 0, "rival": rival, "unsure": unsure}

    def _logits(self, images: Tensor, windows: Tensor, views: int, zoom: int = 1) -> Tensor:
        """(batch, windows, 4) to (batch, windows, size, size) logits, silenced outside the image."""
        size = zoom * self.preprocessing.size
        crops = torch.stack([crop_resize(images, each, size) for each in windows.unbind(1)], 1)
        inside = torch.stack([on_image(each, images, size) for each in windows.unbind(1)], 1)
        logits = torch.stack(
            [_flip_averaged(member, crops.flatten(0, 1), views) for member in self.members]
        ).mean(0)
        return torch.where(inside, logits.reshape(inside.shape), NOTHING)


def _flip_averaged(network: Any, crops: Tensor, views: int) -> Tensor:
    """(batch, 1 or 3, size, size) pixels to (batch, size, size) logits, averaged over flipped views."""
    turned = torch.stack([turn(crops, view) for view in range(views)], 1)
    logits = network(network.normalise(turned.flatten(0, 1))).unflatten(0, (-1, views)).unbind(1)
    return torch.cat([turn(each, view, back=True) for view, each in enumerate(logits)], 1).mean(1)


def _candidates(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The regions around the highest peaks, and whether each deserves a closer look."""
    regions: list[Tensor] = []
    peaks: list[Tensor] = []
    for _ in range(CANDIDATES):
        smooth = box_mean(logits, 3)
        peak = smooth.amax((2, 3), keepdim=True)
        if peaks and not torch.compiler.is_exporting() and peak.max() <= CANDIDATE_LOGIT:
            break
        peaks.append(peak)
        regions.append(_connected(_peak(smooth), logits > (peak - 2).clamp(max=0)))
        logits = torch.where(_grown(regions[-1], 3), NOTHING, logits)
    return torch.cat(regions, 1), torch.cat(peaks, 1) > CANDIDATE_LOGIT


def _central(logits: Tensor) -> Tensor:
    """The region at the middle of a crop. A neighbour may reach into its margin."""
    solid = box_mean(logits.clamp(-UNSURE_LOGIT, UNSURE_LOGIT), 9) - radial_distance(logits)
    return _connected(
        _peak(torch.where((logits > 0) & (radial_distance(logits) < 0.6), solid, NOTHING)), logits > 0
    )


def _peak(maps: Tensor) -> Tensor:
    flat = maps.flatten(2)
    first = flat.argmax(2, keepdim=True) == torch.arange(flat.shape[2], device=maps.device)
    return first.reshape(maps.shape) & (maps > NOTHING)


def _connected(seeds: Tensor, allowed: Tensor) -> Tensor:
    """Floods from the seeds along rows and columns by turns. Eight turns reach round any complex."""
    runs = {axis: (~allowed).long().cumsum(axis).clamp(max=allowed.shape[axis] - 1) for axis in (2, 3)}
    passable = allowed.float()
    reached = seeds.float() * passable
    for axis in (2, 3) * 4:
        reached = (
            torch.zeros_like(reached).scatter_add(axis, runs[axis], reached).gather(axis, runs[axis])
            * passable
        )
    return reached > 0


def _grown(regions: Tensor, pixels: int) -> Tensor:
    return box_mean(regions.float(), 2 * pixels + 1) > 0


def _only(region: Tensor, logits: Tensor, fill_holes: bool) -> Tensor:
    """The logits without other regions."""
    kept = torch.where(_grown(region, 1) & (region | (logits <= 0)), logits, logits.clamp(max=-UNSURE_LOGIT))
    if fill_holes:
        outside = _connected((radial_distance(logits) > 1).expand_as(region), ~region)
        kept = torch.where(_grown(outside, 2), kept, logits.clamp(min=UNSURE_LOGIT))
    return kept.clamp(min=NOTHING / 2)


def _around(regions: Tensor, windows: Tensor) -> Tensor:
    """The crop for each region of (batch, windows, size, size), in the image's pixels."""
    size = regions.shape[2]
    places = torch.arange(size, device=regions.device).float()
    occupied = torch.stack([regions.float().amax(2), regions.float().amax(3)], 2) > 0
    low, high = torch.where(occupied, places, size).amin(3), torch.where(occupied, places + 1, 0).amax(3)
    scale = windows[..., 2:] / size
    return square(
        windows[..., :2] + (low + high) / 2 * scale, MARGIN * ((high - low).abs() * scale).amax(2, True)
    )
