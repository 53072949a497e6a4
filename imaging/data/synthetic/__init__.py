"""Drawn data sets, so that the demo and the tests need no real images."""

from pathlib import Path

import numpy as np

from imaging.data.images import write_png
from imaging.files import write_text

from .complexes import draw_background, draw_complex
from .embryos import STAGES, draw_embryo

__all__ = ["STAGES", "draw_background", "draw_complex", "draw_embryo", "write_complexes", "write_embryos"]


def write_embryos(folder: Path, count: int, seed: int = 0, size: int = 192) -> Path:
    """Write `images/` and `labels.csv` (balanced classes, mixed groups of four); return the CSV's path."""
    rng = np.random.default_rng(seed)
    rows = ["image,label,group"]
    for index in range(count):
        name, stage = f"embryo_{index:04d}.png", STAGES[index % len(STAGES)]
        write_png(folder / "images" / name, draw_embryo(stage, rng, size))
        rows.append(f"images/{name},{stage},patient_{seed}_{index // 4:03d}")
    return _write_table(folder / "labels.csv", rows)


def write_complexes(folder: Path, count: int, seed: int = 0) -> Path:
    """Write `images/`, `masks/` (0 or 255) and `masks.csv` (groups of two); return the CSV's path."""
    rng = np.random.default_rng(seed)
    rows = ["image,mask,group"]
    for index in range(count):
        name, (image, mask) = f"complex_{index:04d}.png", draw_complex(rng)
        write_png(folder / "images" / name, image)
        write_png(folder / "masks" / name, mask.astype(np.uint8) * 255)
        rows.append(f"images/{name},masks/{name},dish_{seed}_{index // 2:03d}")
    return _write_table(folder / "masks.csv", rows)


def embryo_frame(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return an RGB frame of this height and width, with an embryo off its centre."""
    embryo = draw_embryo(rng.choice(STAGES), rng, min(*shape, 512))
    margins = [(spare // 3, spare - spare // 3) for spare in np.subtract(shape, len(embryo))]
    return np.pad(embryo, [*margins, (0, 0)], "edge")


def complex_frame(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return an RGB frame of this height and width, with a cumulus-oocyte complex."""
    return draw_complex(rng, shape)[0]


def _write_table(path: Path, rows: list[str]) -> Path:
    write_text(path, "\n".join(rows) + "\n")
    return path
