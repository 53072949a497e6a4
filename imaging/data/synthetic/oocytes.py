"""Drawn bare oocytes, as varied as microscopes show them: dark or pale, with a faint or a sharp zona."""

import cv2
import numpy as np

from .texture import direction, mottle, ramp, ridge


def draw_oocyte(rng: np.random.Generator, size: int, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a (size, size) transmittance, 1 in the medium, and the soft mask of all inside the zona.

    `width` is the zona's outer diameter, as a share of the side.
    """
    steps = ((np.arange(size) + 0.5) / size * 2 - 1) / width
    points = (steps + 1j * steps[:, None]).astype(np.complex64)
    points = 1.03 * (points + rng.uniform(0, 0.05) * direction(rng) * points.conj())
    radius, pixel, shape = np.abs(points), 2 / (size * width), (size, size)
    inner = rng.uniform(0.76, 0.9)
    cell = inner * rng.uniform(0.85, 1)
    ooplasm = np.abs(points - (inner - cell) * direction(rng)) / cell + 0.012 * mottle(rng, shape, 7)
    grain = rng.uniform(0.05, 0.25) * mottle(rng, shape, int(rng.integers(size // 4, size)))
    grain += rng.uniform(0, 0.2) * mottle(rng, shape, int(rng.integers(5, 12)))
    thickness = (1 - rng.uniform(0, 0.9) * ooplasm.clip(0, 1) ** 2) ** 0.5
    density = 0.15 * 17 ** rng.random() * thickness * np.exp(grain) * ramp(1 - ooplasm, 1.5 * pixel)
    density += rng.uniform(0, 0.3) * ridge(ooplasm - 1, 2 * pixel)
    mask = ramp(1 - radius, pixel)
    density += mask * 0.1 * rng.random() ** 2 * mottle(rng, shape, size // 2)
    density += mask * ramp(radius - inner, pixel) * rng.uniform(-0.05, 0.25)
    density += sum(rng.uniform(0.03, 0.35) * ridge(radius - edge, 1.5 * pixel) for edge in (inner, 0.98))
    if rng.random() < 0.4:  # the last cumulus cells
        cells = ramp(mottle(rng, shape, 5) - rng.uniform(-0.5, 1), 0.5) * ridge(radius - 1, 0.17)
        density += cells * rng.uniform(0.3, 0.9) * np.exp(0.5 * mottle(rng, shape, size // 3))
        mask = np.maximum(mask, ramp(cells - 0.2, 0.2))
    blurred = cv2.GaussianBlur(density.astype(np.float32), (0, 0), rng.uniform(0.3, 0.9))
    return np.exp(-blurred), mask.astype(np.float32)


def draw_group(rng: np.random.Generator, side: int = 128) -> tuple[np.ndarray, np.ndarray]:
    """Return a square grey frame of oocytes, some touching, and its uint8 image of their numbers."""
    light, labels = np.full((side, side), rng.uniform(170, 240)), np.zeros((side, side), np.uint8)
    for _ in range(rng.integers(2, 10)):
        size = round(side * rng.uniform(0.2, 0.3))
        (transmittance, mask), (top, left) = draw_oocyte(rng, size, 0.85), rng.integers(side - size, size=2)
        window = np.s_[top : top + size, left : left + size]
        if np.count_nonzero(labels[window][mask > 0.5]) < 0.05 * mask.sum():
            light[window] *= transmittance
            labels[window][mask > 0.5] = labels.max() + 1
    return (light + rng.normal(0, 1, light.shape)).clip(0, 255).astype(np.uint8), labels
