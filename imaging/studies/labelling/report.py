"""The report of `imaging embed`. Its size does not grow with the number of images."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from imaging.data.dataset import Sample
from imaging.data.folders import distinct_names
from imaging.data.images import to_rgb
from imaging.evaluation.feature_map import LEAST_IMAGES, map_section
from imaging.evaluation.pictures import Window, crop_resize
from imaging.evaluation.report import COLOURS, Gallery, Grid, Section, counted
from imaging.inference.architectures import network_name
from imaging.parallel import thread_map
from imaging.studies.labelling.inputs import Inputs
from imaging.studies.labelling.survey import REFERENCE, Survey

SHOWN = 24  # in a gallery
MAP_PIXELS, MAP_CELLS = 1200, 22
THUMBNAIL = 128


@dataclass
class Findings:
    """What `embed` found. Lists and arrays have an entry for each image that could be read."""

    samples: list[Sample]
    boxes: list[np.ndarray]
    empty: np.ndarray
    originals: np.ndarray  # the index of the first duplicate
    survey: Survey | None
    first: dict[int, str]  # the images to label first, each with how it was selected

    @cached_property
    def copies(self) -> np.ndarray:
        """The indices of the images that repeat an earlier one."""
        return np.flatnonzero(self.originals != np.arange(len(self.samples)))

    @cached_property
    def names(self) -> list[str]:
        """Each image's name for captions."""
        return distinct_names([sample.path for sample in self.samples])

    def counts(self) -> dict[str, str]:
        """Return the summary's rows."""
        return {
            "Images": f"{len(self.samples):,}",
            "Copies": f"{len(self.copies):,}",
            "Empty frames": f"{self.empty.sum():,}",
            "Outliers": f"{self.survey.outliers.sum():,}" if self.survey else "too few images to tell",
        }

    def thumbnails(self, indices: Iterable[int], side: int, whole: bool = False) -> list[np.ndarray]:
        """Return square RGB pictures of what the network saw, or of the `whole` frames."""

        def thumbnail(index: int) -> np.ndarray:
            pixels = self.samples[index].read()
            window = (
                Window.frame(pixels.shape)
                if whole
                else Window(*np.rint(self.boxes[index]).astype(int).tolist())
            )
            return to_rgb(crop_resize(pixels, window, side))

        return list(thread_map(thumbnail, indices))

    def gallery(self, indices: Iterable[int], notes: Iterable[str] = (), whole: bool = False) -> Gallery:
        """Return thumbnails, each above its name and any note."""
        indices, lines = list(indices), iter(notes)
        captions = [f"{self.names[index]}\n{next(lines, '')}" for index in indices]
        return Gallery(
            list(zip(self.thumbnails(indices, THUMBNAIL, whole), captions, strict=True)), THUMBNAIL
        )


def report_sections(
    found: Findings, inputs: Inputs, errors: list[str], width: int, folder: Path
) -> list[Section]:
    """Return the report. `errors` are on the files that were not read, and `width` counts the features."""
    source = f"the model {inputs.model}" if inputs.model else network_name(inputs.spec.architecture)
    facts = found.counts() | {
        "Not read": f"{len(errors):,}",
        "Features": f"{width} for each image, from {source}",
    }
    summary = Section("Summary", [Grid([], list(facts.items())), *inputs.dataset.file_notes, *errors[:SHOWN]])
    summary.parts.append("images.csv marks every image. This page shows examples.")
    first = (
        "Typical images that differ from each other, without copies, empty frames and outliers. To grade "
        f"just these: imaging label {shlex.quote(str(folder / 'first.csv'))}. They are no fair test set. "
        "imaging label on all the images chooses in the same way, and adds a random share to test on."
    )
    few = Section("Map", [f"The map, clusters and outliers need at least {LEAST_IMAGES} different images."])
    return [
        summary,
        *(_survey_sections(found, found.survey) if found.survey else [few]),
        _copies(found),
        _empty(found),
        Section(f"The first {len(found.first)} to label", [first, found.gallery(found.first)]),
    ]


def _survey_sections(found: Findings, survey: Survey) -> list[Section]:
    note = (
        "Neighbours look alike to the network (t-SNE). Each cell shows one image that falls in it, cropped "
        "as the network saw it, and framed in its cluster's colour. Gaps and sizes mean nothing."
    )
    clusters = Section(
        "Clusters",
        [
            "K-means cuts the images into groups whether or not they have any. A cluster that stands for one "
            "microscope, magnification or dish is something that a model could learn in place of the embryo.",
            map_section(survey.places, {"By cluster": list(map(str, survey.clusters))}).parts[-1],
        ],
    )
    for number in np.unique(survey.clusters):
        members = np.flatnonzero(survey.clusters == number)
        spread = np.random.default_rng(0).permutation(members)[:8]
        clusters.parts += [f"Cluster {number}: {counted(len(members), 'image')}.", found.gallery(spread)]
    ranked = np.lexsort((-survey.isolation, found.empty, ~survey.outliers))
    odd = ranked[: np.clip(survey.outliers.sum(), 8, SHOWN)]
    gallery = found.gallery(odd, [f"isolation {survey.isolation[index]:.2f}" for index in odd], whole=True)
    gallery.flagged = survey.outliers[odd].tolist()
    outliers = (
        f"The images furthest from their nearest neighbours, among up to {REFERENCE:,} others. A usual image "
        f"has an isolation of 1. Far enough to count as outliers, and framed: {survey.outliers.sum()}."
    )
    return [
        Section("Map", [note, Gallery([(_mosaic(found, survey), "")], MAP_PIXELS)]),
        clusters,
        Section("Outliers", [outliers, gallery]),
    ]


def _mosaic(found: Findings, survey: Survey) -> np.ndarray:
    across = min(MAP_CELLS, round(len(survey.places) ** 0.5) + 1)
    side, places = MAP_PIXELS // across, survey.places * [1, -1]  # as the scatter plot has it
    places = (places - places.min(0)) / (np.ptp(places, axis=0) + 1e-9) * (across - 1)
    cells = np.rint(places).astype(int)
    central = np.lexsort((np.abs(places - cells).sum(1), found.empty))
    shown = central[np.unique(cells[central], axis=0, return_index=True)[1]]
    canvas = np.full((across * side, across * side, 3), 255, np.uint8)
    for index, picture in zip(shown, found.thumbnails(shown, side - 6), strict=True):
        colour = list(bytes.fromhex(COLOURS[survey.clusters[index] - 1][1:]))
        left, top = cells[index] * side
        framed = cv2.copyMakeBorder(picture, 3, 3, 3, 3, cv2.BORDER_CONSTANT, value=colour)
        canvas[top : top + side, left : left + side] = framed
    return canvas


def _copies(found: Findings) -> Section:
    if not len(copies := found.copies[: SHOWN // 2]):
        return Section("Copies", ["No picture is there twice."])
    note = "Each copy follows its original. Training keeps the two on one side of every split."
    pairs = np.stack([found.originals[copies], copies], 1).ravel()
    return Section("Copies", [note, found.gallery(pairs, ["original", "copy"] * len(copies), whole=True)])


def _empty(found: Findings) -> Section:
    if not found.empty.any():
        return Section("Empty frames", ["Every image has the texture of cells."])
    note = "No cell texture: an empty well, or a blank or blurred frame. Smooth oocytes may be among them."
    return Section("Empty frames", [note, found.gallery(np.flatnonzero(found.empty)[:SHOWN], whole=True)])
