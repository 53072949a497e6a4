"""The one image reader."""

import hashlib
import io
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from imaging.data.channels import choose_channels, only_bright_field
from imaging.data.formats import UM_PER_INCH, ImageFile, PillowFile
from imaging.data.intensity import to_eight_bits, to_finite
from imaging.data.intensity import to_grey as to_grey
from imaging.errors import UserError
from imaging.files import atomically

MAX_PIXELS = 80_000_000
MAX_PLANES = 100
MAX_CHANNELS = 16
MIN_SIDE = 16
MAX_SIDE = 20_000
# Light microscopes lie within this range. Screen and print defaults, 72 to 1,200 dpi, lie above it.
MIN_UM_PER_PX, MAX_UM_PER_PX = 0.02, 20.5
SCANNER_DPI = (1440, 2400, 3200, 4800, 9600)
STACK_FLAG = "sharpest of several planes"


@dataclass(frozen=True)
class ImageInfo:
    """What the headers of an image file say."""

    shape: tuple[int, int]  # height and width when upright
    orientation: int  # the EXIF or TIFF tag, 1 to 8
    um_per_px: float | None  # of pixels that are not square, the side of a square of equal area
    flags: list[str]  # what a result from this file must say


@dataclass(frozen=True)
class Stored:
    """A file's own values, upright, with no scaling, palette lookup or inversion."""

    values: np.ndarray  # (planes, height, width), or (planes, height, width, 3) in RGB order
    alpha: np.ndarray | None  # (planes, height, width)
    palette: np.ndarray | None  # uint8 (values, 3)
    min_is_white: bool
    lossy: bool


def read_image(path: Path, channel: str | None = None) -> np.ndarray:
    """Return upright uint8 pixels: (height, width) if grey, or else (height, width, 3) in RGB order.

    Of several focal planes, the sharpest is returned. A time series is refused.

    Args:
        path: The image file.
        channel: The channel to read from a file that has several: a number from 1, or a name. By default
            it is the bright-field one, if that is evident.
    """
    with _open(path) as file:
        if len(file.index) > 1:
            raise UserError(
                f"{path} is a time series of {len(file.index)} frames, not one image. "
                "Take the frames that you need from it with `imaging frames`."
            )
        return Stack(file, path, channel).read(0)


@contextmanager
def open_stack(path: Path, channel: str | None = None) -> Iterator[Stack]:
    """Open an image file as a time series. Pages that the file does not explain count as times."""
    with _open(path) as file:
        if file.unlabelled and len(file.index) == 1:
            file.index, file.unlabelled = file.index.swapaxes(0, 1), False
        yield Stack(file, path, channel)


