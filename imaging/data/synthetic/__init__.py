"""Drawn data sets, so that the demo and the tests need no real images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from imaging.data.images import write_png
from imaging.files import write_text

from .complexes import COMPLEX_STRUCTURES, draw_background, draw_complex, draw_complex_structures
from .embryos import EMBRYO_STRUCTURES, STAGES, draw_embryo, draw_embryo_structures
from .gardner import FRAME_UM, GRADES, draw_graded_embryo
from .oocytes import draw_group

__all__ = [
    "COMPLEX_STRUCTURES",
    "EMBRYO_STRUCTURES",
    "STAGES",
    "draw_background",
    "draw_complex",
    "draw_complex_structures",
    "draw_embryo",
    "draw_embryo_structures",
    "draw_graded_embryo",
    "write_complexes",
    "write_embryos",
    "write_graded_embryos",
    "write_groups",
    "write_structures",
]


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


def write_groups(folder: Path, count: int, seed: int = 0) -> Path:
    """Write `images/` of several oocytes, `masks/` of their numbers and `masks.csv`; return its path."""
    rng = np.random.default_rng(seed)
    rows = ["image,mask"]
    for index in range(count):
        name, (image, labels) = f"group_{index:04d}.png", draw_group(rng)
        write_png(folder / "images" / name, image)
        write_png(folder / "masks" / name, labels)
        rows.append(f"images/{name},masks/{name}")
    return _write_table(folder / "masks.csv", rows)


def write_graded_embryos(folder: Path, count: int, seed: int = 0, size: int = 192) -> Path:
    """Write `images/` and `grades.csv`; return the CSV's path.

    Its columns are `image`, `grade` (such as 4AB, or 1 or 2 alone), `patient` (groups of four) and
    `diameter` (of the embryo without its zona, in µm). The three traits are balanced and independent.
    """
    rng = np.random.default_rng(seed)
    expansions = rng.permutation(count) % 6 + 1
    icms, tes = (rng.permutation(count) % len(GRADES) for _ in range(2))
    rows = ["image,grade,patient,diameter"]
    for index, expansion in enumerate(expansions.tolist()):
        name, icm, te = f"embryo_{index:04d}.png", GRADES[icms[index]], GRADES[tes[index]]
        image, labels = draw_graded_embryo(expansion, icm, te, rng, size)
        write_png(folder / "images" / name, image)
        diameter = 2 * (np.mean(labels > 1) / np.pi) ** 0.5 * FRAME_UM
        grade = f"{expansion}{icm}{te}" if expansion > 2 else str(expansion)
        rows.append(f"images/{name},{grade},patient_{seed}_{index // 4:03d},{diameter:.1f}")
    return _write_table(folder / "grades.csv", rows)


def write_structures(
    folder: Path, count: int, seed: int = 0, size: int = 192, stages: Sequence[int] = STAGES
) -> Path:
    """Write `images/`, `masks/` and `structures.csv` (groups of four); return the CSV's path.

    The images are those of `write_embryos`. In a mask, n is `EMBRYO_STRUCTURES[n - 1]`.
    """
    rng = np.random.default_rng(seed)
    rows = ["image,mask,group"]
    for index in range(count):
        name = f"embryo_{index:04d}.png"
        image, labels = draw_embryo_structures(stages[index % len(stages)], rng, size)
        write_png(folder / "images" / name, image)
        write_png(folder / "masks" / name, labels)
        rows.append(f"images/{name},masks/{name},patient_{seed}_{index // 4:03d}")
    return _write_table(folder / "structures.csv", rows)


def embryo_frame(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return an RGB frame of this height and width, with an embryo off its centre."""
    embryo = draw_embryo(rng.choice(STAGES), rng, min(*shape, 512))
    margins = [(spare // 3, spare - spare // 3) for spare in np.subtract(shape, len(embryo))]
    return np.pad(embryo, [*margins, (0, 0)], "edge")


def complex_frame(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return an RGB frame of this height and width, with a cumulus-oocyte complex."""
    return draw_complex(rng, shape)[0]


def complexes_frame(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return an RGB frame of this height and width, with one or two complexes side by side."""
    parts = np.array_split(np.arange(shape[1]), rng.integers(1, 3))
    return np.hstack([complex_frame(rng, (shape[0], len(columns))) for columns in parts])


def _write_table(path: Path, rows: list[str]) -> Path:
    write_text(path, "\n".join(rows) + "\n")
    return path
