"""Saliency maps, and a map of a classifier's features."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np

from imaging.data.dataset import Sample, read_inputs
from imaging.data.images import distinct_names, read_image, write_png
from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.feature_map import LEAST_IMAGES, beside_heat, embed, map_section
from imaging.evaluation.report import Gallery, Section, write_report
from imaging.files import PathLike
from imaging.inference.opening import is_export, read_spec
from imaging.inference.results import Classification, classification
from imaging.inference.spec import find_model
from imaging.runs.outputs import choose_output, claim_output
from imaging.progress import progress
from imaging.runs.predict import carry_through
from imaging.tasks.base import Row

log = logging.getLogger(__name__)
SALIENCY_NOTE = (
    "Brighter where a small change would move the call most. Each map has its own scale. "
    "It shows where the network looks, not whether it is right."
)


def explain(
    model: PathLike, *inputs: PathLike, out: PathLike | None = None, maps: int = 20, device: str = "auto"
) -> Path:
    """Writes features.csv, `maps` pictures in saliency/, and report.html. Returns their folder."""
    folder, samples = choose_output(out, "explain"), read_inputs([Path(source) for source in inputs])
    if is_export(model) or not (spec := read_spec(model)).classes:
        raise UserError(f"{model} is an export or a segmenter. Give a classifier's folder.")
    if maps < 0:
        raise UserError("--maps cannot be negative.")
    from imaging.tasks.classification.saliency import saliency
    from imaging.inference.store import by_image, load_pipeline
    from imaging.networks.device import Device, parallel_map
    from imaging.tasks.classification.pipeline import ClassificationPipeline
    from imaging.transforms.geometry import as_images, as_pixels

    grader, chosen = load_pipeline(find_model(Path(model))).requires_grad_(False), Device.choose(device)
    assert isinstance(grader, ClassificationPipeline)
    chosen.place(grader)
    pictures = []

    def grade(pixels: np.ndarray) -> tuple[np.ndarray, Classification]:
        crop, box = grader.cropper(as_images([pixels]).to(chosen.kind))
        own = grader.features(crop)
        result = classification(spec, by_image(grader.from_features(own, crop, box))[0])
        return grader.members[0].standardised(own[0])[0].cpu().numpy(), result

    with claim_output(folder):
        run = chosen.predicting(grader, grade)
        graded = parallel_map(lambda sample: run(read_image(sample.path)), samples)
        features, results = map(list, zip(*progress("features", graded, len(samples)), strict=True))
        rows: list[Row] = [
            {"image": sample.name, "fine": result.fine, "coarse": result.coarse}
            for sample, result in zip(samples, results, strict=True)
        ]
        names = distinct_names([sample.path for sample in samples])
        for index in progress("saliency", _each_class_in_turn(results)[:maps]):
            crop, _ = grader.cropper(as_images([read_image(samples[index].path)]).to(chosen.kind))
            called = spec.classes.coarse.index(results[index].coarse)
            picture = beside_heat(as_pixels(crop[0]), saliency(grader, crop, called))
            rows[index]["saliency"] = f"saliency/{names[index]}.png"
            write_png(folder / rows[index]["saliency"], picture)
            pictures.append((picture, _caption(samples[index], results[index])))
        overview = Section("Map of features", [f"It needs at least {LEAST_IMAGES} different images."])
        if len(np.unique(features, axis=0)) >= LEAST_IMAGES:
            places = embed(np.array(features))
            for row, (x, y) in zip(rows, places.tolist(), strict=True):
                row |= {"tsne_1": x, "tsne_2": y}
            labels = [label or "no label" for label in spec.classes.read_labels(samples)[0]]
            by_label = {"By label": labels} if set(labels) != {"no label"} else {}
            overview = map_section(places, by_label | {"By call": [result.fine for result in results]})
        write_table(
            folder / "features.csv",
            [carry_through(row, sample.columns) for row, sample in zip(rows, samples, strict=True)],
        )
        overview.parts += filter(None, [spec.note])
        write_report(
            folder / "report.html",
            f"Seeing why: {spec.task}",
            [overview, Section("Saliency", [SALIENCY_NOTE, Gallery(pictures, 390)])],
        )
    log.info("Report: %s", folder / "report.html")
    return folder


def _each_class_in_turn(results: list[Classification]) -> list[int]:
    """The first image of each called class, then the second of each…"""
    counts: Counter[str] = Counter()
    turns = []
    for index, result in enumerate(results):
        counts[result.fine] += 1
        turns.append((counts[result.fine], result.fine, index))
    return [index for *_, index in sorted(turns)]


def _caption(sample: Sample, result: Classification) -> str:
    calls = (
        f"{name} (p {result.probabilities[name]:.2f})" for name in dict.fromkeys([result.fine, result.coarse])
    )
    return f"{sample.path.name}: called {', '.join(calls)}\n{'; '.join(result.flags)}"
