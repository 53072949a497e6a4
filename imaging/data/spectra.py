"""A perceptual hash of the whole picture: its low-frequency DCT magnitudes."""

from collections.abc import Iterator

import cv2
import numpy as np

ORDER = 16  # frequencies on each axis
LENGTH = ORDER * (ORDER + 1) // 2
# Distances between unit spectra. JPEG at quality 50 moves one by up to 0.06, a repeat shot by 0.1.
SAME, TOLERANCE = 0.003, 0.07
# Different embryos before one backdrop are all close, so a copy must also stand out from its neighbours.
NEIGHBOUR, STANDS_OUT = 20, 0.3
CHUNK = 512

_WEIGHTS, _TRIANGLE = np.hypot(*np.ogrid[:ORDER, :ORDER]), np.triu_indices(ORDER)


def spectrum(grey: np.ndarray) -> np.ndarray:
    """Return LENGTH magnitudes of norm 1. Without signs and axes, flips and turns change nothing."""
    small = cv2.resize(grey.astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA)
    magnitudes = np.abs(cv2.dct(small - small.mean())[:ORDER, :ORDER]) * _WEIGHTS
    folded = (magnitudes + magnitudes.T)[_TRIANGLE]
    return folded / max(1, np.linalg.norm(folded))


def matches(queries: np.ndarray, known: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the (query, known) row numbers of matching spectra. A row of NaN matches nothing."""
    # With these two more columns, one product gives the squared distances.
    ours = np.c_[-2 * queries, (queries**2).sum(1), np.ones(len(queries))].astype(np.float32)
    theirs = np.c_[known, np.ones(len(known)), (known**2).sum(1)].astype(np.float32)
    rank = min(NEIGHBOUR, int(np.isfinite(theirs[:, 0]).sum()) - 1)
    for start in range(0, len(ours), CHUNK):
        for index, squares in enumerate(ours[start : start + CHUNK] @ theirs.T, start):
            near = np.flatnonzero(squares <= TOLERANCE**2)
            if (squares[near] > SAME**2).any():
                limit = max(SAME**2, STANDS_OUT**2 * np.partition(squares, rank)[rank])
                near = near[squares[near] <= limit]
            yield from ((index, other) for other in near.tolist())


def restored(grey: np.ndarray, known: np.ndarray) -> list[np.ndarray]:
    """Return the spectra that a picture may have had before a small crop, or before a scale bar was added.

    `known` has shape (pictures, LENGTH). The crop is fitted to the nearest of them by Gauss-Newton steps.
    """
    side = 128

    def uncropped(small: np.ndarray, edges: np.ndarray) -> np.ndarray:
        left, right, top, bottom = edges
        matrix = np.array([[1 + (right - left) / side, 0, left], [0, 1 + (bottom - top) / side, top]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return spectrum(cv2.warpAffine(small, matrix, (side, side), None, flags, cv2.BORDER_REPLICATE))

    spectra = []
    for variant in (grey, *_without_overlay(grey)):
        small = cv2.resize(variant.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
        edges, current = np.zeros(4), spectrum(variant)
        spectra.append(current)
        target = known[(known @ current).argmax()]
        for _ in range(4):
            jacobian = np.transpose(
                [4 * (uncropped(small, edges + step / 4) - current) for step in np.eye(4)]
            )
            edges = (edges + np.linalg.lstsq(jacobian, target - current)[0]).clip(-side / 20, side / 20)
            current = uncropped(small, edges)
        spectra.append(current)
    return spectra


def _without_overlay(grey: np.ndarray) -> Iterator[np.ndarray]:
    """The picture with its thin black marks near the edge inpainted, and likewise its white ones."""
    small = cv2.resize(grey, (256, 256), interpolation=cv2.INTER_AREA)
    for extreme, operation in ((small < 40, cv2.MORPH_BLACKHAT), (small > 235, cv2.MORPH_TOPHAT)):
        contrast = cv2.morphologyEx(small, operation, np.ones((11, 11)))
        cores = (extreme & (contrast > 30)).astype(np.uint8)
        cores[48:-48, 48:-48] = 0
        if cores.any():
            # Smoothed letters beside a bar are paler than it.
            marks = cores | (
                cv2.dilate(cores, np.ones((29, 15))) & (contrast > 0.3 * contrast[cores > 0].mean())
            )
            yield cv2.inpaint(small, cv2.dilate(marks, np.ones((3, 3))), 3, cv2.INPAINT_NS)
