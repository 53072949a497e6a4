"""Finds duplicates: one picture under two names, perhaps cropped, marked, resized, flipped or saved again.

A signature is a perceptual hash as text: the picture's spectrum, a colon, and its keypoints. Format-1 models
hold the spectrum alone. The empty signature stands for a file that was not read, and matches nothing.
"""

import base64
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import cv2
import numpy as np

from imaging.data import keypoints, spectra
from imaging.data.images import to_grey

Reader = Callable[[int], np.ndarray]
WORKING_SIDE = 512  # larger pictures are shrunk first
SMALL_SIDE = 100  # below it, descriptors are less exact
TRAINING_IMAGE = "training_image"  # the column in which predict says "yes" for one


def signature(pixels: np.ndarray) -> str:
    """Return the perceptual hash of 8-bit grey or RGB pixels: at most 1,005 characters, and no picture."""
    grey = to_grey(pixels)
    parts = spectra.spectrum(grey).astype("<f2"), keypoints.detect(keypoints.thumbnail(_content(grey)))
    return ":".join(base64.b64encode(part.tobytes()).decode() for part in parts)


def validate_signatures(signatures: Sequence[str]) -> None:
    """Raise a ValueError if a stored signature is damaged."""
    _parse(signatures)


def find_originals(signatures: Sequence[str], read: Reader) -> np.ndarray:
    """Return for each picture the index of the first of its duplicates, which may be its own.

    `read(index)` gives the pixels of a picture. It is called only to confirm a likely pair.
    """
    distinct, first, kinds = np.unique(signatures, return_index=True, return_inverse=True)
    vectors, points = _parse(distinct.tolist())
    grey = lru_cache(500)(lambda kind: _shrunk(to_grey(read(int(first[kind])))))

    def unordered(pairs: Iterable[tuple[int, int]]) -> set[tuple[int, int]]:
        return {(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]}

    def same_content(a: int, b: int) -> bool:
        if (transform := keypoints.align(points[a], points[b])) is None:
            return False
        ours, theirs = _content(grey(a)), _content(grey(b))
        return _has_keypoints(theirs, points[a], points[b], transform) and _same_pixels(
            ours, theirs, transform
        )

    links = {
        (a, b)
        for a, b in sorted(unordered(spectra.matches(vectors, vectors)))
        if _same_frame(grey(a), grey(b))
    }
    links |= {
        pair
        for pair in sorted(unordered(keypoints.candidates(points, points)) - links)
        if same_content(*pair)
    }
    sets = connected(len(distinct), links)
    earliest = np.full(len(distinct), len(signatures))
    np.minimum.at(earliest, sets, first)
    return np.where(np.array(signatures) == "", np.arange(len(signatures)), earliest[sets[kinds]])


def find_seen(signatures: Sequence[str], read: Reader, stored: Sequence[str]) -> list[int]:
    """Return the indices of the pictures that are duplicates of one whose signature a model has `stored`.

    `read(index)` gives the pixels of a picture.
    """
    (vectors, points), (known_vectors, known_points) = _parse(signatures), _parse(stored)
    seen = find_seen_whole(vectors, stored)
    for index, other in keypoints.candidates(points, known_points):
        if index in seen or (transform := keypoints.align(known_points[other], points[index])) is None:
            continue
        if _has_keypoints(_content(to_grey(read(index))), known_points[other], points[index], transform):
            seen.add(index)
    bare = known_vectors[[bool(text) and ":" not in text for text in stored]]
    if len(bare):
        variants = [
            (index, vector)
            for index, text in enumerate(signatures)
            if text and index not in seen
            for vector in spectra.restored(_content(to_grey(read(index))), bare)
        ]
        restored = np.reshape([vector for _, vector in variants], (-1, spectra.LENGTH))
        seen |= {variants[row][0] for row, _ in spectra.matches(restored, bare)}
    return sorted(seen)


def find_seen_whole(found: np.ndarray, stored: Sequence[str]) -> set[int]:
    """Return the rows of (pictures, LENGTH) spectra that match a `stored` signature.

    It is far quicker than `find_seen`, and misses copies that were cropped or marked.
    """
    return {index for index, _ in spectra.matches(found, _parse(stored)[0])}


def connected(count: int, links: Iterable[tuple[int, int]]) -> np.ndarray:
    """Return a component number for each of `count` things, shared by those linked directly or not."""
    parent = list(range(count))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for first, other in links:
        parent[root(other)] = root(first)
    return np.unique([root(index) for index in range(count)], return_inverse=True)[1]


