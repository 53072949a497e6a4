"""Drawn bright-field images of day-5 human embryos.

Anatomy is drawn as optical density over `points`: complex coordinates in which the inside of the zona
pellucida is the unit disc.
"""

from typing import NamedTuple

import cv2
import numpy as np

from .texture import direction, mottle, ramp, ridge, stack_layers

STAGES = (1, 2, 3, 4, 5)
EMBRYO_STRUCTURES = ("zona", "trophectoderm", "inner_cell_mass", "blastocoel", "cells")
_CANVAS = 192
_AXIS = np.linspace(-1, 1, _CANVAS, dtype=np.float32)
_FRAME = _AXIS + 1j * _AXIS[:, None]
_ZONA_THICKNESS = {1: 0.22, 2: 0.22, 3: 0.21, 4: 0.13, 5: 0.055}  # share of the outer radius

Depths = dict[str, np.ndarray]  # by structure, positive inside it; later ones lie on top
Anatomy = tuple[np.ndarray, Depths]  # with the optical density first


class Wall(NamedTuple):
    """The look of a trophectoderm."""

    cells: tuple[int, int]  # the range of their number round the equator
    thickness: float
    far_cells: int  # seen through the cavity
    contrast: float = 0.15  # of those


class Mass(NamedTuple):
    """The look of an inner cell mass."""

    radius: tuple[float, float]
    cells: int
    darkness: float


_BLASTOCYSTS = {
    4: (Wall((7, 12), 1.7, 18), Mass((0.17, 0.25), 4, 0.7)),
    5: (Wall((15, 22), 1, 50), Mass((0.32, 0.42), 14, 1.2)),
}


def draw_embryo(stage: int, rng: np.random.Generator, size: int = 192) -> np.ndarray:
    """An RGB image of an embryo: 1 arrested, 2 morula, 3 early, 4 full and 5 expanded blastocyst."""
    return draw_embryo_structures(stage, rng, size)[0]


def draw_embryo_structures(
    stage: int, rng: np.random.Generator, size: int = 192
) -> tuple[np.ndarray, np.ndarray]:
    """The image of `draw_embryo`, and a label image in which n is `EMBRYO_STRUCTURES[n - 1]`.

    Stages 1 and 2 have a zona and cells, stage 3 a blastocoel too, and stages 4 and 5 all but `cells`.
    """
    if stage not in STAGES:
        raise ValueError(f"stage must be one of {STAGES}, not {stage!r}")
    anatomy, outer = place(rng, (0.73, 0.87))
    inner = 1 - _ZONA_THICKNESS[stage] * anatomy.uniform(0.85, 1.15)
    points = wobble(anatomy, outer / inner)
    if stage == 1:
        density, depths = _arrested(anatomy, points)
    elif stage == 2:
        density, cells = _cell_mass(
            anatomy, points, anatomy.uniform(0.8, 0.92), int(anatomy.integers(12, 28))
        )
        depths = {"cells": cells}
    elif stage == 3:
        density, depths = early_blastocyst(anatomy, points, (0.42, 0.6))
    else:
        density, depths = blastocyst(anatomy, points, *_BLASTOCYSTS[stage])
    distance = np.abs(outer)
    density *= ramp(inner - distance, 0.02)
    depths = {name: np.minimum(depth, inner - distance) for name, depth in depths.items()}
    return finish(rng, density, depths, distance, inner, size)


def place(rng: np.random.Generator, radii: tuple[float, float]) -> tuple[np.random.Generator, np.ndarray]:
    """A generator for the anatomy, and coordinates in which the outside of the zona is the unit circle."""
    # Anatomy has its own stream, so that no nuisance drawn from `rng` can depend on the class.
    anatomy = np.random.default_rng(rng.integers(2**63))
    outer = (_FRAME - rng.uniform(0, 0.08) * direction(rng)) * direction(rng) / rng.uniform(*radii)
    outer += rng.uniform(0, 0.04) * direction(rng) * outer.conj()  # slightly oval
    return anatomy, outer


