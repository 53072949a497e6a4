"""Pieces that the embryo and the complex drawings share."""

import cv2
import numpy as np


def mottle(rng: np.random.Generator, shape: tuple[int, ...], grains: int) -> np.ndarray:
    """Smooth noise with `grains` bumps along the longer side: the same pattern at every resolution."""
    coarse = rng.standard_normal((grains, grains), dtype=np.float32)
    return cv2.resize(coarse, (max(shape), max(shape)), interpolation=cv2.INTER_CUBIC)[: shape[0], : shape[1]]


def ramp(values: np.ndarray, width: float) -> np.ndarray:
    """A soft `values > 0`, for edges without jaggies."""
    return np.clip(values / width + 0.5, 0, 1)


def ridge(values: np.ndarray, width: float) -> np.ndarray:
    """A soft `values == 0`, for membranes and rims."""
    return np.maximum(1 - np.abs(values) / width, 0)


def stack_layers(depths: dict[str, np.ndarray], names: tuple[str, ...], shape: tuple[int, int]) -> np.ndarray:
    """A label image in which n is `names[n - 1]`, wherever its depth is positive. The last is on top."""
    labels = np.zeros(shape, np.uint8)
    for name, depth in depths.items():
        labels[cv2.resize(depth.astype(np.float32), shape[::-1]) > 0] = names.index(name) + 1
    return labels


def direction(rng: np.random.Generator) -> complex:
    """A random unit vector. Points are complex numbers here, so that a product is a rotation."""
    return complex(np.exp(2j * np.pi * rng.random()))


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A random number whose logarithm is uniform, for sizes and strengths that vary by factors."""
    return float(low * (high / low) ** rng.random())


def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of `sigma` pixels."""
    return cv2.GaussianBlur(values, (0, 0), sigma)
