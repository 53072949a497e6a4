"""Cumulus-oocyte complexes drawn cell by cell, from compact and immature to widely expanded.

Lengths are in µm, and points are complex numbers. A drawing is a (SIDE, SIDE) transmittance, 1 in the medium.
"""

from typing import NamedTuple

import cv2
import numpy as np

from .texture import blurred, direction, log_uniform, mottle, ramp, ridge

SIDE = 192
SHAPE = (SIDE, SIDE)
CELL_RADIUS = 5.0
BRIDGED = 35.0  # the radius of the gaps between outer cells that an outline passes over


class Specimen(NamedTuple):
    """Something that lies in a dish."""

    transmittance: np.ndarray
    mask: np.ndarray  # from 0 to 1
    extent: float  # the side of both, in µm


class Lobe(NamedTuple):
    """A rounded mass of cells."""

    centre: complex
    radius: float
    density: float  # optical, through its middle


def draw_expanded(rng: np.random.Generator) -> Specimen:
    """Return a mature complex: a cloud with lobes, in a narrow or wide halo of faint single cells."""
    radius, density = log_uniform(rng, 125, 340), log_uniform(rng, 0.35, 2.2)
    lobes = [Lobe(rng.uniform(0, 0.6) * (radius - 70) * direction(rng), radius, density)]
    for _ in range(rng.choice(5, p=[0.2, 0.3, 0.25, 0.15, 0.1])):
        base = lobes[rng.integers(len(lobes))]
        size = min(radius * rng.uniform(0.3, 0.95), 1.2 * base.radius)
        centre = base.centre + (base.radius + size * rng.uniform(-0.6, 0.75)) * direction(rng)
        lobes.append(Lobe(centre, size, density * log_uniform(rng, 0.3, 1.4)))
    halo = log_uniform(rng, 10, 45) if rng.random() < 0.6 else log_uniform(rng, 40, 220)
    return _draw(rng, lobes, halo, grain=rng.uniform(0.5, 1.3))


def draw_compact(rng: np.random.Generator) -> Specimen:
    """Return an immature complex: a few to many tight layers of cells, with a sharp edge."""
    radius, density = log_uniform(rng, 85, 220), log_uniform(rng, 0.5, 2.5)
    lobes = [Lobe(rng.uniform(0, 0.7) * (radius - 70) * direction(rng), radius, density)]
    for _ in range(rng.integers(3)):
        size = radius * rng.uniform(0.3, 0.7)
        centre = lobes[0].centre + (radius + size * rng.uniform(-0.8, 0.3)) * direction(rng)
        lobes.append(Lobe(centre, size, density * rng.uniform(0.5, 1)))
    return _draw(rng, lobes, rng.uniform(1, 8), grain=rng.uniform(0.3, 0.9))


def draw_clump(rng: np.random.Generator) -> Specimen:
    """Return detached cumulus cells, which hold no oocyte."""
    radius = log_uniform(rng, 20, 190)
    density = log_uniform(rng, 0.2, 0.7 if radius > 80 else 1.5)
    return _draw(rng, [Lobe(0, radius, density)], rng.uniform(3, 15), rng.uniform(0.7, 1.3), oocyte=False)


