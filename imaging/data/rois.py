"""Reads, fills and writes ImageJ ROIs. Coordinates are pixel corners; a pixel is inside if its centre is."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from math import comb
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from imaging.data.images import image_info, upright
from imaging.errors import UserError, some
from imaging.files import atomically

ROI_SUFFIXES = {".roi", ".zip"}
MAX_ROI_BYTES = 50 * 2**20
MAX_OVERSHOOT = 0.1  # of the frame: a hand that follows its edge slips a little over it
POLYGONS = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
OPEN_TYPES = {
    ROI_TYPE.LINE: "a straight line",
    ROI_TYPE.FREELINE: "a freehand line",
    ROI_TYPE.POLYLINE: "a segmented line",
    ROI_TYPE.ANGLE: "an angle",
    ROI_TYPE.POINT: "a point selection",
}
ANNOTATIONS = {ROI_SUBTYPE.TEXT: "text", ROI_SUBTYPE.ARROW: "an arrow", ROI_SUBTYPE.IMAGE: "an image overlay"}
# The segment codes of a composite ROI's path. Codes 1 to 3 are Bézier curves of that degree.
MOVE, LINE, CLOSE = 0, 1, 4
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")  # roifile's default name


def read_rois(path: Path, image_name: str, shared: bool) -> dict[str, ImagejRoi]:
    """Return by name the ROIs named after the image or, from a file that only this image uses, all."""
    rois = _read(path)
    wanted = image_name.casefold()
    named = {name: roi for name, roi in rois.items() if PurePosixPath(name).name.casefold() == wanted}
    positions = {(roi.position, roi.z_position, roi.t_position) for roi in rois.values()}
    if not named and (shared or len(positions) > 1):
        raise UserError(
            f"{path} is for several images, and none of its outlines ({some(rois)}) is named '{image_name}'. "
            "Name each outline after its image, or save one file an image."
        )
    return named or rois


def fill_rois(
    path: Path, rois: dict[str, ImagejRoi], shape: tuple[int, ...], image: Path | None
) -> Iterator[np.ndarray]:
    """Yield the boolean mask of each ROI of the file `path`, on the upright `image` of that `shape`."""
    # ImageJ ignores orientation tags, so its coordinates are those of the stored pixels.
    orientation = image_info(image).orientation if image else 1
    height, width = shape[:2] if orientation < 5 else shape[1::-1]
    for name, roi in rois.items():
        where = f"{path}" if path.suffix.lower() == ".roi" else f"'{name}' in {path}"
        if kind := ANNOTATIONS.get(roi.subtype) or OPEN_TYPES.get(roi.roitype):
            raise UserError(f"{where} is {kind}, which has no area. Draw a freehand or polygon selection.")
        try:
            polygons = _polygons(roi)
            corners = np.concatenate(polygons) / [width, height]
        except ValueError as error:
            raise UserError(f"{where} is not a readable ImageJ ROI ({error}). Save it again.") from None
        if not (np.abs(corners - 0.5) < 0.5 + MAX_OVERSHOOT).all():
            raise UserError(
                f"{where} reaches outside its {width}×{height} image. Draw it at the image's own size."
            )
        mask = fill_polygons(polygons, (height, width))
        if not mask.any():
            raise UserError(f"{where} encloses no pixel of its image. Draw it again.")
        yield upright(mask, orientation)


def read_roi_mask(
    path: Path, shape: tuple[int, ...], image_name: str, shared: bool, image: Path | None = None
) -> np.ndarray:
    """Return the union of an image's ROIs, which must be separate pieces of one kind of structure."""
    rois = read_rois(path, image_name, shared)
    mask = np.zeros(shape[:2], bool)
    remedy = f"Keep one, or name the right one '{image_name}'."
    for filled in fill_rois(path, rois, shape, image):
        if np.count_nonzero(filled & mask) > 0.5 * min(np.count_nonzero(filled), np.count_nonzero(mask)):
            raise UserError(f"{path} has outlines on top of each other ({some(rois)}). {remedy}")
        mask |= filled
    # Numbers tell pieces apart; words and ImageJ's groups tell structures apart.
    kinds = {(re.sub(r"[\d\W_]", "", UUID.sub("", name.casefold())), roi.group) for name, roi in rois.items()}
    if len(kinds) > 1:
        raise UserError(f"{path} has outlines of several labels ({some(rois)}). {remedy}")
    return mask


