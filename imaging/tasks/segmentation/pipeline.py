"""Finds the complex in a shrunken frame, then outlines it in a crop of the full-resolution image."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from imaging.inference.pipeline import Pipeline
from imaging.tasks.segmentation.decode import UNSURE_LOGIT
from imaging.tasks.segmentation.regions import NOTHING, around, connected, grown, only, peak
from imaging.transforms.geometry import (
    box_mean,
    crop_windows,
    in_colour,
    on_image,
    paste,
    radial_distance,
    turn,
    whole_frame,
)

MARGIN = 1.4  # a crop's side, in widths of the complex
CPU_VIEWS = 16  # at a time. More outgrow the cache, and 200 objects would take gigabytes
CANDIDATES = 3
CANDIDATE_LOGIT = -5.0  # lenient: the crop decides
SMALLEST = 0.02  # a complex's least width, as a share of the frame's


class CropPipeline(Pipeline):
    """Runs the networks on windows of images."""

    def window_logits(self, images: Tensor, windows: Tensor, views: int, size: int = 0) -> Tensor:
        """Return (batch, windows, maps, size, size) logits for (batch, windows, 4), low off the image."""
        crops = crop_windows(images, windows, size or self.preprocessing.size)
        return self.crop_logits(crops, on_image(windows, images, crops.shape[3]), views)

    def crop_logits(self, crops: Tensor, inside: Tensor, views: int) -> Tensor:
        """Return the same, given what `crop_windows` and `on_image` gave."""
        flat = crops.flatten(0, 1)
        # An export cannot loop over a number of crops that varies.
        whole = torch.compiler.is_exporting() or not flat.is_cpu
        means = [
            torch.stack([flip_averaged(member, part, views) for member in self.members]).mean(0)
            for part in ([flat] if whole else flat.split(CPU_VIEWS // views))
        ]
        return torch.where(inside[:, :, None], torch.cat(means).unflatten(0, crops.shape[:2]), NOTHING)


def flip_averaged(network: Any, crops: Tensor, views: int) -> Tensor:
    """Return (batch, maps, size, size) logits for (batch, 1 or 3, size, size) pixels, averaged over flips."""
    turned = torch.stack([turn(crops, view) for view in range(views)], 1)
    logits = network(network.normalise(turned.flatten(0, 1))).unflatten(0, (-1, views)).unbind(1)
    return torch.stack([turn(each, view, back=True) for view, each in enumerate(logits)], 1).mean(1)


class SegmentationPipeline(CropPipeline):
    """Images of any size to a `mask`, and two shares of its area: the `rival` complex and the `unsure` rim.

    In an export every image takes the same steps, since a branch on its content cannot be traced.
    """

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = in_colour(images, self.preprocessing.colour)
        frame, views = whole_frame(images)[:, None], self.specs[0].test_views
        if self.preprocessing.locate:
            # At twice the size too, for an immature complex in a wide frame.
            wide, sharp = (self._logits(images, frame, 1, zoom) for zoom in (1, 2))
            regions, promising = candidates(sharp.maximum(interpolate(wide, scale_factor=2)))
            windows = around(regions, frame, MARGIN)
            regions = central(self._logits(images, windows, 1)) & promising
        else:
            logits = self._logits(images, frame, views)
            regions = candidates(logits)[0] & (logits > 0)
            windows = frame.expand(-1, regions.shape[1], -1)
        areas, boxes = regions.float().mean((2, 3)) * windows[..., 2] ** 2, around(regions, windows, MARGIN)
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
            window = around(central(self._logits(images, box, 1)), box, MARGIN)
            logits = self._logits(images, window, views)
            region = central(logits)
        area = region.float().mean((1, 2, 3)) * window[:, 0, 2] ** 2
        found = (areas.amax(1) > 0) & (area >= (SMALLEST * frame[:, 0, 2]) ** 2)
        # Enlarging the logits, not the mask, keeps the outline smooth.
        kept = torch.where(
            found[:, None, None, None], only(region, logits, self.specs[0].output.fill_holes), -UNSURE_LOGIT
        )
        enlarged = paste(kept, window[:, 0], images, -UNSURE_LOGIT)[:, 0]
        unsure = (logits.abs() < UNSURE_LOGIT).float().sum((1, 2, 3)) / region.float().sum((1, 2, 3)).clamp(
            min=1
        )
        return {"mask": enlarged > 0, "rival": rival, "unsure": unsure}

    def _logits(self, images: Tensor, windows: Tensor, views: int, zoom: int = 1) -> Tensor:
        return self.window_logits(images, windows, views, zoom * self.preprocessing.size)[:, :, 0]


def candidates(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the regions around the highest peaks, and whether each deserves a closer look."""
    regions: list[Tensor] = []
    peaks: list[Tensor] = []
    for _ in range(CANDIDATES):
        smooth = box_mean(logits, 3)
        top = smooth.amax((2, 3), keepdim=True)
        if peaks and not torch.compiler.is_exporting() and top.max() <= CANDIDATE_LOGIT:
            break
        peaks.append(top)
        regions.append(connected(peak(smooth), logits > (top - 2).clamp(max=0)))
        logits = torch.where(grown(regions[-1], 3), NOTHING, logits)
    return torch.cat(regions, 1), torch.cat(peaks, 1) > CANDIDATE_LOGIT


def central(logits: Tensor) -> Tensor:
    """Return the region at the middle of a crop. A neighbour may reach into its margin."""
    solid = box_mean(logits.clamp(-UNSURE_LOGIT, UNSURE_LOGIT), 9) - radial_distance(logits)
    return connected(
        peak(torch.where((logits > 0) & (radial_distance(logits) < 0.6), solid, NOTHING)), logits > 0
    )
