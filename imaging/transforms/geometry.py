"""Colour, crops and turns as tensor operations, so that an export holds the very steps that training used.

Images are (batch, channels, height, width) from 0 to 255. Windows are (batch, 4): left, top, width and height
in pixels. They may reach outside the image, where its edge pixels repeat.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

LUMA = (9798, 19235, 3735)  # BT.601 in 32768ths: whole numbers round alike everywhere
# Dimensions to flip, then whether to transpose: the eight symmetries of a square.
VIEWS = [(flips, transposed) for transposed in (False, True) for flips in ([], [2, 3], [2], [3])]


def as_images(images: list[np.ndarray]) -> Tensor:
    """Return (batch, 1 or 3, height, width) from grey or RGB arrays of one size."""
    return torch.from_numpy(np.stack([np.atleast_3d(image) for image in images])).permute(0, 3, 1, 2)


def as_pixels(image: Tensor) -> np.ndarray:
    """Return an 8-bit grey or RGB array from one (1 or 3, height, width) image."""
    return image.permute(1, 2, 0).squeeze(2).contiguous().byte().cpu().numpy()


def in_colour(images: Tensor, colour: bool) -> Tensor:
    """Return floats with three channels if `colour`, or else with one."""
    if colour or images.shape[1] == 1:
        return images.float().expand(-1, 3 if colour else 1, -1, -1)
    red, green, blue = (images[:, at : at + 1].float() * weight for at, weight in enumerate(LUMA))
    return ((red + green + blue + 16384) / 32768).floor()


def extent(images: Tensor) -> Tensor:
    """Return each image's width and height, shape (batch, 2)."""
    sides = [torch.full((images.shape[0],), images.shape[axis], device=images.device) for axis in (3, 2)]
    return torch.stack(sides, 1).float()


def square(centres: Tensor, sides: Tensor) -> Tensor:
    """Return (batch, 4) square windows from (batch, 2) centres and (batch, 1) sides."""
    sides = sides.clamp(min=8).expand_as(centres)
    return torch.cat([centres - sides / 2, sides], -1)


def whole_frame(images: Tensor) -> Tensor:
    """Return the smallest square window that holds each image, shape (batch, 4)."""
    return square(extent(images) / 2, extent(images).amax(1, keepdim=True))


def crop_resize(images: Tensor, windows: Tensor, size: int) -> Tensor:
    """Return each window's content, shape (batch, channels, size, size)."""
    return _resample(images.float(), windows, size, size).clamp(0, 255)


def crop_windows(images: Tensor, windows: Tensor, size: int) -> Tensor:
    """Return the content of (batch, count, 4) windows, as (batch, count, channels, size, size)."""
    if _is_sparse_quicker(images):
        return torch.stack([crop_resize(images, each, size) for each in windows.unbind(1)], 1)
    flat = windows.flatten(0, 1)
    down, across = (
        _Axis(flat[:, at], flat[:, at + 2], size, images.shape[3 - at])
        .matrix()
        .unflatten(0, windows.shape[:2])
        for at in (1, 0)
    )
    rows = (down.flatten(1, 2)[:, None] @ images.float()).unflatten(2, (windows.shape[1], size))
    return (rows @ across.mT[:, None]).transpose(1, 2).clamp(0, 255)


def paste(maps: Tensor, windows: Tensor, images: Tensor, outside: float) -> Tensor:
    """Return the maps at the images' size, with `outside` beyond their windows. Undoes `crop_resize`."""
    scale = maps.shape[-1] / windows[:, 2:]
    framed = torch.nn.functional.pad(maps, (2, 2, 2, 2), value=outside)
    back = torch.cat([2 - windows[:, :2] * scale, extent(images) * scale], 1)
    return _resample(framed, back, images.shape[2], images.shape[3])


def on_image(windows: Tensor, images: Tensor, size: int) -> Tensor:
    """Return which pixels of (batch, …, 4) windows lie in their image, shape (batch, …, size, size)."""
    steps = (torch.arange(size, device=windows.device) + 0.5) / size
    places = windows[..., :2, None] + steps * windows[..., 2:, None]
    inside = (places >= 0) & (places <= extent(images)[0, :, None])
    return inside[..., 1, :, None] & inside[..., 0, None, :]