class Stack:
    """The time points of an open image file, decoded on demand.

    Attributes:
        times: The number of time points.
        planes: The number of focal planes at each.
        interval: Seconds between time points, if the file states it.
    """

    def __init__(self, file: ImageFile, path: Path, channel: str | None) -> None:
        self._file, self._path, self._channel = file, path, channel
        self.times, self.planes, channels = file.index.shape
        self.interval = file.interval
        _check_stack_size(file, path, self.planes)
        if channels > MAX_CHANNELS:
            raise UserError(f"{path} has over {MAX_CHANNELS} channels, the limit. Save one of them alone.")

    def read(self, time: int) -> np.ndarray:
        """Return the sharpest plane of a time point, counted from 0, in the form that `read_image` gives."""
        with _decoding(self._path):
            planes: Iterable[np.ndarray] = map(self._merge, self._file.index[time][:, self._channels])
            if self._file.unlabelled and self.planes <= 4:  # these may be channels
                planes = list(planes)
                if (index := only_bright_field(planes)) is not None:
                    planes = [planes[index]]
            pixels = sharpest(planes) if self.planes > 1 else next(iter(planes))
            return upright(to_eight_bits(pixels), self._file.orientation)

    @cached_property
    def _channels(self) -> list[int]:
        numbers = self._file.index[0, self.planes // 2]
        if len(numbers) == 1:
            return [0]
        planes = [self._displayed(number) for number in numbers]
        return choose_channels(planes, self._file.channel_names, self._channel, self._path)

    def _merge(self, numbers: np.ndarray) -> np.ndarray:
        colours = [self._displayed(number) for number in numbers]
        return colours[0] if len(colours) == 1 else np.dstack(colours)

    def _displayed(self, number: int) -> np.ndarray:
        """Return a plane as a viewer shows it, grey or RGB, at the file's own depth."""
        file = self._file
        values = file.plane(int(number)).values
        if values.dtype == bool:
            values, bits = values.astype(np.uint8), 1
        else:
            bits = file.bits
        if (palette := file.palette) is not None:
            if values.dtype == np.uint8 and len(palette) == 256:  # several times quicker than NumPy
                return cv2.LUT(to_rgb(values), np.ascontiguousarray(palette[None]))
            return palette[values]
        if bits < 8:
            values = values * np.uint8(255 // (2**bits - 1))
        if file.min_is_white:
            return -values if values.dtype.kind == "f" else ~values
        return values


def image_info(path: Path) -> ImageInfo:
    """Return an image's shape, orientation, pixel size and flags, without decoding it."""
    with _open(path) as file:
        _, planes, channels = file.index.shape
        flags = []
        if planes > 1:
            flags.append(STACK_FLAG)
        if channels > 1:
            flags.append("several channels")
        um_per_px = None
        if file.pixel_size and all(map(_is_calibration, file.pixel_size)):
            um_per_px = math.sqrt(math.prod(file.pixel_size))
            if not math.isclose(*file.pixel_size, rel_tol=0.01):
                flags.append("pixels are not square")
        shape = file.shape[::-1] if file.orientation >= 5 else file.shape
        return ImageInfo(shape, file.orientation, um_per_px, flags)


def _is_calibration(um_per_px: float) -> bool:
    is_default = any(math.isclose(um_per_px * dpi, UM_PER_INCH, rel_tol=1e-4) for dpi in SCANNER_DPI)
    return MIN_UM_PER_PX <= um_per_px <= MAX_UM_PER_PX and not is_default


def resolve_pixel_size(path: Path, given: float | None) -> float | None:
    """Return the µm per pixel: `given`, or else what the file states. They must agree to about 1%."""
    stated = image_info(path).um_per_px
    if given is None:
        return stated
    if stated and not math.isclose(given, stated, rel_tol=0.011):
        hint = (
            " One of them may be in pixels per µm." if math.isclose(given * stated, 1, rel_tol=0.02) else ""
        )
        raise UserError(
            f"{path} states {stated:.4g} µm per pixel, but {given:.4g} was given.{hint} "
            "Correct the wrong one, or give none to use the file's."
        )
    return given


def read_stored(path: Path) -> Stored:
    """Return the stored values of every plane of a file's main image, as a mask needs them."""
    with _open(path) as file, _decoding(path):
        _check_stack_size(file, path, file.index.size)
        planes = [file.plane(int(number)) for number in file.index.flat]
        values = np.stack([upright(plane.values, file.orientation) for plane in planes])
        alphas = [upright(plane.alpha, file.orientation) for plane in planes if plane.alpha is not None]
        return Stored(
            values, np.stack(alphas) if alphas else None, file.palette, file.min_is_white, file.lossy
        )


@contextmanager
def _open(path: Path) -> Iterator[ImageFile]:
    with ExitStack() as resources:
        with _decoding(path):
            handle = resources.enter_context(path.open("rb"))
            is_tiff = handle.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
            handle.seek(0)
            file: ImageFile
            if is_tiff:
                from imaging.data.tiff import Tiff, TiffFile

                file = Tiff(resources.enter_context(TiffFile(handle)), path)
            else:
                file = PillowFile(handle)
            if math.prod(file.shape) > MAX_PIXELS:
                raise Image.DecompressionBombError
        if min(file.shape) < MIN_SIDE:
            raise UserError(f"{path} is under {MIN_SIDE} pixels on a side. Use the original image.")
        if max(file.shape) > MAX_SIDE:
            raise UserError(f"{path} is over {MAX_SIDE:,} pixels on a side, the limit. Crop or shrink it.")
        if file.orientation not in range(1, 9):
            file.orientation = 1
        yield file


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    """Turn a failure to decode the file into a UserError."""
    try:
        yield
    except UserError, MemoryError:
        raise
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Check its name and folder.") from None
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise UserError(f"{path} has over {MAX_PIXELS:,} pixels, the limit. Crop or shrink it.") from None
    except Image.UnidentifiedImageError:
        raise UserError(
            f"{path} cannot be read (not a PNG, JPEG, TIFF or other known image format). "
            "Replace it with a whole copy, or export it as TIFF."
        ) from None
    except Exception as error:  # each codec has error types of its own
        raise UserError(f"{path} cannot be read ({error}). Replace it with a whole copy.") from error


def _check_stack_size(file: ImageFile, path: Path, planes: int) -> None:
    if planes > MAX_PLANES or planes * math.prod(file.shape) > 5 * MAX_PIXELS:
        raise UserError(
            f"{path} has over {MAX_PLANES} pages or {5 * MAX_PIXELS:,} pixels, the limit of a stack. "
            "Save the focal planes of one moment alone or, if it is a time series, use `imaging frames`."
        )


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return stored pixels, (height, width, ...), turned and flipped as an EXIF orientation (1 to 8) asks."""
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return np.ascontiguousarray(pixels)


def sharpest(planes: Iterable[np.ndarray]) -> np.ndarray:
    """Return the plane that is best in focus."""
    return max(planes, key=_sharpness)


def _sharpness(pixels: np.ndarray) -> float:
    """Return fine detail against brightness, at a scale above the camera's noise."""
    grey = to_grey(to_finite(pixels))
    scale = min(1, 512 / max(grey.shape))
    small = cv2.GaussianBlur(
        cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), (0, 0), 1
    )
    return float(np.abs(cv2.Laplacian(small, -1)).mean() / (np.abs(small).mean() + 1e-12))


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Return a grey or RGB image as (height, width, 3)."""
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def fingerprint(pixels: np.ndarray) -> str:
    """Return a hash that is equal for a picture in any lossless format, flipped or turned by right angles."""
    grey = to_grey(pixels)
    # Row and column sums, each read in a fixed direction, are all that those changes leave alone.
    sums = [grey.sum(axis, dtype=np.uint32).astype("<u4") for axis in (0, 1)]
    profiles = sorted(min(profile.tobytes(), profile[::-1].tobytes()) for profile in sums)
    return hashlib.sha256(b"|".join(profiles)).hexdigest()[:16]


def encode_jpeg(pixels: np.ndarray) -> bytes:
    """Return uint8 grey or RGB pixels as the bytes of a JPEG file."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=88)
    return buffer.getvalue()


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Write grey or RGB pixels to a PNG file, atomically."""
    with atomically(path) as scratch:
        # OpenCV's default settings write a large mask several times sooner than Pillow.
        stored = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        scratch.write_bytes(cv2.imencode(".png", stored)[1].tobytes())
