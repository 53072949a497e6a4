"""Scores a classifier's folds on its own embryos, placed at random in larger frames.

Usage: TABLE RUN. TABLE has image, label (1 to 5) and fold; RUN is from `imaging cv TABLE keep_folds=true`.
"""

import sys
from pathlib import Path

import cv2
import inputs
import numpy as np

import imaging
from imaging.data.images import read_image


def in_larger_frame(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a frame three times as wide and twice as high, with the image's border as its background."""
    height, width = pixels.shape[:2]
    border = np.median(np.concatenate([pixels[[0, -1]].reshape(-1, 3), pixels[:, [0, -1]].reshape(-1, 3)]), 0)
    frame = border + rng.normal(0, 1.5, (2 * height, 3 * width, 1))
    top, left = rng.integers(height + 1), rng.integers(2 * width + 1)
    inside = cv2.blur(np.pad(np.ones((height - 8, width - 8)), 4), (7, 7))[..., None]
    part = frame[top : top + height, left : left + width]
    part += inside * (pixels - part)
    return frame.clip(0, 255).astype(np.uint8)


def main(table: Path, run: Path) -> None:
    rng, fine, coarse = np.random.default_rng(0), [], []
    for fold, rows in inputs.absolute(table).groupby("fold"):
        model = imaging.open_model(run / "folds" / str(fold))
        for path, label in zip(rows.image, rows.label, strict=True):
            result = model.predict(in_larger_frame(read_image(Path(path)), rng))
            fine.append(result.fine == label)
            coarse.append(result.coarse == ("blastocyst" if label > "2" else "non-blastocyst"))
    print(f"Of {len(fine)}, right in two classes: {sum(coarse)}; in five: {sum(fine)}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
