"""A prediction for each embryo of a frame, for any image-level task and whatever runs its network."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from imaging.data.dataset import Sample
from imaging.data.images import to_grey
from imaging.evaluation.pictures import numbered_picture
from imaging.evaluation.report import Gallery, Grid, Section
from imaging.parallel import batches, thread_map
from imaging.tasks.image_level.protocols import NO_EMBRYO, SEVERAL, SMALL, image_flags
from imaging.tasks.protocols import Outputs, Results
from imaging.transforms.embryos import cut_out, find_embryos, is_small

if TYPE_CHECKING:
    from imaging.inference.model import Model

FRAMES_SHOWN, FRAME_SIDE = 20, 640
ORANGE = (213, 94, 0)


@dataclass
class Embryo:
    """One of the `objects` of a frame's result."""

    result: Any  # the task's own, as for an image of this embryo alone
    box: list[int]  # left, top, width and height in the frame

    @property
    def flags(self) -> list[str]:
        return self.result.flags

    def outline(self) -> np.ndarray:
        """Return the ellipse within the box, as (points, 2) of x and y."""
        left, top, width, height = self.box
        turns = np.linspace(0, 2 * np.pi, 64, endpoint=False)
        return np.c_[left + width * (1 + np.cos(turns)) / 2, top + height * (1 + np.sin(turns)) / 2] - 0.5


def survey(image: np.ndarray) -> tuple[int, list[str]]:
    """Return how many embryos a frame holds, at least 1, and the flag if one crop cannot stand for it."""
    circles = find_embryos(image)
    return max(1, len(circles)), _frame_flags(circles, image.shape)


def _frame_flags(circles: np.ndarray, shape: tuple[int, ...]) -> list[str]:
    return [SEVERAL] * (len(circles) > 1) + [SMALL] * is_small(circles, shape)


def predict_embryos(model: Model, images: list[np.ndarray]) -> list[Any]:
    """Return each image's result, with a list of `Embryo` as its `objects`."""
    decode, results = model.spec.parts.decoder(model.spec).decode, []
    images = images if model.spec.preprocessing.colour else list(map(to_grey, images))  # once, for both
    searches = (map if model.spread else thread_map)(find_embryos, images)  # beside a GPU, on all cores
    for image, circles, outputs in zip(images, searches, model.run(images), strict=True):
        flags, found = [], [] if NO_EMBRYO in image_flags(outputs) else [outputs]
        if len(circles) > 1 or (len(circles) and _missed(outputs["box"], circles, image.shape)):
            each = list(_run_windows(model, image, circles))
            if seen := [own for own in each if NO_EMBRYO not in image_flags(own)]:
                # The frame's own result stands, unless its crop has missed the embryos.
                outputs = outputs if (found and len(each) > 1) or not model.spec.recrop else seen[0]
                flags, found = _frame_flags(circles, image.shape), each
        result = decode(outputs)
        result.flags += flags
        result.objects = [Embryo(decode(own), np.rint(own["box"]).astype(int).tolist()) for own in found]
        results.append(result)
    return results


def _missed(box: np.ndarray, circles: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Return whether the crop lies beside the frame's one embryo, or does not fit a small one."""
    ((x, y, radius),), side = circles, box[2:].max()
    off_centre = np.hypot(*(box[:2] + box[2:] / 2 - [x, y]))
    if is_small(circles, shape):
        return not (off_centre < radius / 2 and 1.2 * radius < side < 3.5 * radius)
    return bool(off_centre > radius + side / 2)


def _run_windows(model: Model, image: np.ndarray, circles: np.ndarray) -> Iterator[Outputs]:
    """Yield the outputs for each circle's window, with the box in the frame's pixels."""
    for batch in batches(range(len(circles)), model.batch):
        windows, corners = zip(*(cut_out(image, circles, index) for index in batch), strict=True)
        for outputs, corner in zip(model.run(list(windows)), corners, strict=True):
            yield outputs | {"box": outputs["box"] + np.r_[corner, 0, 0]}


def write_embryo_rois(embryos: list[Embryo], sample: Sample, name: str, folder: Path) -> dict[str, str]:
    """Write a ring around each embryo for ImageJ, and return the columns `roi` and `roi_set`."""
    from imaging.data.rois import write_roi, write_roi_set

    def mask(*chosen: Embryo) -> np.ndarray:
        pixels = np.zeros(shape, np.uint8)
        for each in chosen:
            cv2.fillConvexPoly(pixels, np.rint(each.outline()).astype(np.int32), (1,))
        return pixels.view(bool)

    shape, columns = sample.read().shape[:2], {"roi": "", "roi_set": ""}
    if embryos:
        columns["roi"] = f"rois/{name}.roi"
        write_roi(folder / columns["roi"], mask(*embryos), sample.path)
    if len(embryos) > 1:
        columns["roi_set"] = f"rois/{name}_RoiSet.zip"
        named = ((str(number), mask(each)) for number, each in enumerate(embryos, 1))
        write_roi_set(folder / columns["roi_set"], named, sample.path)
    return columns


def frames_sections(results: Results, samples: list[Sample], names: list[str]) -> list[Section]:
    """Return a section with the numbered embryos of the frames that hold several, if any does."""
    frames = [index for index, each in results.items() if SEVERAL in each.flags and hasattr(each, "objects")]
    note = "Each embryo has a prediction of its own, here and in objects.csv. Check that none was missed."
    if len(frames) > FRAMES_SHOWN:
        note += f" {FRAMES_SHOWN} of {len(frames)} frames are shown."
    section = Section("Frames with several embryos", [note])
    for index in frames[:FRAMES_SHOWN]:
        embryos = results[index].objects
        picture = numbered_picture(
            samples[index].read(), [([[each.outline()] for each in embryos], ORANGE)], FRAME_SIDE
        )
        rows = [[number, each.result, "; ".join(each.flags)] for number, each in enumerate(embryos, 1)]
        section.parts += [
            Gallery([(picture, names[index])], picture.shape[1]),
            Grid(["Embryo", "Prediction", "Flags"], rows),
        ]
    return [section] if frames else []