def _is_sparse_quicker(images: Tensor) -> bool:
    """For one large frame on the CPU it is several times quicker, but ONNX has no such operator."""
    return not torch.compiler.is_exporting() and len(images) == 1 and images.is_cpu


def _resample(images: Tensor, windows: Tensor, height: int, width: int) -> Tensor:
    down = _Axis(windows[:, 1], windows[:, 3], height, images.shape[2])
    across = _Axis(windows[:, 0], windows[:, 2], width, images.shape[3])
    if not _is_sparse_quicker(images):
        return down.matrix()[:, None] @ images @ across.matrix()[:, None].transpose(2, 3)
    # The same without the zeros, in the order that leaves the larger image untransposed.
    if height < images.shape[2]:
        return across.mix_rows(down.mix_rows(images[0]).mT).mT.contiguous()[None]
    return down.mix_rows(across.mix_rows(images[0].mT).mT)[None]


class _Axis:
    """Resampling in one direction: the mean over an area where shrinking, Catmull-Rom where enlarging."""

    def __init__(self, start: Tensor, length: Tensor, outputs: int, inputs: int) -> None:
        self.sources, targets = (
            torch.arange(count, device=start.device) + 0.5 for count in (inputs, outputs)
        )
        self.step = length[:, None, None] / (targets[-1] + 0.5)
        centres = start[:, None, None] + targets[:, None] * self.step
        self.centres = centres.clamp(min=0.5).minimum(self.sources[-1])

    def matrix(self) -> Tensor:
        """(batch, outputs, inputs)."""
        return self._weights(self.sources)

    def mix_rows(self, image: Tensor) -> Tensor:
        """(channels, inputs, width) to (channels, outputs, width)."""
        inputs, taps = len(self.sources), min(len(self.sources), max(5, int(self.step) + 3))
        rows = (self.centres[0] - taps / 2).round().long().clamp(0, inputs - taps) + torch.arange(taps)
        weights = self._weights(rows + 0.5)[0]
        mixed = [
            embedding_bag(rows, plane.contiguous(), mode="sum", per_sample_weights=weights) for plane in image
        ]
        return mixed[0][None] if len(mixed) == 1 else torch.stack(mixed)

    def _weights(self, sources: Tensor) -> Tensor:
        distance = (sources - self.centres).abs()
        near = distance.clamp(max=2)
        cubic = torch.where(near < 1, 1 + near * near * (1.5 * near - 2.5), (2 - near) ** 2 * (1 - near) / 2)
        weights = torch.where(self.step > 1, ((self.step + 1) / 2 - distance).clamp(0, 1), cubic)
        return weights / weights.sum(2, keepdim=True)


def box_mean(maps: Tensor, width: int, padded: bool = True) -> Tensor:
    """Return the mean of the square around each pixel, or without `padded` of each square that fits."""

    def band(side: int) -> Tensor:
        places, margin = torch.arange(side, device=maps.device), 0 if padded else width // 2
        near = ((places[margin : side - margin, None] - places).abs() <= width // 2).to(maps.dtype)
        return near / near.sum(1, keepdim=True)

    # On the CPU, pooling takes ten times as long as these two products.
    return band(maps.shape[2]) @ (maps @ band(maps.shape[3]).T)


def turn(images: Tensor, view: int, back: bool = False) -> Tensor:
    """Return the images flipped and transposed as in `VIEWS[view]`, or with `back` the inverse of that."""
    flips, transposed = VIEWS[view]
    if transposed and back:
        images = images.transpose(2, 3)
    images = images.flip(flips) if flips else images
    return images.transpose(2, 3) if transposed and not back else images


def radial_distance(maps: Tensor) -> Tensor:
    """Return (height, width) distances: 0 at the centre of the maps, 1 at the middle of an edge."""
    y, x = ((torch.arange(side, device=maps.device) + 0.5) / side * 2 - 1 for side in maps.shape[2:])
    return (y[:, None] ** 2 + x**2).sqrt()
