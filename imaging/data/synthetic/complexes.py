"""Drawn stereomicroscope frames of bovine cumulus-oocyte complexes, with exact masks.

Lengths are shares of the frame's height, so a seed gives the same scene at every resolution.
"""

import cv2
import numpy as np

from .texture import direction, mottle, ramp, ridge, stack_layers

COMPLEX_STRUCTURES = ("cumulus", "zona", "ooplasm")
_CANVAS_HEIGHT = 486  # the scene has no finer detail, so larger frames are enlarged from this
_MARGIN = 0.02
_MEDIA = ((240, 208, 226), (232, 214, 224), (208, 210, 212), (246, 188, 150), (244, 240, 242))
_ANGLES = np.linspace(-np.pi, np.pi, 721)


def draw_complex(
    rng: np.random.Generator, shape: tuple[int, int] = (192, 256), radius: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """An RGB frame and the boolean mask of its complex, whose area is pi * (radius * height) ** 2."""
    image, labels = draw_complex_structures(rng, shape, radius)
    return image, labels > 0


def draw_complex_structures(
    rng: np.random.Generator, shape: tuple[int, int] = (192, 256), radius: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The frame of `draw_complex`, and a label image in which n is `COMPLEX_STRUCTURES[n - 1]`."""
    points, dish_seed = _points(shape), int(rng.integers(2**63))
    scene, _ = _dish(dish_seed, points)
    aspect = shape[1] / shape[0]
    room = min(1, aspect) / 2 - _MARGIN
    share = 0.02 * 6 ** rng.random()  # drawn even when unused: one seed at two radii is one complex, grown
    if radius is None:
        radius = min((share * aspect / np.pi) ** 0.5, 0.8 * room)
    if not 0 < radius < room:
        raise ValueError(f"radius must be between 0 and {room:.2f} to fit a frame of {shape}, not {radius}")
    outline = _outline(rng, radius, room)
    reach = float(outline.max()) + _MARGIN
    places = rng.uniform(reach, (max(aspect - reach, reach), max(1 - reach, reach)), (12, 2)) @ (1, 1j)
    # A bubble or the dish's edge over the complex would hide what the mask claims. The place is chosen
    # on a fixed grid, so that close calls go the same way at every resolution.
    grid = _points(shape, 48)
    _, clutter = _dish(dish_seed, grid)
    centre = min(places.tolist(), key=lambda place: clutter[np.abs(grid - place) < reach].sum())
    around = points - centre
    depth = (np.interp(np.angle(around), _ANGLES, outline) - np.abs(around)).astype(np.float32)

    oocyte_radius = min(rng.uniform(0.04, 0.055), 0.5 * radius)
    oocyte = np.abs(around - rng.uniform(0, 0.25) * radius * direction(rng)) / oocyte_radius
    grain = 0.22 * mottle(rng, depth.shape, 170) + 0.12 * mottle(rng, depth.shape, 60)
    cloud = (0.5 + 0.9 * np.tanh(2 * depth.clip(0) / radius)) * np.exp(
        grain + 0.18 * mottle(rng, depth.shape, 20)
    )
    compactness = rng.uniform(0.4, 0.9) * min(1, 0.14 / radius)  # expansion thins the cloud
    corona = 0.4 * ramp(1.8 - oocyte, 1) - 0.3 * ridge(oocyte - 1.12, 0.18)  # with a pale zona inside
    density = (compactness * cloud + corona) * (1 - 0.5 * ramp(1 - oocyte, 0.15))
    density = (density + ramp(1 - oocyte, 0.15) * rng.uniform(0.9, 1.3)) * ramp(depth, 0.008)
    density = cv2.GaussianBlur(density, (0, 0), rng.uniform(0.0015, 0.004) * len(points))
    scene *= np.exp(-density[..., None] * np.array((0.9, 1.05, 1.12), np.float32))
    depths = {"cumulus": depth, "zona": 1.24 - oocyte, "ooplasm": 1 - oocyte}
    labels = stack_layers(depths, COMPLEX_STRUCTURES, shape) * (cv2.resize(depth, shape[::-1]) > 0)
    return _photograph(scene, shape, dish_seed), labels


def draw_background(rng: np.random.Generator, shape: tuple[int, int] = (192, 256)) -> np.ndarray:
    """The frame that `draw_complex` draws from the same generator state, without the complex."""
    dish_seed = int(rng.integers(2**63))
    return _photograph(_dish(dish_seed, _points(shape))[0], shape, dish_seed)


def _points(shape: tuple[int, int], height: int | None = None) -> np.ndarray:
    """The canvas's pixel centres, as x + iy."""
    if min(shape) < 1:
        raise ValueError(f"shape must be a positive height and width, not {shape}")
    height = height or min(shape[0], _CANVAS_HEIGHT)
    width = max(1, round(shape[1] * height / shape[0]))
    x, y = (np.arange(width) + 0.5) / width * shape[1] / shape[0], (np.arange(height) + 0.5) / height
    return (x + 1j * y[:, None]).astype(np.complex64)


def _outline(rng: np.random.Generator, radius: float, room: float) -> np.ndarray:
    """The distance to a ragged edge at each of `_ANGLES`: at most `room`, and of the disc's exact area."""
    waves = np.arange(2, 40)[:, None]
    heights = rng.normal(size=waves.shape) * rng.uniform(0.2, 0.42) / waves**1.4
    bumps = (heights * np.cos(waves * _ANGLES + rng.uniform(0, 2 * np.pi, waves.shape))).sum(axis=0)
    outline = np.exp(bumps * min(1, np.log(room / radius) / bumps.max()))
    return outline * radius / np.sqrt(np.mean(outline**2))


def _dish(seed: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lit, empty dish as float RGB, and the optical density of its clutter."""
    rng = np.random.default_rng(seed)
    corner = complex(points[-1, -1] + points[0, 0])
    around = (points - corner / 2) / abs(corner / 2)  # 1 in the corners
    clutter = np.zeros(points.shape, np.float32)
    for _ in range(rng.integers(1, 7) * (rng.random() < 0.45)):  # oil drops: lenses, lit on one side
        drop = (points - complex(rng.random() * corner.real, rng.random())) / rng.uniform(0.008, 0.035)
        distance = np.abs(drop + 0.15 * direction(rng) * drop.conj())
        clutter += 0.6 * ridge(distance - 1, 0.35) + 0.3 * ramp(1 - distance, 0.2) * (drop.real - 0.3)
    if rng.random() < 0.15:  # an air bubble, to the side so that the complex has room
        distance = np.abs(around - rng.uniform(0.55, 0.8) * direction(rng)) / rng.uniform(0.08, 0.16)
        clutter += 2.6 * ramp(1 - distance, 0.12) * ramp(distance - 0.5, 0.4)
    if rng.random() < 0.2:  # the edge of the dish
        beyond = np.abs(around - 0.4 * direction(rng)) - rng.uniform(1.12, 1.25)
        clutter += rng.uniform(0.3, 3) * ramp(beyond, rng.uniform(0.02, 0.15)) ** 2
    falloff = rng.uniform(0.03, 0.2) * np.abs(around - rng.uniform(0.2, 0.9) * direction(rng)) ** 2
    light = np.exp(0.01 * mottle(rng, points.shape, 5) - falloff - clutter)
    medium = _MEDIA[rng.integers(len(_MEDIA))] * rng.uniform(0.98, 1.02, 3) * rng.uniform(0.98, 1.14)
    return light[..., None] * medium.astype(np.float32), clutter.clip(0)


def _photograph(scene: np.ndarray, shape: tuple[int, int], dish_seed: int) -> np.ndarray:
    # Noise has its own stream because how much of it is drawn depends on the resolution.
    noise = np.random.default_rng(dish_seed + 1).standard_normal((*shape, 1), dtype=np.float32)
    image: np.ndarray = cv2.resize(scene, shape[::-1])
    image += 1.5 * noise
    return image.clip(0, 255, out=image).astype(np.uint8)
