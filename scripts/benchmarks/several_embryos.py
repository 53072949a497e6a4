"""Count the embryos in frames that are composed from images of single ones, and in the single images.

python scripts/benchmarks/several_embryos.py day5/images --single day3/images stork/images wells/images
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from imaging.data.dataset import read_inputs
from imaging.data.images import to_grey
from imaging.transforms.embryos import find_embryos

LAYOUTS = ("apart", "touching", "in a drop", "mosaic")
ZONA = 1.25  # the radius that is cut out, in radii of the cells
BACKGROUND = 180


def read(folder: Path) -> list[np.ndarray]:
    return [to_grey(sample.read()) for sample in read_inputs([folder])]


def cut_outs(images: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each image, and the square around its zona on a common background."""
    from imaging.transforms.geometry import as_images
    from imaging.transforms.locate import MARGIN, EmbryoCropper

    cropper, found = EmbryoCropper(32), []
    for image in images:
        left, top, width, height = cropper(as_images([image]))[1][0].tolist()
        side = round(min(max(width, height) / MARGIN * ZONA, 1.03 * max(image.shape)))
        square = cv2.getRectSubPix(image, (side, side), (left + width / 2, top + height / 2)).astype("f")
        found.append((image, square * BACKGROUND / np.median(square[abs(_distance(side) - 1) < 0.05])))
    return found


def _distance(side: int) -> np.ndarray:
    axis = np.linspace(-1, 1, side)
    return np.hypot(axis, axis[:, None])


def compose(
    embryos: list, count: int, layout: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a frame, and its embryos' centres as complex numbers."""
    images, squares = zip(
        *(embryos[at] for at in rng.choice(len(embryos), count, replace=False)), strict=True
    )
    if layout == "mosaic":  # whole images, with their own backgrounds, debris and seams
        columns = int(np.ceil(count**0.5))
        frame, centres = np.full((-(-count // columns) * 256, columns * 256), BACKGROUND, np.uint8), []
        for at, image in enumerate(images):
            top, left = 256 * (at // columns), 256 * (at % columns)
            frame[top : top + 256, left : left + 256] = cv2.resize(image, (256, 256))
            centres.append(complex(left + 128, top + 128))
        return frame, np.array(centres)
    squares = [each if len(each) < 280 else cv2.resize(each, (230, 230)) for each in squares]
    radii, places = np.array([len(each) / 2 for each in squares]), np.zeros(1, complex)
    for at in range(1, count):
        while len(places) == at:
            other, gap = rng.integers(at), 0.96 if layout == "touching" else rng.uniform(0.96, 1.8)
            place = places[other] + gap * (radii[at] + radii[other]) * np.exp(2j * np.pi * rng.random())
            if (abs(places - place) >= 0.959 * (radii[:at] + radii[at])).all():
                places = np.append(places, place)
    places -= complex(places.real.min() + places.real.max(), places.imag.min() + places.imag.max()) / 2
    reach = (abs(places) + radii).max() * rng.uniform(1.1, 1.4) + 60
    height, width = round(2 * reach), round(2.4 * reach)
    places += complex(width, height) / 2
    frame = np.ones((height, 1), "f") * np.linspace(0.93, 1.07, width, dtype="f") * BACKGROUND
    if layout == "in a drop":
        cv2.circle(frame, (width // 2, height // 2), round(reach), 60, 14, cv2.LINE_AA)
    for place, radius, dark in _clutter(places, radii, width, height, rng):
        centre = round(place.real), round(place.imag)
        if dark:
            for x, y in rng.normal(centre, radius / 3, (8, 2)).astype(int).tolist():
                cv2.circle(frame, (x, y), int(rng.integers(3, 8)), rng.uniform(60, 140), 2)
        else:
            cv2.circle(frame, centre, radius, rng.uniform(170, 230), -1)
            cv2.circle(frame, centre, radius, rng.uniform(20, 110), int(rng.integers(3, 4 + radius // 4)))
    frame = cv2.GaussianBlur(frame, (0, 0), 1.2) + 2 * rng.standard_normal(frame.shape, "f")
    for place, square in zip(places, squares, strict=True):
        side = len(square)
        top, left = round(place.imag - side / 2), round(place.real - side / 2)
        part = frame[top : top + side, left : left + side]
        part += ((1 - _distance(side)) / 0.08).clip(0, 1) * (square - part)
    scale = rng.uniform(0.4, 1)
    frame = cv2.resize(
        frame.clip(0, 255).astype(np.uint8), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    )
    return frame, places * scale


def _clutter(
    places: np.ndarray, radii: np.ndarray, width: int, height: int, rng: np.random.Generator
) -> Iterator:
    """Yield the centre and radius of bubbles and clumps of debris, and whether each is debris."""
    for debris in [False] * 4 + [True] * 6:
        place, radius = complex(*rng.uniform(0, [width, height])), int(rng.uniform(15, 40 if debris else 130))
        if (abs(places - place) > radii + radius).all():
            yield place, radius, debris


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", type=Path, help="single embryos, from which the frames are composed")
    parser.add_argument(
        "--single", type=Path, nargs="*", default=[], help="further folders of single embryos"
    )
    parser.add_argument("--frames", type=int, default=60, help="of each layout, with 1 to 30 embryos in turn")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| Images | Frames | Count right | Embryos missed | Extra | CPU ms a frame |\n" + "|---" * 6 + "|")

    def score(name: str, frames: Iterator[tuple[np.ndarray, int]]) -> None:
        rows = []
        for frame, count in frames:
            started = time.process_time()
            # Where it finds none, the model's own locator still predicts one.
            rows.append((max(1, len(find_embryos(frame))) - count, count, time.process_time() - started))
        gaps, counts, seconds = np.array(rows).T
        print(
            f"| {name} | {len(gaps)} | {np.mean(gaps == 0):.1%} | {-gaps.clip(max=0).sum():z.0f} of "
            f"{counts.sum():.0f} | {gaps.clip(0).sum():.0f} | {1000 * seconds.mean():.1f} |"
        )

    for folder in [args.images, *args.single]:
        score(str(folder), ((image, 1) for image in read(folder)))
    embryos, rng = cut_outs(read(args.images)), np.random.default_rng(args.seed)
    counts = [1 + at % 30 for at in range(args.frames)]
    for layout in LAYOUTS:
        score(layout, ((compose(embryos, count, layout, rng)[0], count) for count in counts))
    score("100 touching", ((compose(embryos, 100, "touching", rng)[0], 100) for _ in range(2)))


if __name__ == "__main__":
    main()
