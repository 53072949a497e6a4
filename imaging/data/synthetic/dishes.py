"""Drawn frames of a culture dish, as varied as laboratories' photographs, for `starter:cumulus`."""

from pathlib import Path

import cv2
import numpy as np

from imaging.data.images import write_png
from imaging.data.tables import write_table
from imaging.progress import progress

from .cumulus import SIDE, Specimen, draw_clump, draw_compact, draw_expanded
from .oocytes import draw_oocyte
from .texture import blurred, direction, log_uniform, mottle, ramp, ridge

KINDS = {"expanded": 0.73, "compact": 0.19, "bare": 0.05, "empty": 0.03}  # shares of the frames
ZONA_DIAMETER = 155  # µm
COARSEST = 13  # µm in a pixel; beyond it no single cell would show
MEDIA = np.array([(1, 0.85, 0.92), (1, 0.78, 0.65), (0.95, 0.95, 0.95), (1, 0.95, 0.75), (0.8, 0.9, 1)])


def write_dishes(folder: Path, count: int, seed: int = 0) -> Path:
    """Write `images/`, `masks/` and `masks.csv`, and return the CSV's path."""
    rows = []
    for index in progress("drawing", range(count)):
        image, mask = draw_dish(np.random.default_rng([seed, index]))
        rows.append({"image": f"images/{index}.png", "mask": f"masks/{index}.png"})
        write_png(folder / rows[-1]["image"], image)
        write_png(folder / rows[-1]["mask"], mask.view(np.uint8) * 255)
    write_table(folder / "masks.csv", rows)
    return folder / "masks.csv"


