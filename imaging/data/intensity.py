"""Scaling of deep images (more than 8 bits, signed or float) to 8 bits."""

from dataclasses import dataclass

import cv2
import numpy as np

# The grey levels given to the 0.1th and 99.9th percentiles. Nothing in a bright-field image is black, and
# networks that use brightness relative to the mean would see too much contrast if the darkest part were.
DARK_LEVEL, BRIGHT_LEVEL = 50, 240
SAMPLE_SIDE = 512


@dataclass(frozen=True)
class Levels:
    """Robust statistics of a grey image, in its own units."""

    dark: float  # 0.1th percentile
    bright: float  # 99.9th percentile
    border: float  # median of the frame's edge
    noise: float  # about one standard deviation
    is_blank: bool  # whether it shows only noise and uneven light
    sample: np.ndarray  # stored values that these describe


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Return (height, width) brightness of a grey or RGB image."""
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def to_finite(pixels: np.ndarray) -> np.ndarray:
    """Return the pixels as float32, with the median in place of NaN, infinity and no-data values."""
    if pixels.dtype.kind != "f" or (valid := np.abs(pixels) < np.float32(1e30)).all():
        return np.ascontiguousarray(pixels, np.float32)
    if not valid.any():
        raise ValueError("no pixel is a number")
    return np.where(valid, pixels, np.median(pixels[valid])).astype(np.float32)


def measure_levels(pixels: np.ndarray) -> Levels:
    """Return the levels of a float32 image, leaving out hot and dead pixels and burnt-in bars and text."""
    grey = to_grey(pixels)
    step = np.s_[:: max(1, grey.shape[0] // SAMPLE_SIDE), :: max(1, grey.shape[1] // SAMPLE_SIDE)]
    raw, smooth = grey[step], cv2.medianBlur(grey, 3)[step]
    kept = _without_overlays(raw, smooth)
    dark, bright = map(float, np.percentile(smooth[kept], [0.1, 99.9]))
    noise = float(np.abs(raw - smooth)[kept].mean())
    weights = kept.astype(np.float32)
    width = (max(9, min(raw.shape) // 8) | 1,) * 2
    local_mean = cv2.blur((smooth - dark) * weights, width)[kept] / cv2.blur(weights, width)[kept]
    detail = np.percentile(np.abs(smooth[kept] - dark - local_mean), 99.9)
    border = np.median(np.concatenate([smooth[2], smooth[-3], smooth[:, 2], smooth[:, -3]]))
    return Levels(dark, bright, float(border), noise, bool(detail <= 4 * noise), pixels[step][kept])


def _without_overlays(raw: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """Return a mask of the pixels that lie away from the extreme values, in which overlays are drawn."""
    values = np.unique(smooth)
    if len(values) > 16:  # or else the whole image is a drawing
        extreme = (raw <= values[1]) | (raw >= values[-2])
        kept = cv2.dilate(extreme.view(np.uint8), np.ones((5, 5), np.uint8)) == 0
        if kept.mean() > 0.01:
            return kept
    return np.ones(raw.shape, bool)


def to_eight_bits(pixels: np.ndarray) -> np.ndarray:
    """Return uint8 pixels of the same shape, which do not depend on the gain or offset of a deep image."""
    if pixels.dtype == np.uint8:
        return pixels
    values = to_finite(pixels)
    levels = measure_levels(values)
    black, white = _black_and_white(levels)
    median = cv2.medianBlur(values, 3)
    defective = cv2.absdiff(values, median) > max((levels.bright - levels.dark) / 2, 10 * levels.noise)
    if _eight_bit_white(levels):  # as in any 8-bit file, every value in range stays
        defective &= (values < black) | (values > white)
    scaled = (np.clip(np.where(defective, median, values), black, white) - black) * (255 / (white - black))
    return np.rint(scaled).astype(np.uint8)


def _black_and_white(levels: Levels) -> tuple[float, float]:
    """Return the stored values that become 0 and 255."""
    if white := _eight_bit_white(levels):
        return 0, white
    if levels.is_blank and levels.dark >= 0:
        # Stretching would turn noise into texture. Cameras put 10, 12 or 14 bits in a 16-bit file.
        whites = (2**bits - 1 for bits in (1, 8, 10, 12, 14, 16))
        return 0, next((white for white in whites if levels.bright <= white), levels.bright)
    step = (levels.bright - levels.dark) / (BRIGHT_LEVEL - DARK_LEVEL)
    if levels.is_blank or not step:
        step = max(levels.noise, abs(levels.bright) / BRIGHT_LEVEL)
    white = levels.bright + (255 - BRIGHT_LEVEL) * step
    if levels.sample.ndim == 2:  # a colour cast must not clip the strongest colour
        white = max(white, float(np.percentile(levels.sample, 99, axis=0).max()))
    return levels.bright - BRIGHT_LEVEL * step, white


def _eight_bit_white(levels: Levels) -> int | None:
    """Return the value of white if this is an 8-bit image that was saved in a deeper format."""
    for white in (255, 1, 65535):
        if levels.dark >= 0 and white / 16 < levels.bright <= white:
            grey_levels = levels.sample * (255 / white)
            if np.mean(np.abs(grey_levels - np.rint(grey_levels)) < 1e-3) > 0.99:
                return white
    return None
