"""What every image file offers to the reader, and the formats that Pillow decodes."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

# Not EPS, which Pillow hands to Ghostscript, nor the formats that it only identifies.
PILLOW_FORMATS = {
    "PNG": ".png .apng",
    "JPEG": ".jpg .jpeg .jfif .jpe .mpo",
    "BMP": ".bmp",
    "GIF": ".gif",
    "PPM": ".pbm .pgm .ppm .pnm .pfm",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "JPEG2000": ".jp2 .j2k .j2c .jpc .jpf .jpx",
    "DIB": ".dib",
    "DDS": ".dds",
    "FITS": ".fit .fits",
    "ICO": ".ico",
    "PCX": ".pcx",
    "PSD": ".psd",
    "QOI": ".qoi",
    "SGI": ".sgi",
    "SUN": ".ras",
    "TGA": ".tga",
}
IMAGE_SUFFIXES = {*" ".join(PILLOW_FORMATS.values()).split(), ".tif", ".tiff", ".btf", ".tf8"}
UM_PER_INCH = 25_400


class Plane(NamedTuple):
    """Stored values, (height, width) or RGB (height, width, 3), and their alpha, (height, width)."""

    values: np.ndarray
    alpha: np.ndarray | None = None


class ImageFile(ABC):
    """An open file: its headers, and a way to decode one plane."""

    shape: tuple[int, int]  # height and width as stored
    orientation: int = 1
    index: np.ndarray  # plane numbers, (times, focal planes, channels)
    unlabelled: bool = False  # whether the "focal planes" are pages that the file does not explain
    channel_names: Sequence[str] = ()
    pixel_size: tuple[float, float] | None = None  # µm along x and y, as stated
    interval: float | None = None  # seconds between times
    min_is_white: bool = False
    bits: int = 8  # of a sample; matters only below 8
    lossy: bool = False

    @property
    @abstractmethod
    def palette(self) -> np.ndarray | None:
        """The colour of each stored value, uint8 (values, 3), if the image has a palette."""

    @abstractmethod
    def plane(self, number: int) -> Plane:
        """Decode one of the planes in `index`."""


class PillowFile(ImageFile):
    """Any format but TIFF. The frames of an animation are times."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._image = image = Image.open(file, formats=list(PILLOW_FORMATS))
        # The further frames of other formats are previews or layers.
        animated = image.format in ("PNG", "GIF", "WEBP", "AVIF")
        self.index = np.arange(getattr(image, "n_frames", 1) if animated else 1).reshape(-1, 1, 1)
        self.shape = image.height, image.width
        self.lossy = image.format in ("JPEG", "MPO", "WEBP", "AVIF", "JPEG2000")
        # Pillow keeps only 8 bits of these, which is 4 bits of a 12-bit camera's data.
        self._deep_colour = image.mode in ("RGB", "RGBA") and (
            image.format in ("JPEG2000", "PPM") or (image.format == "PNG" and ";16" in str(image.tile))
        )
        self.orientation = self._exif().get(ExifTags.Base.Orientation, 1)
        x_dpi, y_dpi = map(float, image.info.get("dpi", (0, 0)))
        if x_dpi > 0 and y_dpi > 0:
            self.pixel_size = UM_PER_INCH / x_dpi, UM_PER_INCH / y_dpi

    def _exif(self) -> Image.Exif:
        if self._image.format == "PNG":
            # Pillow decodes a whole PNG in case tags follow the pixels. Look at the file's end first.
            self._file.seek(max(0, self._file.seek(0, os.SEEK_END) - 2**17))
            end = self._file.read()
            if not any(mark in end for mark in (b"eXIf", b"profile type exif", b"com.adobe.xmp")):
                return Image.Image.getexif(self._image)
        return self._image.getexif()

    @property
    def palette(self) -> np.ndarray | None:
        if self._image.mode != "P":
            return None
        colours = np.array(self._image.getpalette() or [], np.uint8).reshape(-1, 3)
        return np.pad(colours, ((0, 256 - len(colours)), (0, 0)))

    def plane(self, number: int) -> Plane:
        image: Image.Image = self._image
        if self.index.size > 1:
            image.seek(number)
        elif self._deep_colour:
            self._file.seek(0)
            stored = cv2.imdecode(np.frombuffer(self._file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
            if stored is None:
                raise ValueError("its colours do not decode")
            return Plane(stored[..., 2::-1], stored[..., 3] if stored.shape[2] == 4 else None)
        alpha = None
        if image.has_transparency_data and not image.mode.startswith("I"):
            alpha = np.asarray((image if image.mode == "RGBA" else image.convert("RGBA")).getchannel("A"))
        if image.mode not in ("1", "L", "P", "RGB", "F") and not image.mode.startswith("I"):
            image = image.convert("L" if image.mode == "LA" else "RGB")
        values = np.asarray(image)
        # Pillow stores True as 255, which NumPy's operations on bool do not expect.
        return Plane(values.view(np.uint8) > 0 if values.dtype == bool else values, alpha)