def draw_dish(rng: np.random.Generator, kind: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return an RGB frame, and the boolean mask of its complex. `kind` is a key of `KINDS`."""
    kind = kind or rng.choice(list(KINDS), p=list(KINDS.values()))
    specimen = {"compact": draw_compact, "bare": _draw_bare}.get(kind, draw_expanded)(rng)
    # Its width in pixels: as in a thumbnail, or with all the detail that a crop can hold.
    width = log_uniform(rng, 30, 100) if rng.random() < 0.65 else rng.uniform(100, 150)
    box = cv2.boundingRect((specimen.mask > 0.5).view(np.uint8))
    width_um = max(box[2:]) * specimen.extent / SIDE
    um_per_px = min(COARSEST, width_um / width)
    width = width_um / um_per_px
    height = round(np.clip(width * log_uniform(rng, 1.6, 5), 150, 260))
    shape = height, round(height * rng.choice([1, 4 / 3, 4 / 3, 1.5]))
    points = (np.arange(shape[1]) + 1j * np.arange(height)[:, None]).astype(np.complex64)
    margin = min(0.55 * width, height / 2)
    centre = complex(rng.uniform(margin, shape[1] - margin), rng.uniform(margin, height - margin))
    scene, mask = _place(specimen, centre, um_per_px, shape)
    if kind == "empty":
        scene, mask = np.ones_like(scene), np.zeros_like(mask)
    room = cv2.distanceTransform((mask < 0.5).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)

    def beside(clearance: float) -> complex | None:
        """Return a place this far from the complex at least, and often no further than a crop reaches."""
        free = points[
            (room > clearance) & (room < clearance + rng.choice([0.05 * width, 0.3 * width, np.inf]))
        ]
        return complex(rng.choice(free)) if free.size else None

    for _ in range(rng.choice(3, p=[0.6, 0.3, 0.1])):
        clump = draw_clump(rng)
        if place := beside((0.36 * clump.extent + 25) / um_per_px):
            scene *= _place(clump, place, um_per_px, shape)[0]
    for _ in range(rng.integers(1, 11) * (rng.random() < 0.4)):
        radius = height * log_uniform(rng, 0.006, 0.07)
        if place := beside(radius * rng.uniform(0.2, 1.3)):
            scene *= _oil_drop(rng, (points - place) / radius, 1 / radius)
    radius = height * log_uniform(rng, 0.04, 0.22)
    if rng.random() < 0.15 and (place := beside(radius)):
        scene *= _bubble(rng, (points - place) / radius)
    scene *= np.exp(-_dirt(rng, shape))
    light = _light(rng, (points - points.mean()) / abs(points.mean()), room > 0.1 * width)
    return _photograph(rng, scene * light), mask > 0.5


def _draw_bare(rng: np.random.Generator) -> Specimen:
    transmittance, mask = (cv2.resize(each, (SIDE, SIDE)) for each in draw_oocyte(rng, SIDE // 2, 0.75))
    return Specimen(transmittance, mask, ZONA_DIAMETER / 0.75)


def _place(
    specimen: Specimen, centre: complex, um_per_px: float, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the specimen's transmittance and mask in a frame."""
    side = max(2, round(specimen.extent / um_per_px))
    method = cv2.INTER_AREA if side < SIDE else cv2.INTER_CUBIC
    layers = cv2.resize(
        np.dstack([specimen.transmittance - 1, specimen.mask]), (side, side), None, 0, 0, method
    )
    shift = np.array([[1, 0, round(centre.real - side / 2)], [0, 1, round(centre.imag - side / 2)]], float)
    layers = cv2.warpAffine(layers, shift, shape[::-1])
    return layers[..., 0] + 1, layers[..., 1]


def _oil_drop(rng: np.random.Generator, points: np.ndarray, pixel: float) -> np.ndarray:
    """Return the transmittance of a lens of radius 1, with a dark rim and a lit side."""
    points = points * direction(rng)
    distance = np.abs(points + 0.6 * rng.random() ** 2 * direction(rng) * points.conj())
    edge = max(pixel * rng.uniform(0.8, 2), rng.uniform(0.05, 0.3))
    rim = rng.uniform(0.2, 1.3) * ridge(distance - 1, edge) * (1 + 0.5 * points.imag.clip(-1, 1))
    inside = ramp(1 - distance, edge) * (rng.uniform(0.1, 0.6) * points.real + rng.uniform(-0.15, 0.15))
    return np.asarray(np.exp(-rim - inside))


def _bubble(rng: np.random.Generator, points: np.ndarray) -> np.ndarray:
    """Return the transmittance of an air bubble of radius 1: black, with a bright middle and faint rings."""
    distance, edge = np.abs(points), log_uniform(rng, 0.04, 0.35)
    dark = ramp(1 - distance, edge) * ramp(distance - rng.uniform(0.2, 0.7), edge + rng.uniform(0, 0.3))
    rings = rng.uniform(0, 0.2) * ridge(distance - rng.uniform(0.6, 0.85), edge + 0.05)
    return np.asarray(1 - dark * (rng.uniform(0.75, 0.95) - rings))


def _dirt(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return the optical density of specks, of dust out of focus, and of fibres and scratches."""
    density = np.zeros(shape, np.float32)
    for count, width in (
        (log_uniform(rng, 1, 500), rng.uniform(0.5, 1)),
        (rng.integers(4), log_uniform(rng, 1.5, 7)),
    ):
        spots = np.zeros(shape, np.float32)
        spots.flat[rng.integers(spots.size, size=int(count))] = rng.exponential(1, int(count))
        density += log_uniform(rng, 0.01, 0.1) * 2 * np.pi * width**2 * blurred(spots, width)
    for _ in range(rng.integers(1, 4) * (rng.random() < 0.25)):
        steps = (
            shape[0] * rng.uniform(0.01, 0.04) * direction(rng) * np.exp(0.25j * rng.normal(size=20).cumsum())
        )
        path = steps.cumsum() + complex(*rng.uniform(0, shape[::-1]))
        corners = np.column_stack([path.real, path.imag]).astype(np.int32)
        line = cv2.polylines(np.zeros(shape, np.float32), [corners], False, 1)
        density += log_uniform(rng, 0.05, 0.6) * blurred(line, log_uniform(rng, 0.6, 3))
    return density


def _light(rng: np.random.Generator, points: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Return uneven light, at points that reach 1 in the corners. A wall darkens only `free` ones."""
    shade = rng.uniform(0, 0.5) * (points * direction(rng)).real * rng.random() ** 0.5
    shade += 0.3 * rng.random() ** 2 * np.abs(points - 0.5 * rng.random() * direction(rng)) ** 2
    shade += 0.015 * rng.random() * mottle(rng, points.shape, int(rng.integers(4, 12)))
    if rng.random() < 0.2:  # the wall of the dish, or the edge of the drop
        beyond = np.abs(points - 0.5 * direction(rng)) - rng.uniform(1.05, 1.35)
        edge = log_uniform(rng, 0.02, 0.3)
        wall = ridge(beyond, edge) if rng.random() < 0.3 else ramp(beyond, edge) ** 2
        if not wall[~free].any():
            shade += log_uniform(rng, 0.3, 3) * wall
    return np.asarray(np.exp(-shade))


def _photograph(rng: np.random.Generator, scene: np.ndarray) -> np.ndarray:
    """Return 8-bit RGB: out of focus or sharpened, tinted, under- or overexposed, noisy and compressed."""
    scene = scene.astype(np.float32)
    if rng.random() < 0.3:
        scene = blurred(scene, log_uniform(rng, 0.4, 1.3))
    scene += rng.uniform(0, 0.8) * (scene - blurred(scene, 0.8))
    exposure = rng.uniform(195, 280) if rng.random() < 0.8 else rng.uniform(90, 200)
    tint = rng.choice(MEDIA) * rng.uniform(0.96, 1.04, 3) * exposure
    noise = log_uniform(rng, 0.15, 0.8) if rng.random() < 0.7 else log_uniform(rng, 0.8, 3)
    image = scene[..., None] * tint.astype(np.float32)
    image += noise * rng.standard_normal((*scene.shape, 1), np.float32)
    image = image.round().clip(0, 255).astype(np.uint8)
    if rng.random() < 0.15:
        stored = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 96))])[1]
        return np.asarray(cv2.imdecode(stored, cv2.IMREAD_COLOR))
    return image