def _parse(signatures: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
    vectors, points = np.full((len(signatures), spectra.LENGTH), np.nan), []
    for vector, text in zip(vectors, signatures, strict=True):
        spectrum, _, rest = text.partition(":")
        if text:
            vector[:] = np.frombuffer(base64.b64decode(spectrum), "<f2").reshape(spectra.LENGTH)
        points.append(np.frombuffer(base64.b64decode(rest), np.uint8).reshape(-1, keypoints.WIDTH))
    return vectors, points


def _shrunk(grey: np.ndarray) -> np.ndarray:
    size = [min(side, WORKING_SIDE) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def _content(grey: np.ndarray) -> np.ndarray:
    """The picture without a border or padding: flat bands that end in a step along most of a side."""

    def border(rows: np.ndarray) -> int:
        colour = np.float32(rows[0, rows.shape[1] // 2])
        if (np.abs(rows[0] - colour) <= 4).mean() < 0.9:
            return 0
        unlike = (np.abs(rows[: len(rows) // 3] - colour) > 16).mean(1)
        end = int((unlike > 0.5).argmax())
        return end if unlike[max(0, end - 2 - len(rows) // 256)] < 0.05 else 0

    grey = _shrunk(grey)
    top, bottom, left, right = map(border, (grey, grey[::-1], grey.T, grey.T[::-1]))
    return grey[top : grey.shape[0] - bottom, left : grey.shape[1] - right]


def _has_keypoints(grey: np.ndarray, stored: np.ndarray, own: np.ndarray, transform: np.ndarray) -> bool:
    """Whether a picture, once aligned, shows another's `stored` keypoints, text near the edge aside."""
    limit = 0.1 if min(grey.shape) >= SMALL_SIDE else 0.2
    gaps = keypoints.distances(stored, keypoints.warp(keypoints.thumbnail(grey), transform))
    central = gaps[keypoints.is_central(stored)]
    if len(central) >= keypoints.MIN_INLIERS:
        # A common backdrop explains many keypoints, but not those on the embryo.
        return bool(np.median(central) < limit and (central < 0.1 + limit).mean() >= 0.85)
    # With an empty centre, all of one picture must be in the other: a common scale bar is not enough.
    return bool((gaps < 2 * limit).sum() >= max(keypoints.MIN_INLIERS, 0.8 * min(len(stored), len(own))))


def _same_pixels(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> bool:
    """Whether the aligned centres differ by no more than saving them again would explain. Repeat shots do."""
    side, margin = 192, 40
    sides = min(first.shape), min(second.shape)
    sigma = 1.2 * max(1, 128 / min(sides))

    def detail(small: np.ndarray) -> np.ndarray:
        band = cv2.GaussianBlur(small, (0, 0), sigma) - cv2.GaussianBlur(small, (0, 0), 2.5 * sigma)
        return band[margin:-margin, margin:-margin]

    ours, theirs = (keypoints.thumbnail(each, side) for each in (first, second))
    y, x = (np.mgrid[margin : side - margin, margin : side - margin] + 0.5) / side - 0.5
    target = detail(ours)
    for _ in range(2):  # Lucas-Kanade steps, to a small fraction of a pixel
        moved = detail(keypoints.warp(theirs, transform))
        dy, dx = np.gradient(moved, 1 / side)
        gain, *step = _regress(target, [moved, dx * x, dx, dy * y, dy])[0]
        a, b, c, d = np.divide(step, max(gain, 0.1))
        transform = transform @ [[1 + a, 0, b], [0, 1 + c, d], [0, 0, 1]]
    aligned = keypoints.warp(theirs, transform)
    share = 0.005 if min(sides) >= max(128, 0.97 * max(sides)) else 0.15  # resizing may add aliasing
    # The powers absorb a change of gamma. Either picture may be the one with clipped highlights.
    for one, other in ((target, aligned), (detail(aligned), ours)):
        residual = _regress(one, [detail((other / 255) ** power) for power in range(1, 5)])[1]
        if residual < share * one.var() + 0.6**2:
            return True
    return False


def _regress(target: np.ndarray, terms: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """Least-squares coefficients, and the mean squared residual."""
    design = np.reshape(terms, (len(terms), -1)).astype(np.float64)
    coefficients = np.linalg.lstsq(design @ design.T, design @ target.ravel())[0]
    return coefficients, float(np.mean((target.ravel() - coefficients @ design) ** 2))


def _same_frame(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether some flip or turn leaves no spot where the whole pictures' details are unrelated."""

    def blur(maps: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(maps, (0, 0), 2)

    first, second = (
        small - blur(small) for each in (first, second) for small in [keypoints.thumbnail(each, 64)]
    )
    second = second * (first.std() + 1e-6) / (second.std() + 1e-6)
    for turned in (np.rot90(each, turn) for each in (second, second.T) for turn in range(4)):
        mismatch = blur((first - turned) ** 2)
        # Compression is spread over the picture; another embryo differs in one place.
        if (mismatch < 0.4 * blur(first**2 + turned**2) + 2**2 + 4 * np.median(mismatch)).all():
            return True
    return False
