"""The files that the benchmarks run on."""

import shutil
from itertools import cycle, islice, product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from imaging.data.synthetic import draw_embryo

FRAME = (2592, 1944)


def absolute(table: Path) -> pd.DataFrame:
    rows = pd.read_csv(table, dtype=str)
    for column in rows.filter(regex="^(image|mask)"):
        rows[column] = [str(table.parent.resolve() / name) for name in rows[column]]
    return rows


def first_fold_as_test(table: Path, out: Path) -> Path:
    rows = absolute(table)
    rows.assign(split=np.where(rows.pop("fold") == "0", "test", "train")).to_csv(out, index=False)
    return out


def enlarged(source: str, out: Path, size: tuple[int, int], zoom: float = 1) -> str:
    """As a camera would save it, with noise, which is most of the work of decoding."""
    image = np.asarray(cv2.imread(source))
    height, width = image.shape[:2]
    part = cv2.getRectSubPix(image, (round(width / zoom), round(height / zoom)), (width / 2, height / 2))
    noise = np.random.default_rng(0).integers(0, 4, (*size[::-1], 1), np.uint8).repeat(3, 2)
    out.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(out), cv2.add(cv2.resize(part, size, interpolation=cv2.INTER_CUBIC), noise))
    return str(out)


def large_embryos(table: Path, folder: Path, count: int) -> Path:
    """`count` to train on, and four each for validation and test."""
    rows = absolute(table).sample(count + 8, random_state=0)[["image", "label"]]
    rows["image"] = [enlarged(path, folder / Path(path).name, (1280, 1024)) for path in rows.image]
    rows.assign(split=["train"] * count + ["val", "test"] * 4).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def copies(table: Path, folder: Path, count: int) -> Path:
    """Each repeat is turned or flipped another way, so that the feature cache does not know it."""
    folder.mkdir()
    paths = absolute(table).image
    for number, path in enumerate(islice(cycle(paths), count)):
        repeat, image = number // len(paths), np.asarray(cv2.imread(path))
        turned = np.rot90(image[::-1] if repeat & 4 else image, repeat)
        cv2.imwrite(str(folder / f"{number}.jpg"), turned, [cv2.IMWRITE_JPEG_QUALITY, 95 - repeat // 8 % 60])
    return folder


def videos(folder: Path, count: int) -> Path:
    """Time-lapse videos of 120 hours in 480 frames, with the hour burnt in."""
    folder.mkdir()
    embryo = np.asarray(draw_embryo(5, np.random.default_rng(0), 500))
    for number in range(count):
        video = cv2.VideoWriter(
            str(folder / f"{number}.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (500, 500)
        )
        for hour in np.arange(480) / 4:
            frame = np.roll(embryo, number, 0)
            video.write(
                cv2.putText(frame, f"{hour:.1f} h", (390, 485), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0), 2)
            )
        video.release()
    return folder


def large_pairs(table: Path, folder: Path, count: int) -> Path:
    paths = absolute(table).image
    for number, (time, zoom) in product(range(count), [("before", 1), ("after", 1.2)]):
        if number < len(paths):
            enlarged(paths[number], folder / time / f"{number}.png", FRAME, zoom)
        else:
            shutil.copy(folder / time / f"{number % len(paths)}.png", folder / time / f"{number}.png")
    return folder


def blotches(folder: Path, count: int) -> Path:
    """Many different pictures, in five classes."""
    folder.mkdir(parents=True)
    rng, names = np.random.default_rng(0), [f"{number}.jpg" for number in range(count)]
    for name in names:
        cv2.imwrite(str(folder / name), cv2.resize(rng.integers(0, 256, (24, 24, 3), np.uint8), (256, 256)))
    numbers = np.arange(count)
    rows = pd.DataFrame({"image": names, "label": numbers % 5 + 1, "group": numbers // 7})
    rows.to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def large_complexes(table: Path, folder: Path, count: int) -> Path:
    """images/ beside masks/, at a camera's size."""
    rows = absolute(table)[:count]
    (folder / "masks").mkdir(parents=True)
    for number, (image, mask) in enumerate(
        zip(rows.image, rows.filter(regex="^mask").iloc[:, 0], strict=True)
    ):
        enlarged(image, folder / "images" / f"{number}.png", FRAME)
        outline = cv2.resize(np.asarray(cv2.imread(mask, 0)), FRAME) > 127
        cv2.imwrite(str(folder / "masks" / f"{number}.png"), outline.view(np.uint8) * 255)
    return folder


def ratings(path: Path, subjects: int) -> Path:
    """By three observers, twice, with three methods."""
    rng = np.random.default_rng(0)
    levels = {"id": range(subjects), "observer": [*"ABC"], "repetition": [1, 2], "method": [*"xyz"]}
    rows = pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(index=False)
    values = rng.normal(100, 30, subjects)[rows.id] + rng.normal(0, 10, len(rows))
    rows.assign(value=values.round(1)).to_csv(path, index=False)
    return path
