"""Finds the object in a shrunken frame, then outlines its structures in a crop of the full image."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from imaging.inference.pipeline import Pipeline
from imaging.inference.spec import ModelSpec
from imaging.tasks.segmentation import pipeline as largest
from imaging.tasks.segmentation.regions import NOTHING, around, grown
from imaging.tasks.structures.geometry import MARGIN
from imaging.transforms.geometry import crop_windows, in_colour, on_image, paste, square, whole_frame

SEARCH_SIZE = 256  # below it, the frame is also searched at twice the size


class StructurePipeline(Pipeline):
    """Images to `labels`, the crop's `side` in the image and `size` in the network, and a `rival`.

    `labels` is (batch, height, width) uint8: 0 for the background, n for structure n. `rival` is the area of
    the largest other object, as a share of this one's.
    """

    @staticmethod
    def logits(spec: ModelSpec) -> int:
        return len(spec.output.names) + 2

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = in_colour(images, self.preprocessing.colour)
        window = whole_frame(images)[:, None]
        rival, found = torch.zeros_like(window[:, 0, 0]), window[:, :, 2] > 0
        if self.preprocessing.locate:
            window, rival, found = self._locate(images, window)
        logits, extent = self._logits(images, window, self.specs[0].test_views)
        kept, size = found[..., None, None], extent.shape[2]
        if self.preprocessing.locate:  # a neighbour may reach into the crop's margin
            kept = kept & grown(largest.central(extent), size // 24)
        shares = logits[:, 0].softmax(1)
        # Enlarging probabilities, not labels, keeps the outlines smooth.
        leads = paste(torch.where(kept, shares[:, 1:] - shares[:, :1], -1), window[:, 0], images, -1)
        best, number = leads.max(1)
        labels = torch.where(best > 0, number + 1, 0).byte()
        return {
            "labels": labels,
            "side": window[:, 0, 2],
            "size": torch.full_like(rival, size),
            "rival": rival,
        }

    def _locate(self, images: Tensor, frame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the (batch, 1, 4) crop of the largest object, its rival's share, and whether it exists."""
        search = self._logits(images, frame)[1]
        if search.shape[2] < SEARCH_SIZE:
            search = self._logits(images, frame, zoom=2)[1].maximum(interpolate(search, scale_factor=2))
        found, promising = largest.candidates(search)
        windows = around(found, frame, largest.MARGIN)
        extents = self._logits(images, windows)[1]
        hulls = largest.central(extents) & promising
        areas, boxes = (
            hulls.float().mean((2, 3)) * windows[..., 2] ** 2,
            around(hulls, windows, largest.MARGIN),
        )
        chosen = areas.argmax(1, keepdim=True) == torch.arange(areas.shape[1], device=areas.device)
        box = (boxes * chosen[..., None].float()).sum(1, keepdim=True)
        # The first crop may have held only part of the object.
        final = largest.central(self._logits(images, box)[1])
        area, box = (final.float().mean((2, 3)) * box[..., 2] ** 2)[:, 0], around(final, box, largest.MARGIN)
        window = square(_centres(box), box[..., 2:3] * MARGIN / largest.MARGIN)
        # By pixels, not by candidates: two objects that touch may have been one candidate.
        elsewhere = (extents > 0) & promising & ~_within(windows, window, extents.shape[2])
        rival = (elsewhere.float().mean((2, 3)) * windows[..., 2] ** 2).amax(1) / area.clamp(min=1)
        return window, rival, areas.amax(1, keepdim=True) >= (largest.SMALLEST * frame[..., 2]) ** 2

    def _logits(
        self, images: Tensor, windows: Tensor, views: int = 1, zoom: int = 1
    ) -> tuple[Tensor, Tensor]:
        """Return the members' mean logits in (batch, windows, 4) windows. Each member works at its own size.

        Those of the background and the structures are (batch, windows, structures + 1, size, size), and those
        of the hull (batch, windows, size, size).
        """
        sizes = [zoom * int(spec.calibration["size"]) for spec in self.specs]
        size, every = max(sizes), []
        for member, own in zip(self.members, sizes, strict=True):
            crops = crop_windows(images, windows, own)
            logits = largest.flip_averaged(member, crops.flatten(0, 1), views)
            every.append(logits if own == size else interpolate(logits, (size, size), mode="bilinear"))
        logits = torch.stack(every).mean(0).unflatten(0, (-1, windows.shape[1]))
        inside = on_image(windows, images, size)
        return logits[:, :, :-1], torch.where(inside, logits[:, :, -1], NOTHING)


def _centres(windows: Tensor) -> Tensor:
    return windows[..., :2] + windows[..., 2:] / 2


def _within(windows: Tensor, other: Tensor, size: int) -> Tensor:
    """Return (batch, windows, size, size): which pixels of each crop lie in the one other window."""
    steps = (torch.arange(size, device=windows.device) + 0.5) / size
    places = windows[..., :2, None] + steps * windows[..., 2:, None] - other[..., :2, None]
    inside = (places >= 0) & (places <= other[..., 2:, None])
    return inside[:, :, 1, :, None] & inside[:, :, 0, None, :]
