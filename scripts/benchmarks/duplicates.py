"""Measures duplicate detection: python scripts/benchmarks/duplicates.py FOLDER..., one for each set."""

import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from imaging.data.duplicates import find_originals, find_seen, signature
from imaging.data.folders import list_files
from imaging.data.images import read_image, to_grey

SAMPLE = 50
rng = np.random.default_rng(7)


def crop(grey: np.ndarray, most: float) -> np.ndarray:
    top, bottom, left, right = (rng.uniform(0, most, 4) * np.repeat(grey.shape, 2)).astype(int)
    return grey[top : grey.shape[0] - bottom, left : grey.shape[1] - right]


def write(grey: np.ndarray, text: str, x: float, y: float, colour: int) -> np.ndarray:
    height, width = grey.shape
    corner, thickness = (int(x * width), int(y * height)), max(1, width // 250)
    return cv2.putText(grey.copy(), text, corner, 0, width / 550, colour, thickness, cv2.LINE_AA)


def scale_bar(grey: np.ndarray) -> np.ndarray:
    height, width = grey.shape
    x, y, colour = rng.uniform(0.03, 0.75), rng.choice([0.12, 0.95]), int(rng.choice([0, 255]))
    marked = write(grey, "50 um", x, y - 0.02, colour)
    marked[int(y * height) : int((y + 0.015) * height), int(x * width) : int((x + 0.2) * width)] = colour
    return marked


def resize(grey: np.ndarray, factor: float) -> np.ndarray:
    return cv2.resize(grey, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def resave(grey: np.ndarray, quality: int) -> np.ndarray:
    turned = np.rot90(grey[:, :: rng.choice([1, -1])], int(rng.integers(4)))
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", turned, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], -1))


def tone(grey: np.ndarray) -> np.ndarray:
    return np.clip(grey * rng.uniform(0.75, 1.1) + rng.uniform(-15, 15), 0, 255).astype(np.uint8)


CHANGES = {
    "2 pixels cropped": lambda grey: grey[2:-2, 2:-2],
    "Up to 5% cropped from each side": lambda grey: crop(grey, 0.05),
    "Scale bar": scale_bar,
    "Two lines of text": lambda g: write(
        write(g, "Well 7  2024-03-12", 0.03, 0.08, 255), "113 h", 0.7, 0.96, 0
    ),
    "Border of 2.5%": lambda grey: np.pad(grey, len(grey) // 40, constant_values=rng.choice([0, 255])),
    "Black bands, a sixth each": lambda grey: np.pad(grey, ((len(grey) // 6,), (0,))),
    "Flip or turn, JPEG quality 50": lambda grey: resave(grey, 50),
    "Half the size": lambda grey: resize(grey, 0.5),
    "Brightness and contrast": tone,
    "Crop, contrast, bar, resize, turn and JPEG": lambda grey: resave(
        resize(scale_bar(tone(crop(grey, 0.03))), rng.uniform(0.7, 1.3)), 75
    ),
    "Crop, and 25% brighter": lambda grey: np.clip(crop(grey, 0.02) * 1.25, 0, 255).astype(np.uint8),
    "Up to 10% cropped from each side": lambda grey: crop(grey, 0.1),
}


def main(folders: list[str]) -> None:
    found: Counter[tuple[str, int]] = Counter()
    total = 0
    for folder in folders:
        pictures = [to_grey(read_image(path)) for path in list_files(Path(folder))]
        stored = list(map(signature, pictures))
        tied = len(pictures) - len(set(find_originals(stored, pictures.__getitem__)))
        refused = find_seen(stored[1::2], pictures[1::2].__getitem__, stored[::2])
        print(f"{folder}: {len(pictures)} images, {tied} duplicates, {len(refused)} odd among even")
        chosen = rng.permutation(len(pictures))[:SAMPLE].tolist()
        total += len(chosen)
        for name, change in CHANGES.items():
            changed = [change(pictures[index]) for index in chosen]
            marks = list(map(signature, changed))
            firsts = find_originals(stored + marks, (pictures + changed).__getitem__)
            found[name, 0] += int((firsts[len(stored) :] == firsts[chosen]).sum())
            for column, model in enumerate((stored, [text.partition(":")[0] for text in stored]), 1):
                found[name, column] += len(find_seen(marks, changed.__getitem__, model))
    print(f"| Found, of {total} | In a data set | By a model | By a format-1 model |")
    for name in CHANGES:
        print(f"| {name} | {found[name, 0]} | {found[name, 1]} | {found[name, 2]} |")


if __name__ == "__main__":
    main(sys.argv[1:])
