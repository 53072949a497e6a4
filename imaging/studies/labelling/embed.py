"""`imaging embed`: the features of images, and a first look at them."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.dataset import Sample
from imaging.data.duplicates import find_originals, signature
from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.methods import Methods
from imaging.evaluation.report import counted, write_report
from imaging.files import PathLike, atomically
from imaging.inference.architectures import network_name
from imaging.parallel import thread_map
from imaging.progress import progress
from imaging.runs.outputs import choose_output, claim_output
from imaging.runs.random_share import CHOSEN, RANDOM, SELECTION
from imaging.runs.recipe_text import preprocessing_sentences
from imaging.runs.results import UNREADABLE, carry_through
from imaging.studies.labelling.inputs import RANDOM_SHARE, Inputs, lot, name_from, worth_labelling
from imaging.studies.labelling.report import Findings, report_sections
from imaging.studies.labelling.selection import CANDIDATES, directions, most_useful
from imaging.studies.labelling.survey import survey
from imaging.tasks.image_level.protocols import LOCATING, NO_EMBRYO
from imaging.tasks.protocols import TaskMethods

log = logging.getLogger(__name__)
FIRST = 50


def embed(
    *inputs: PathLike, out: PathLike | None = None, model: PathLike | None = None, **options: Any
) -> Path:
    """Write embeddings.npy, images.csv, first.csv and report.html, and return their folder.

    embeddings.npy is float32 (images, features), in the order of images.csv: what a model's head takes in.
    The row of an image that cannot be read is NaN.

    Args:
        inputs: Images, folders and tables, and `key=value` settings such as "model=convnext".
        out: A new or empty folder.
        model: A model or run folder. By default the features are those that `cv` would train on.
        options: `device`, `config_dir`, `columns` (a dict), `images`, `channel` and `um_per_px`.
    """
    folder, read = choose_output(out, "embed"), Inputs.read(inputs, model, **options)
    samples = read.dataset.samples
    with claim_output(folder):
        encoded = list(read.encode(samples))
        errors = {index: str(row) for index, row in enumerate(encoded) if isinstance(row, UserError)}
        if not (kept := [index for index in range(len(samples)) if index not in errors]):
            raise UserError(*errors.values())
        features = np.array([encoded[index]["features"] for index in kept], np.float32)
        embeddings = np.full((len(samples), features.shape[1]), np.nan, np.float32)
        embeddings[kept] = features
        with atomically(folder / "embeddings.npy") as scratch, scratch.open("wb") as file:
            np.save(file, embeddings)
        found = _examine([samples[index] for index in kept], features, [encoded[index] for index in kept])
        cells = {index: _cells(found, place, folder) for place, index in enumerate(kept)}
        blank = dict.fromkeys(cells[kept[0]])
        cells |= {index: blank | {"flag": f"{UNREADABLE}: {error}"} for index, error in errors.items()}

        def row(sample: Sample, own: dict[str, Any]) -> dict[str, Any]:
            return carry_through({"image": name_from(folder, sample.path), **own}, sample.columns)

        write_table(
            folder / "images.csv", [row(sample, cells[index]) for index, sample in enumerate(samples)]
        )
        write_table(
            folder / "first.csv", [row(found.samples[i], {SELECTION: how}) for i, how in found.first.items()]
        )
        sections = report_sections(found, read, list(errors.values()), features.shape[1], folder)
        write_report(
            folder / "report.html",
            "Features of unlabelled images",
            sections,
            _methods(found, read, features.shape[1]),
        )
    for name, count in found.counts().items():
        log.info("  %s: %s", name, count)
    for error in errors.values():
        log.warning("%s", error)
    for line in [*read.dataset.file_notes, f"Report: {folder / 'report.html'}"]:
        log.info("%s", line)
    return folder


def _examine(samples: list[Sample], features: np.ndarray, encoded: list[dict]) -> Findings:
    hashes = progress("copies", thread_map(lambda sample: signature(sample.read()), samples), len(samples))
    originals = find_originals(list(hashes), lambda index: samples[index].read())
    empty, lots = np.array([row["empty"] for row in encoded]), np.array([lot(each.path) for each in samples])
    order = np.argsort(lots, kind="stable")
    ordinary = order[(worth_labelling(empty) & (originals == np.arange(len(samples))))[order]]
    if (overview := survey(features, ordinary)) is not None:
        overview.outliers &= worth_labelling(empty)
        ordinary = ordinary[~overview.outliers[ordinary]]
    # The random share of `label` stays unchosen, so that labelling can go on from these with all images.
    pool, first = ordinary[lots[ordinary] >= RANDOM_SHARE][:CANDIDATES], {}
    if len(pool):
        vectors = directions(features[pool])
        first = dict.fromkeys(
            pool[most_useful(vectors, vectors[:0], np.zeros(len(pool)), FIRST)].tolist(), CHOSEN
        )
    first |= dict.fromkeys(ordinary[lots[ordinary] < RANDOM_SHARE][: FIRST - len(first)].tolist(), RANDOM)
    return Findings(samples, [row["box"] for row in encoded], empty, originals, overview, first)


def _methods(found: Findings, inputs: Inputs, width: int) -> Methods:
    spec, overview = inputs.spec, found.survey
    origin = "a stored model" if inputs.model else "a network that had not been trained on them"
    sentences = [
        f"Each of {counted(len(found.samples), 'image')} was described by {width:,} features from {origin} "
        f"({network_name(spec.architecture)}).",
        *preprocessing_sentences(spec, TaskMethods(locating=LOCATING)),
        f"The software found {counted(len(found.copies), 'duplicate image')} and "
        f"{counted(int(found.empty.sum()), 'empty frame')}.",
    ]
    if overview:
        sentences += [
            "The standardised features were mapped by principal components and t-SNE (van der Maaten and "
            f"Hinton, 2008), and cut into {counted(len(set(overview.clusters)), 'cluster')} by k-means.",
            "An image was an outlier if its mean distance to its nearest neighbours lay more than three "
            f"interquartile ranges above the upper quartile, which held for {overview.outliers.sum():,}.",
        ]
    return Methods(sentences, ("torch", "timm", "scikit-learn"))


def _cells(found: Findings, index: int, folder: Path) -> dict[str, Any]:
    overview, original = found.survey, found.originals[index]
    flags = {
        NO_EMBRYO: found.empty[index],
        "copy": original != index,
        "outlier": overview and overview.outliers[index],
    }
    return {
        "flag": "; ".join(flag for flag, raised in flags.items() if raised),
        "copy_of": name_from(folder, found.samples[original].path) if original != index else None,
        "label_first": list(found.first).index(index) + 1 if index in found.first else None,
        "cluster": overview and int(overview.clusters[index]),
        "isolation": overview and round(float(overview.isolation[index]), 3),
        "tsne_1": overview and round(float(overview.places[index, 0]), 3),
        "tsne_2": overview and round(float(overview.places[index, 1]), 3),
    }