def class_name(name: str, roi: ImagejRoi, image_name: str) -> str:
    """Return an ROI's name without its numbering, as `ICM` for `ICM-2`, or else its ImageJ group, or ""."""
    name = UUID.sub("", PurePosixPath(name).name)
    name = (
        re.sub(rf"^{re.escape(image_name)}(?![^\W_])", "", name, flags=re.IGNORECASE) if image_name else name
    )
    words = re.sub(r"^(\d+[-_ ])*[-_ ]*|[-_ #\d]*$", "", name).strip("[]")
    return (
        "" if words.casefold() in ("roi", "roiset") else words or (f"group {roi.group}" if roi.group else "")
    )


def _read(path: Path) -> dict[str, ImagejRoi]:
    too_large = UserError(f"{path} holds more than {MAX_ROI_BYTES >> 20} MB, the limit for outlines.")
    try:
        if path.stat().st_size > MAX_ROI_BYTES:
            raise too_large
        if path.suffix.lower() == ".roi":
            return {path.stem: ImagejRoi.frombytes(path.read_bytes())}
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_ROI_BYTES:
                raise too_large
            rois: dict[str, ImagejRoi] = {}
            for member in members:
                name = member.filename[:-4]
                if name in rois:
                    raise UserError(f"{path} has two outlines named '{name}'. Rename or remove one.")
                if member.filename.lower().endswith(".roi") and not Path(name).name.startswith("."):
                    rois[name] = ImagejRoi.frombytes(archive.read(member))
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Check its name and folder.") from None
    except UserError:
        raise
    except Exception as error:  # roifile lets whatever a damaged file causes through
        raise UserError(f"{path} is not a readable ImageJ ROI file ({error}). Save it again.") from None
    if not rois:
        raise UserError(f"{path} holds no .roi files. Save it again from ImageJ's ROI Manager.")
    return rois


def _polygons(roi: ImagejRoi) -> list[np.ndarray]:
    """Return the closed outlines of an area ROI, each (points, 2) as x, y."""
    if roi.multi_coordinates is not None:
        return _flatten_path(roi.multi_coordinates.astype(float))
    if roi.roitype in POLYGONS:  # ellipses and rotated rectangles are stored with their vertices too
        points = np.asarray(roi.coordinates(), float)
        if len(points) < 3:
            raise ValueError("it has fewer than three points")
        return [_closed_spline(points) if roi.options & ROI_OPTIONS.SPLINE_FIT else points]
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        raise ValueError(f"its type, {roi.roitype.value}, is unknown")
    # ImageJ fills these two within their whole-pixel bounds, even if they have sub-pixel ones.
    if roi.subpixelrect and roi.widthd:
        low, size = np.trunc([roi.xd, roi.yd]), np.ceil([roi.widthd, roi.heightd])
    else:
        low = np.array([roi.left, roi.top], float)
        size = np.array([roi.right, roi.bottom], float) - low
    radii = (size if roi.roitype == ROI_TYPE.OVAL else np.minimum(roi.rounded_rect_arc_size, size)) / 2
    angles = (np.arange(4)[:, None] + np.linspace(0, 1, 512)) * np.pi / 2
    quadrants = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])[:, None]
    arcs = quadrants * (size / 2 - radii) + np.dstack([np.cos(angles), np.sin(angles)]) * radii
    return [low + size / 2 + arcs.reshape(-1, 2)]


def _closed_spline(knots: np.ndarray) -> np.ndarray:
    """Return ImageJ's "Fit Spline": a cubic spline whose parameter grows by the root of each chord."""
    from scipy.interpolate import CubicSpline

    # ImageJ closes the curve by going on round it for a few knots each way.
    count, overlap = len(knots), min(len(knots), 7)
    wrapped = knots[np.arange(-overlap, count + overlap + 1) % count]
    chords = np.hypot(*np.diff(wrapped, axis=0).T)
    parameter = np.r_[0, np.sqrt(chords).clip(0.001).cumsum()]
    samples = int(np.clip(chords[:count].sum() / 2, 100, 100_000))
    spline = CubicSpline(parameter, wrapped, bc_type="natural")
    return np.asarray(spline(np.linspace(parameter[overlap], parameter[overlap + count], samples)))