def _draw(
    rng: np.random.Generator, lobes: list[Lobe], halo: float, grain: float, oocyte: bool = True
) -> Specimen:
    """Return the lobes around an oocyte at 0, in a `halo` of this width. `grain` is the cells' contrast."""
    middle = complex(np.average([lobe.centre for lobe in lobes], weights=[lobe.radius for lobe in lobes]))
    extent = 2.5 * max(abs(lobe.centre - middle) + lobe.radius + 1.2 * halo + 15 for lobe in lobes)
    pixel = extent / SIDE
    steps = (np.arange(SIDE) + 0.5 - SIDE / 2) * pixel
    points = (steps + 1j * steps[:, None] + middle).astype(np.complex64)

    def waves(length: float) -> np.ndarray:
        return mottle(rng, SHAPE, int(np.clip(extent / length, 3, SIDE)))

    radius, stretch = lobes[0].radius, rng.uniform(0, 0.22) * direction(rng)
    warped = points + stretch * (points - middle).conj()
    warped += rng.uniform(0.03, 0.16) * radius * (waves(0.9 * radius) + 1j * waves(0.9 * radius))
    rough = rng.uniform(0.01, 0.05) * radius * waves(0.3 * radius) + rng.uniform(1, 6) * waves(22)
    depths = [lobe.radius - np.abs(warped - lobe.centre) + rough for lobe in lobes]
    # A mass thins out towards its edge, within a cell or over most of its radius.
    fading = log_uniform(rng, 0.1, 1.0)
    masses = [
        lobe.density * np.tanh(depth.clip(0) / (fading * lobe.radius)) ** 0.7
        for lobe, depth in zip(lobes, depths, strict=True)
    ]
    mass = (np.max(masses, 0) + np.sum(masses, 0)) / 2
    mass *= np.exp(rng.uniform(0.05, 0.5) * waves(110) + rng.uniform(0.05, 0.35) * waves(35))
    depth = np.max(depths, 0)
    if oocyte:
        # Seen through the cells above it, an oocyte is not a clean disc.
        distance = np.abs(points) + rng.uniform(0, 7) * waves(30)
        mass = _with_oocyte(rng, mass, distance, lobes[0].density, pixel)
        depth = np.maximum(depth, 78 - np.abs(points))

    reach = halo * np.exp(rng.uniform(0.1, 0.5) * waves(1.2 * radius).clip(-3, 1.2))
    outer = np.maximum(depths[0] + reach, depth + np.minimum(reach, 30))
    outer += min(halo / 4, rng.uniform(4, 16)) * waves(40)
    outer = np.minimum(outer, 0.48 * extent - np.abs(points - middle))
    # The share of the area that cells cover.
    thinning = (outer / (outer - depth).clip(1)).clip(0, 1)
    cover = log_uniform(rng, 0.08, 0.4) * (0.45 + thinning) * (outer > 0) + 0.9 * ramp(depth, 12)
    cells, strays = (
        rng.poisson(share * pixel**2 / (np.pi * CELL_RADIUS**2)).astype(np.float32)
        for share in (cover, 0.015 * rng.random() ** 3 * (outer > -90) * ramp(-outer, 1))
    )
    faintness = log_uniform(rng, 0.4, 1.4)
    shading = _shade_cells(rng, cells + strays, points, pixel) * (
        faintness + (1 - faintness) * ramp(depth, 20)
    )
    density = mass + grain * min(1, 0.35 + 0.7 * lobes[0].density) * shading
    glare = rng.uniform(0.05, 0.35)  # stray light, which also hides the detail of a dark mass
    transmittance = glare + (1 - glare) * np.exp(-density)
    mask = _envelope((cells > 0) | (depth > 0) | (outer > BRIDGED), pixel)
    return Specimen(transmittance.astype(np.float32), mask, extent)


def _with_oocyte(
    rng: np.random.Generator, mass: np.ndarray, distance: np.ndarray, density: float, pixel: float
) -> np.ndarray:
    """Return the optical density with a dark ooplasm, a pale zona and a corona of packed cells."""
    ooplasm, edge = rng.uniform(50, 64), log_uniform(rng, pixel, 45)
    corona = ramp(ooplasm + rng.uniform(30, 80) - distance, rng.uniform(15, 70)) * ramp(mass - 0.05, 0.1)
    mass = mass + rng.uniform(0, 0.7) * min(1, density) * corona
    mass *= 1 - rng.uniform(0, 0.7) * ramp(ooplasm + rng.uniform(12, 22) - distance, edge)
    mass += rng.uniform(0, 0.15) * ridge(distance - 76, max(pixel, 4))
    return np.asarray(
        mass + log_uniform(rng, 0.35, 1.5) * min(1, density + 0.2) * ramp(ooplasm - distance, edge)
    )


def _shade_cells(
    rng: np.random.Generator, counts: np.ndarray, points: np.ndarray, pixel: float
) -> np.ndarray:
    """Return the optical density of cells. Each is a small lens, with a bright rim or a lit side."""
    cells = counts * rng.uniform(0.4, 1.6, SHAPE).astype(np.float32) * np.pi * (CELL_RADIUS / pixel) ** 2
    if rng.random() < 0.35:  # drawn out along the rays from the oocyte
        rays = points / np.abs(points).clip(1) * rng.uniform(3, 7) / pixel
        y, x = np.indices(SHAPE, np.float32)
        moved = (
            cv2.remap(cells, x + way * rays.real, y + way * rays.imag, cv2.INTER_LINEAR) for way in (-1, 1)
        )
        cells = (cells + sum(moved)) / 2.5
    width = rng.uniform(2.5, 5) / pixel
    cells = blurred(cells, width)
    down, across = np.gradient(cells)
    light = rng.uniform(0, 1.2) * width * direction(rng)
    rims = rng.uniform(0.4, 0.9) * blurred(cells, 2.5 * width)
    return np.asarray(0.4 * (cells - rims + light.real * across + light.imag * down))


def _envelope(occupied: np.ndarray, pixel: float) -> np.ndarray:
    """Return the soft mask of the outline that a person would draw through the outermost cells."""
    gap, padding = BRIDGED / pixel, int(BRIDGED / pixel) + 3
    empty = np.pad(~occupied, padding, constant_values=True).view(np.uint8)
    near = cv2.distanceTransform(empty, cv2.DIST_L2, cv2.DIST_MASK_5) <= gap
    closed = (
        cv2.distanceTransform(near.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) > gap - CELL_RADIUS / pixel
    )
    smooth = blurred(closed[padding:-padding, padding:-padding].astype(np.float32), 8 / pixel) > 0.45
    contours, _ = cv2.findContours(smooth.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = sorted(contours, key=cv2.contourArea)[-1:]
    return cv2.drawContours(np.zeros(SHAPE, np.float32), largest, -1, 1, cv2.FILLED)
