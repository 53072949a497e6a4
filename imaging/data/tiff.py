"""TIFF files, with the axes, channel names and units that ImageJ and OME give them."""

import logging
import math
import struct
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, TiffFile, TiffPageSeries

from imaging.data.formats import UM_PER_INCH, ImageFile, Plane
from imaging.errors import UserError

# Damage that matters is raised as an error below; the rest is vendors' private tags.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

MICROMETRES = {
    **dict.fromkeys(["um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer", "micrometre"], 1),
    **{"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "meter": 1e6, "in": UM_PER_INCH, "inch": UM_PER_INCH},
}
SECONDS = {"ms": 1e-3, "msec": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600, "hour": 3600}
RESOLUTION_UNITS: dict[int, str] = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}
JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
COLOUR_MODES: dict[int, str] = {
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.CIELAB: "LAB",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.SEPARATED: "CMYK",
}


class Tiff(ImageFile):
    """The main image of a TIFF file, without its thumbnails and pyramid levels."""

    def __init__(self, file: TiffFile, path: Path) -> None:
        self._file, self._path = file, path
        self._check_whole()
        self._series = series = self._main_series()
        self._page = page = series.keyframe
        if page.photometric not in (*GREY, *COLOUR_MODES) or series.dtype.kind not in "buif":
            raise UserError(f"{path} holds neither grey nor colour pixels. Save it as grey or RGB.")
        self.shape = page.imagelength, page.imagewidth
        self.orientation = int(page.tags.valueof("Orientation", 1))
        self.min_is_white = page.photometric == PHOTOMETRIC.MINISWHITE
        self.bits = page.bitspersample
        self.lossy = page.compression in (*JPEG, COMPRESSION.WEBP, COMPRESSION.JPEG2000)
        self._read_axes()
        self._read_resolution()
        if series.kind == "ome":
            self._read_ome()
        elif file.is_imagej:
            self._read_imagej(file.imagej_metadata or {})

    def _check_whole(self) -> None:
        """Refuse a truncated stack, of which tifffile would give the pages that are left."""
        file, handle = self._file, self._file.filehandle
        pages = len(file.pages)
        if pages:
            handle.seek(file.pages.next_page_offset or 0)
        if not pages or handle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise ValueError("it is truncated")
        # tifffile drops a tag whose value is cut off, and OME's description of the axes comes last.
        first = file.pages.first
        handle.seek(first.offset)
        (tags,) = struct.unpack(file.tiff.tagnoformat, handle.read(file.tiff.tagnosize))
        if pages > 1 and tags > len(first.tags) and not first.description:
            raise ValueError("it is truncated")
        # A plane that was saved alone may keep its stack's description.
        stated = (file.imagej_metadata or {}).get("images", 1)
        if file.series[0].kind == "generic" and stated > pages and handle.size > 2 * first.nbytes:
            raise ValueError("it is truncated")

    def _main_series(self) -> TiffPageSeries:
        def area(series: TiffPageSeries) -> int:
            return series.keyframe.imagelength * series.keyframe.imagewidth

        full = [series for series in self._file.series if not series.keyframe.is_reduced] or self._file.series
        largest = max(full, key=area)
        main = [series for series in full if area(series) > 0.3 * area(largest)]
        if len(main) == 1:
            return largest
        page = largest.keyframe
        if any((series.keyframe.shape, series.dtype) != (page.shape, page.dtype) for series in main):
            raise UserError(f"{self._path} has pages of different sizes or types. Save each as its own file.")
        if largest.kind not in ("shaped", "generic") or any(set(s.axes) & set("TC") for s in main):
            raise UserError(f"{self._path} holds {len(main)} separate images. Save each as its own file.")
        # A stack that was written a page at a time.
        pages = [each for series in main for each in series]
        return TiffPageSeries(pages, (len(pages), *page.shape), page.dtype, "I" + page.axes)

    def _read_axes(self) -> None:
        """Set `index`. Planes are numbered in the order of the series' axes, without Y, X and colour."""
        series, page = self._series, self._page
        axes = [(axis, size) for axis, size in zip(series.axes, series.shape, strict=True) if size > 1]
        if page.samplesperpixel > 1:
            separate = page.shaped[0] > 1
            position = len(axes) - (len(page.shape) if separate else 1)
            has_alpha = page.samplesperpixel == 2 and any(page.extrasamples)
            is_colour = page.photometric in COLOUR_MODES and not (separate and axes[position][0] in "TZC")
            self._samples_are_planes = not (is_colour or has_alpha)
            if not self._samples_are_planes:
                del axes[position]
        else:
            self._samples_are_planes = True
        axes = [(axis, size) for axis, size in axes if axis not in "YX"]
        # S: samples that are not colours; E: wavelengths; I and Q: pages of no stated meaning.
        letters = "".join(axis for axis, _ in axes).translate(str.maketrans("SEIQ", "CCZZ"))
        if set(letters) - set("TZC") or len(set(letters)) < len(letters):
            raise UserError(
                f"{self._path} has axes {series.axes} of sizes {series.shape}, which are not just times, "
                "focal planes and channels. Save one position as an ImageJ hyperstack or an OME-TIFF."
            )
        self.unlabelled = any(axis in "IQ" for axis, _ in axes)
        sizes = [size for _, size in axes]
        absent = [axis for axis in "TZC" if axis not in letters]
        index = np.arange(math.prod(sizes)).reshape(sizes + [1] * len(absent))
        self.index = index.transpose([[*letters, *absent].index(axis) for axis in "TZC"])
        self._planes_per_page = page.imagedepth * (page.samplesperpixel if self._samples_are_planes else 1)

    def _read_resolution(self, x_unit: str = "", y_unit: str = "") -> None:
        page = self._page
        if "XResolution" not in page.tags:
            return
        x_unit = x_unit or RESOLUTION_UNITS.get(page.resolutionunit, "")
        x, y = (page.tags.valueof(tag, page.tags["XResolution"].value) for tag in (282, 283))
        self.pixel_size = None
        if x[0] and y[0]:
            self.pixel_size = _micrometres(x[1] / x[0], x_unit), _micrometres(y[1] / y[0], y_unit or x_unit)

    def _read_imagej(self, metadata: dict[str, Any]) -> None:
        self._read_resolution(str(metadata.get("unit", "")), str(metadata.get("yunit", "")))
        self.interval = _seconds(metadata.get("finterval", 0), metadata.get("tunit", "s"))
        times, planes, channels = self.index.shape
        # ImageJ calls the pages of any plain stack slices.
        if times == 1 and planes > 1 and "spacing" not in metadata:
            if self.interval:
                self.index = self.index.swapaxes(0, 1)
            self.unlabelled = not self.interval
        labels = metadata.get("Labels", [])
        if channels > 1 and isinstance(labels, list) and len(labels) == self.index.size:
            self.channel_names = [labels[number].partition("\n")[0] for number in self.index[0, 0]]

    def _read_ome(self) -> None:
        series = self._series
        images = ElementTree.fromstring(self._file.ome_metadata or "").findall("{*}Image/{*}Pixels")
        pixels = images[self._file.series.index(series)]
        if x := pixels.get("PhysicalSizeX"):
            x_unit = pixels.get("PhysicalSizeXUnit", "um")
            y, y_unit = pixels.get("PhysicalSizeY"), pixels.get("PhysicalSizeYUnit", "um")
            width = _micrometres(float(x), x_unit)
            self.pixel_size = width, _micrometres(float(y), y_unit) if y else width
        self.interval = _seconds(pixels.get("TimeIncrement", 0), pixels.get("TimeIncrementUnit", "s"))
        names = [
            channel.get("Name") or channel.get("ContrastMethod") or channel.get("IlluminationType", "")
            for channel in pixels.findall("{*}Channel")
        ]
        # A data set may span many files. Each file stands for its own planes alone.
        own = np.array([page is not None and page.parent is self._file for page in series])
        own = own[self.index // self._planes_per_page]
        kept = [np.flatnonzero(own.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
        if len(names) == self.index.shape[2]:
            self.channel_names = [names[channel] for channel in kept[2]]
        self.index = self.index[np.ix_(*kept)]

    @property
    def palette(self) -> np.ndarray | None:
        colours = self._page.colormap
        if colours is None or self._page.photometric != PHOTOMETRIC.PALETTE or self.index.shape[2] > 1:
            return None
        # The standard asks for 16 bits a colour, but some programs write 8.
        return (colours.T >> 8 if colours.max() > 255 else colours.T).astype(np.uint8)

    def plane(self, number: int) -> Plane:
        page_number, within = divmod(number, self._planes_per_page)
        stored = self._decode(page_number).reshape(self._page.shaped)  # samples, depth, y, x, samples
        if self._samples_are_planes:
            return Plane(np.moveaxis(stored, 4, 2).reshape(-1, *self.shape)[within])
        samples = np.moveaxis(stored[:, within], 0, 2).reshape(*self.shape, -1)
        mode = COLOUR_MODES.get(self._page.photometric)
        if mode is None:
            return Plane(samples[..., 0], samples[..., 1])
        if mode in ("CMYK", "LAB") or (mode == "YCbCr" and self._page.compression not in JPEG):
            if samples.dtype != np.uint8:
                raise UserError(f"{self._path} is in {self.bits}-bit {mode}. Save it as grey or RGB.")
            data = samples[..., : Image.getmodebands(mode)].tobytes()
            return Plane(np.asarray(Image.frombytes(mode, self.shape[::-1], data).convert("RGB")))
        return Plane(samples[..., :3], samples[..., 3] if any(self._page.extrasamples[:1]) else None)

    def _decode(self, number: int) -> np.ndarray:
        series, handle = self._series, self._file.filehandle
        if series.is_truncated and series.dataoffset:  # as ImageJ saves over 4 GB: one header for all pages
            handle.seek(series.dataoffset + number * self._page.nbytes)
            return handle.read_array(self._file.byteorder + series.dtype.char, self._page.size)
        page = series[number]
        if page is None or not any(page.databytecounts):
            raise ValueError("a page is missing")
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > handle.size:
            raise ValueError("it is truncated")
        return page.asarray(maxworkers=1)  # callers read files in parallel


def _micrometres(length: float, unit: str) -> float:
    """Return the length in µm, or 0 if the unit is none of length."""
    return length * MICROMETRES.get(unit.lower(), 0)


def _seconds(duration: str | float, unit: str) -> float | None:
    return float(duration) * SECONDS.get(unit.lower(), 0) or None
