"""Scores the folds of a cumulus run on frames composed of the complexes that each fold did not train on.

    imaging cv masks.csv task=cumulus keep_folds=true --out runs/coc
    python scripts/benchmarks/objects.py runs/coc masks.csv

It shares no code with the pasting that training does. Complexes are multiplied into a real, emptied frame, as
light passes through them. The data needs a `fold` column.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

import imaging
from imaging.data.dataset import Sample, read_dataset
from imaging.data.masks import majority, read_mask

COUNTS = (2, 2, 2, 3, 5, 10, 20, 30)
GROWN = "Enlarged 1.1 to 1.5 times"
OVERLAP = 0.05  # of the smaller complex's area, at most


@dataclass
class Complex:
    """A real frame, the same with its complex painted out, and the complex's mask."""

    frame: np.ndarray
    empty: np.ndarray
    mask: np.ndarray

    @classmethod
    def read(cls, sample: Sample) -> Complex:
        frame = sample.read()
        mask = majority([read_mask(path, frame.shape) for path in sample.masks.values()])
        hole = _dilated(mask, 6)
        filled = cv2.GaussianBlur(cv2.inpaint(frame, hole.view(np.uint8), 5, cv2.INPAINT_TELEA), (0, 0), 2)
        return cls(frame, np.where(hole[..., None], filled, frame), mask)

    def cut(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return its transmittance and mask, turned at random."""
        weight = cv2.GaussianBlur(_dilated(self.mask, 3).astype(np.float32), (0, 0), 1)[..., None]
        light = 1 + weight * ((self.frame + 1.0) / (self.empty + 1.0) - 1)
        left, top, width, height = cv2.boundingRect(_dilated(self.mask, 6).view(np.uint8))
        turns, box = rng.integers(4), np.s_[top : top + height, left : left + width]
        return np.rot90(light[box], turns), np.rot90(self.mask[box], turns)


def _dilated(mask: np.ndarray, pixels: int) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1,) * 2)
    return cv2.dilate(mask.astype(np.uint8), disc) > 0


def compose(
    complexes: list[Complex], count: int, touching: bool, rng: np.random.Generator, zoom: float = 0
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a frame, `zoom` times as wide as the real ones, and its complexes' masks."""
    zoom = zoom or 0.6 + 0.65 * count**0.5
    # The lighting alone: enlarged debris would be of no real size.
    empty = complexes[rng.integers(len(complexes))].empty
    frame = cv2.resize(cv2.medianBlur(empty, 41), None, fx=zoom, fy=zoom).astype(np.float32)
    frame = cv2.GaussianBlur(frame, (0, 0), 3) + rng.normal(0, 1, (*frame.shape[:2], 1))
    shape, masks = np.array(frame.shape[:2]), []
    taken = np.zeros(shape, bool)
    for number in np.resize(rng.permutation(len(complexes)), count):
        light, mask = complexes[number].cut(rng)
        kept_clear = _dilated(taken, 1 if touching else 8)
        for _ in range(5000):
            top, left = rng.integers(0, shape - mask.shape)
            box = np.s_[top : top + mask.shape[0], left : left + mask.shape[1]]
            meets = (kept_clear[box] & mask).any()
            if meets == (touching and bool(masks)) and (
                not meets or (taken[box] & mask).sum() <= OVERLAP * min(mask.sum(), *map(np.sum, masks[-1:]))
            ):
                frame[box] *= light
                masks.append(np.zeros(shape, bool))
                masks[-1][box] = mask
                taken[box] |= mask
                break
    return frame.clip(0, 255).astype(np.uint8), masks


def frames(complexes: list[Complex], rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray, list]]:
    """Yield each test's name, a frame, and its true masks."""
    for each in complexes:
        yield "1, as photographed", each.frame, [each.mask]
        yield "0, the complex painted out and debris left", each.empty, []
    for count in COUNTS:
        span = "2 to 5" if count <= 5 else "10 to 30"
        yield f"{span}, separate", *compose(complexes, count, False, rng)
        yield f"{span}, touching", *compose(complexes, count, True, rng)
    yield "3, each about a fortieth of the frame's width", *compose(complexes, 3, False, rng, zoom=10)


def changed(complexes: list[Complex], rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray, list]]:
    """Yield the single frames under the changes that docs/results.md lists."""
    for each in complexes:
        frame, mask, (height, width) = each.frame, each.mask, each.mask.shape
        yield (
            "Colour channels scaled",
            (frame * rng.uniform(0.5, 1.1, 3)).clip(0, 255).astype(np.uint8),
            [mask],
        )
        large = cv2.resize(mask.view(np.uint8) * 255, (2592, 1944)) > 127
        yield "Enlarged", cv2.resize(frame, (2592, 1944), interpolation=cv2.INTER_CUBIC), [large]
        top, left = rng.integers(height), rng.integers(width)
        margins = [(top, height - top), (left, width - left)]
        yield "In a frame twice as large", np.pad(frame, [*margins, (0, 0)], "edge"), [np.pad(mask, margins)]
        growth = rng.uniform(1.1, 1.5)
        grown = cv2.resize(mask.view(np.uint8) * 255, None, fx=growth, fy=growth) > 127
        yield GROWN, cv2.resize(frame, None, fx=growth, fy=growth, interpolation=cv2.INTER_CUBIC), [grown]
        noise = rng.normal(frame.mean(), rng.uniform(1, 6), frame.shape)
        yield "Noise", noise.clip(0, 255).astype(np.uint8), []


def matched_dice(labels: np.ndarray, masks: list[np.ndarray]) -> np.ndarray:
    """Return each true complex's Dice with the object matched to it, or 0 if it has none."""
    areas = np.bincount(labels[labels > 0], minlength=max(labels.max(), len(masks)) + 1)
    shared = np.array([np.bincount(labels[mask], minlength=len(areas)) for mask in masks])
    dice = (2 * shared / (areas + shared.sum(1, keepdims=True)))[:, 1:]
    return dice[linear_sum_assignment(dice, maximize=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--changes", action="store_true", help="score changed single frames instead")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    samples, errors, overlaps = read_dataset(options.data).samples, defaultdict(list), defaultdict(list)
    expansion_errors = []
    for number, folder in enumerate(sorted((options.run / "folds").iterdir())):
        model, rng = imaging.open_model(folder), np.random.default_rng([options.seed, number])
        complexes = [Complex.read(sample) for sample in samples if sample["fold"] == folder.name]
        plains = iter(complexes)
        for name, frame, masks in (changed if options.changes else frames)(complexes, rng):
            result = model.predict(frame)
            errors[name].append((len(result.objects) - len(masks), len(masks)))
            if name == GROWN:
                plain = next(plains)
                ratio = (result.area_px or 0) / (model.predict(plain.frame).area_px or np.nan)
                expansion_errors.append(100 * abs(ratio - frame.size / plain.frame.size))
            overlaps[name].extend(matched_dice(result.label_image(), masks) if masks else [])
    print("| Complexes in a frame | Count right | Too many, too few | Dice | Lost |\n|---|---|---|---|---|")
    for name, counts in errors.items():
        wrong, dice = np.array(counts)[:, 0], np.array(overlaps[name])
        scores = f"{dice.mean():.3f} | {sum(dice < 0.5)} of {len(dice)}" if len(dice) else " | "
        print(
            f"| {name} | {sum(wrong == 0)} of {len(wrong)} | {sum(wrong > 0)}, {sum(wrong < 0)} | {scores} |"
        )
    if expansion_errors:
        print(f"\nMedian error of that known expansion: {np.median(expansion_errors):.1f} points")


if __name__ == "__main__":
    main()