def wobble(rng: np.random.Generator, points: np.ndarray) -> np.ndarray:
    """The points, moved a little, so that no outline is a perfect circle."""
    return points + 0.016 * (mottle(rng, points.shape, 9) + 1j * mottle(rng, points.shape, 9))


def finish(
    rng: np.random.Generator,
    density: np.ndarray,
    depths: Depths,
    distance: np.ndarray,
    inner: float,
    size: int,
    intact: np.ndarray | float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The image and label image, with a zona from `distance` `inner` to 1 wherever `intact` is 1."""
    if size < 1:
        raise ValueError(f"size must be positive, not {size}")
    shape = density.shape
    density *= 1 + rng.uniform(0.08, 0.2) * mottle(rng, shape, 96) + 0.1 * mottle(rng, shape, 40)
    zona = ramp(1 - distance, 0.04) * ramp(distance - inner, 0.02)
    density += intact * (zona * (0.1 + 0.018 * mottle(rng, shape, 80)) + 0.12 * ridge(distance - inner, 0.02))
    density += intact * 0.07 * ridge(distance - 1, 0.025) + _debris(rng, shape) * ramp(distance - 1, 0.03)
    interpolation = cv2.INTER_AREA if size < _CANVAS else cv2.INTER_CUBIC
    image = cv2.resize(_photograph(rng, density, _FRAME), (size, size), interpolation=interpolation)
    ring = np.minimum(np.minimum(1 - distance, distance - inner), intact - 0.5)
    return image, stack_layers(depths | {"zona": ring}, EMBRYO_STRUCTURES, (size, size))


def _body(depth: np.ndarray, thickness: float = 0.3) -> np.ndarray:
    """Cytoplasm, with a dark membrane, wherever `depth` below its surface is positive."""
    return ramp(depth, 0.025) * (thickness + 0.25 * np.sqrt(depth.clip(0, 0.3))) + 0.3 * ridge(depth, 0.035)


def _cobbles(rng: np.random.Generator, points: np.ndarray, radius: float, count: int) -> np.ndarray:
    """About `count` packed cells within `radius`: 0 at their centres, about 1 where they meet."""
    spacing = radius / count**0.5
    order = np.arange(count)
    sunflower = spacing * np.sqrt(order + 0.5) * np.exp(2.4j * order) * direction(rng)
    centres = sunflower + 0.35 * spacing * (rng.normal(size=count) + 1j * rng.normal(size=count))
    nearest = np.full(points.shape, 1.4 * spacing, np.float32)
    for centre in centres.tolist():
        np.minimum(nearest, np.abs(points - centre), out=nearest)
    return (nearest / spacing) ** 2


def _cell_mass(
    rng: np.random.Generator, points: np.ndarray, radius: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The density and depth of compacted cells: one bumpy outline, and only creases between them."""
    cobbles = _cobbles(rng, points, radius, count)
    depth = radius * (1.05 - 0.07 * cobbles) - np.abs(points)
    return _body(depth, 0.17) + ramp(depth, 0.025) * rng.uniform(0.18, 0.28) * cobbles, depth


def _arrested(rng: np.random.Generator, points: np.ndarray) -> Anatomy:
    """A few uneven blastomeres among fragments."""
    count, fragments = int(rng.integers(2, 8)), int(rng.integers(8, 22))
    cells = [(rng.uniform(0.05, 0.14), direction(rng)) for _ in range(fragments)]
    for turn in (np.arange(count) + rng.uniform(-0.2, 0.2, count)) / count:
        cells.append((rng.uniform(0.68, 1) / count**0.38, complex(np.exp(2j * np.pi * turn))))
    density, deepest = np.zeros(points.shape, np.float32), np.full(points.shape, -1, np.float32)
    for radius, heading in cells[4:] + cells[:4]:  # a few fragments lie on top
        depth = radius - np.abs(points - heading * (0.97 - radius) * rng.uniform(0.8, 1))
        # Cells are translucent: those underneath still show.
        density = density * (1 - 0.65 * ramp(depth, 0.025)) + _body(depth, rng.uniform(0.15, 0.35))
        deepest = np.maximum(deepest, depth)
    return density, {"cells": deepest}


def early_blastocyst(rng: np.random.Generator, points: np.ndarray, cavity: tuple[float, float]) -> Anatomy:
    """Compacted cells around a cavity whose radius lies within `cavity`."""
    tissue, cells = _cell_mass(rng, points, 1, 26)
    radius = rng.uniform(*cavity)
    depth = radius - np.abs(points + 0.8 - radius + 0.15 * points.conj())
    depth += 0.05 * mottle(rng, points.shape, 14)
    density = tissue * (1 - 0.65 * ramp(depth, 0.08)) + 0.22 * ridge(depth, 0.035)
    return density, {"cells": cells, "blastocoel": depth}


def blastocyst(rng: np.random.Generator, points: np.ndarray, wall: Wall, mass: Mass | None) -> Anatomy:
    """A wall of cells around a cavity, with any inner cell mass on the positive real side."""
    distance = np.abs(points)
    phase = int(rng.integers(*wall.cells)) / 2 * np.angle(points) + 0.9 * mottle(rng, points.shape, 7)
    thickness = (0.04 + 0.08 * np.abs(np.sin(phase))) * wall.thickness  # a chain of lens-shaped cells
    thickness *= np.exp(0.25 * mottle(rng, points.shape, 10))
    depth = np.minimum(0.98 - distance, distance - 0.98 + thickness)
    far_wall = _cobbles(rng, points, 1, wall.far_cells)
    density = _body(depth, 0.14) + ramp(0.98 - distance, 0.03) * (0.04 + wall.contrast * far_wall)
    depths = {"blastocoel": 0.98 - distance}
    if mass:
        radius = rng.uniform(*mass.radius)
        around = points - rng.uniform(0.9, 1.1) * (0.95 - radius)
        cells, depths["inner_cell_mass"] = _cell_mass(rng, around + 0.15 * around.conj(), radius, mass.cells)
        density = np.maximum(density, cells * mass.darkness)
        # The wall shows only as a rim where the mass lies against it.
        depth = np.minimum(depth, np.maximum(-depths["inner_cell_mass"], distance - 0.93))
    return density, depths | {"trophectoderm": depth}


def _debris(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Clumps of left-over cumulus cells."""
    layer = np.zeros(shape, np.uint8)
    for clump in rng.uniform(0, _CANVAS, (rng.integers(0, 14), 2)):
        for x, y in rng.normal(clump, 3, (rng.integers(1, 5), 2)).astype(int).tolist():
            radius = int(rng.integers(1, 5))
            cv2.circle(layer, (x, y), radius, (60,), -1, cv2.LINE_AA)
            cv2.circle(layer, (x, y), radius, (130,), 1, cv2.LINE_AA)
    return layer.astype(np.float32) / 255


def _photograph(rng: np.random.Generator, density: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The microscope and camera: oblique light, halo, focus, colour cast and noise."""
    smooth, light = cv2.GaussianBlur(density, (0, 0), 1), rng.uniform(0.25, 0.55) * direction(rng)
    relief = light.real * cv2.Sobel(smooth, -1, 1, 0) + light.imag * cv2.Sobel(smooth, -1, 0, 1)
    halo = density - cv2.GaussianBlur(density, (0, 0), 3)
    shade = rng.uniform(0.8, 1.3) * (density + relief + 0.7 * halo)
    shade = cv2.GaussianBlur(shade, (0, 0), rng.uniform(0.4, 1.2))
    shade += rng.uniform(0, 0.1) * (frame * direction(rng)).real
    lamp = rng.uniform(175, 210) * (1 + rng.uniform(-1, 1, 3) * (0.04, 0.025, 0.09))
    absorption = (0.95, 1, rng.uniform(1.05, 1.4))  # cytoplasm is yellowish
    image = np.exp(-shade * np.array(absorption, np.float32)[:, None, None]) * lamp[:, None, None]
    image += rng.uniform(1, 4) * rng.standard_normal(shade.shape, dtype=np.float32)
    return np.dstack(list(image.clip(0, 255).astype(np.uint8)))