def _flatten_path(path: np.ndarray) -> list[np.ndarray]:
    """Return a composite ROI's outlines. roifile's own reader stops at curved segments."""
    outlines: list[list[np.ndarray]] = []
    steps, place = np.linspace(0, 1, 65)[1:, None], 0
    while place < len(path):
        code = path[place]
        if code not in range(CLOSE + 1) or (code != MOVE and not outlines):
            raise ValueError("its path is damaged")
        count = 0 if code == CLOSE else max(1, int(code))
        points = path[place + 1 : place + 1 + 2 * count].reshape(count, 2)
        place += 1 + 2 * count
        if code == MOVE:
            outlines.append([points])
        elif code == LINE:
            outlines[-1].append(points)
        elif code != CLOSE:
            controls = np.vstack([outlines[-1][-1][-1], points])
            weights = [comb(count, k) * steps**k * (1 - steps) ** (count - k) for k in range(count + 1)]
            outlines[-1].append(np.hstack(weights) @ controls)
    return [np.concatenate(outline) for outline in outlines]


def fill_polygons(polygons: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Return the even-odd fill of (points, 2) polygons, with ImageJ's rule for centres on an edge.

    OpenCV's fill would add the pixels under the outline: 4% on a 50-pixel complex.
    """
    height, width = shape
    x0, y0 = np.concatenate(polygons).T
    x1, y1 = np.concatenate([np.roll(points, -1, 0) for points in polygons]).T
    first, last = np.floor(np.sort([y0, y1], axis=0) + 0.5).clip(0, height).astype(int)
    # One entry for each crossing of an edge with a row of pixel centres.
    edge = np.repeat(np.arange(len(first)), last - first)
    rows = np.arange(len(edge)) - (np.cumsum(last - first) - last)[edge]
    x = x0[edge] + (rows + 0.5 - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    crossings = np.zeros((height, width + 1), bool)
    np.logical_xor.at(crossings, (rows, np.floor(x + 0.5 + 1e-8).clip(0, width).astype(int)), True)
    used = slice(first.min(), last.max())
    crossings[used] = np.logical_xor.accumulate(crossings[used], axis=1)
    return crossings[:, :width].copy()


def write_roi(path: Path, mask: np.ndarray, image: Path | None = None) -> None:
    """Write a boolean mask as an ROI that ImageJ fills to the same pixels of `image`.

    It is a traced selection, or a composite one if the mask has holes or several pieces.
    """
    with atomically(path) as scratch:
        scratch.write_bytes(_trace(mask, path.stem, image).tobytes())


def write_roi_set(path: Path, masks: Iterable[tuple[str, np.ndarray]], image: Path | None = None) -> None:
    """Write pairs of a name and a boolean mask as a set for ImageJ's ROI Manager. See `write_roi`."""
    with atomically(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, mask in masks:
            # Brackets keep the digits of a name such as pn2 from being read as numbering.
            shown = f"[{name}]" if re.search(r"\d", name) and re.search(r"[a-z]", name) else name
            archive.writestr(zipfile.ZipInfo(f"{shown}.roi"), _trace(mask, shown, image).tobytes())


def _trace(mask: np.ndarray, name: str, image: Path | None) -> ImagejRoi:
    orientation = image_info(image).orientation if image else 1
    # The two quarter turns undo each other; every other orientation undoes itself.
    stored = upright(mask, {6: 8, 8: 6}.get(orientation, orientation))
    left, top, width, height = cv2.boundingRect(stored.view(np.uint8))
    # At twice the size, each border pixel stands for one corner of an original pixel.
    doubled = stored[top : top + height, left : left + width].repeat(2, 0).repeat(2, 1).astype(np.uint8)
    contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    outlines = [(contour[:, 0] + 1) // 2 + [left, top] for contour in contours]
    outlines = [corners[(corners != np.roll(corners, 1, 0)).any(1)] for corners in outlines]
    if len(outlines) == 1:
        roi = ImagejRoi.frompoints(outlines[0], name=name)
        roi.roitype = ROI_TYPE.TRACED
    else:
        parts = [np.r_[MOVE, np.insert(each, 0, LINE, axis=1).ravel()[1:], CLOSE] for each in outlines]
        segments = np.concatenate(parts).astype(np.float32)
        roi = ImagejRoi(roitype=ROI_TYPE.RECT, name=name, left=left, top=top)
        roi.multi_coordinates, roi.shape_roi_size = segments, len(segments)
    roi.right, roi.bottom = left + width, top + height
    return roi
