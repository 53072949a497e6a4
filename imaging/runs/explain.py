"""Saliency maps, and a map of a model's features."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from imaging.config.settings import is_starter
from imaging.data.dataset import Dataset, read_inputs
from imaging.data.folders import distinct_names
from imaging.data.images import write_png
from imaging.data.options import data_options
from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.feature_map import COMPONENTS, LEAST_IMAGES, beside_heat, embed, map_section
from imaging.evaluation.methods import Methods
from imaging.evaluation.report import Gallery, Grid, Section, counted, write_report
from imaging.evaluation.subgroups import subgroups
from imaging.files import PathLike
from imaging.inference.opening import is_export, read_spec
from imaging.inference.spec import ModelSpec, find_model
from imaging.progress import progress
from imaging.runs.methods import model_sentences
from imaging.runs.outputs import choose_output, claim_output
from imaging.runs.results import carry_through
from imaging.tasks.image_level.embryos import survey
from imaging.tasks.image_level.protocols import NO_EMBRYO

log = logging.getLogger(__name__)
NONE = "none"
SALIENCY_NOTE = (
    "Brighter where a small change would move the prediction most. Each map has its own scale. "
    "It shows where the network looks, not whether it is right."
)


def explain(
    model: PathLike,
    *inputs: PathLike,
    out: PathLike | None = None,
    maps: int = 20,
    device: str = "auto",
    **reading: Any,
) -> Path:
    """Write features.csv, `maps` pictures in saliency/, and report.html, and return their folder.

    The other arguments are those of `predict`. The model must be a folder, and not a segmenter's.
    """
    folder = choose_output(out, "explain")
    dataset = read_inputs([Path(source) for source in inputs], data_options(**reading))
    if (
        is_export(model)
        or is_starter(model)
        or (spec := read_spec(model)).parts.model_kind != "classification"
    ):
        raise UserError(f"{model} is an export or a segmenter. Give a classifier's folder.")
    if maps < 0:
        raise UserError("--maps cannot be negative.")
    from imaging.inference.pipeline import by_image
    from imaging.inference.store import load_pipeline
    from imaging.networks.device import Device
    from imaging.tasks.image_level.saliency import saliency
    from imaging.transforms.geometry import as_images, as_pixels

    samples, decoder, chosen = dataset.samples, spec.parts.decoder(spec), Device.choose(device)
    pipeline = chosen.place(load_pipeline(find_model(Path(model))).requires_grad_(False))

    def crop(index: int) -> Any:
        return pipeline.cropper(as_images([samples[index].read()]).to(chosen.torch))

    def predict(index: int) -> tuple[np.ndarray, Any]:
        crops, boxes = crop(index)
        own = pipeline.features(crops)
        result = decoder.decode(
            by_image(pipeline.from_features(own, pipeline.cropper.cell_texture(crops), boxes))[0]
        )
        decoder.set_scale(result, samples[index].um_per_px)
        result.flags += survey(samples[index].read())[1] if spec.finds_embryos else []
        return pipeline.members[0].z_scores(own[0])[0].cpu().numpy(), result

    def picture(index: int) -> np.ndarray:
        crops, _ = crop(index)
        return beside_heat(as_pixels(crops[0]), saliency(pipeline, crops, results[index]))

    with claim_output(folder):
        found = progress(
            "features", chosen.map(chosen.predicting(predict), range(len(samples))), len(samples)
        )
        features, results = map(list, zip(*found, strict=True))
        summaries = list(map(decoder.summary, results))
        classes = _as_classes([next(iter(summary.values())) for summary in summaries])
        rows = [
            {"image": sample.name, **summary, "flag": "; ".join(result.flags)}
            for sample, summary, result in zip(samples, summaries, results, strict=True)
        ]
        names, pictures = distinct_names([sample.path for sample in samples]), []
        predicted = [index for index in _each_class_in_turn(classes) if NO_EMBRYO not in results[index].flags]
        for index in progress("saliency", predicted[:maps]):
            rows[index]["saliency"] = f"saliency/{names[index]}.png"
            write_png(folder / rows[index]["saliency"], pixels := chosen.predicting(picture)(index))
            pictures.append((pixels, f"{names[index]}: {results[index]}\n{'; '.join(results[index].flags)}"))
        overview = Section("Map of features", [f"It needs at least {LEAST_IMAGES} different images."])
        if len(np.unique(features, axis=0)) >= LEAST_IMAGES:
            places = embed(np.array(features))
            for row, (x, y) in zip(rows, places.tolist(), strict=True):
                row |= {"tsne_1": x, "tsne_2": y}
            overview = map_section(places, _by_label(spec, dataset) | {"By prediction": classes})
        write_table(
            folder / "features.csv",
            list(map(carry_through, rows, (each.columns for each in samples), strict=True)),
        )
        facts = spec.parts.report(spec, samples, folder).facts()
        overview.parts += [Grid([], list(facts.items())), *filter(None, [spec.note]), *dataset.file_notes]
        sections = [overview, Section("Saliency", [SALIENCY_NOTE, Gallery(pictures, 390)])]
        sentences = [
            *model_sentences(spec, model),
            f"The features of {counted(len(samples), 'image')} were reduced to at most {COMPONENTS} "
            "principal components, and mapped by t-SNE (van der Maaten and Hinton, 2008)."
            * ("tsne_1" in rows[0]),
            f"Saliency maps of {counted(len(pictures), 'image')} were made by SmoothGrad (Smilkov et al., "
            "2017)." * bool(pictures),
        ]
        methods = Methods(sentences, ("torch", "captum", "scikit-learn"))
        write_report(folder / "report.html", f"Explanations: {spec.task}", sections, methods)
    for line in [*dataset.file_notes, f"Report: {folder / 'report.html'}"]:
        log.info("%s", line)
    return folder


def _by_label(spec: ModelSpec, dataset: Dataset) -> dict[str, list[str]]:
    try:
        targets = spec.parts.targets(spec, dataset)
    except UserError:
        return {}  # the images have no labels
    labels = _as_classes([targets.label(index) for index in range(len(dataset))])
    return {"By label": labels} if set(labels) != {NONE} else {}


def _as_classes(values: list[Any]) -> list[str]:
    """Numbers are cut at their quartiles."""
    cells = ["" if value is None or value != value else str(value) for value in values]
    named = np.array([cell or NONE for cell in cells], object)
    for name, chosen in subgroups(cells).items():
        named[chosen & (named != NONE)] = name
    return named.tolist()


def _each_class_in_turn(classes: list[str]) -> list[int]:
    """The first image of each class, then the second of each…"""
    counts: Counter[str] = Counter()
    turns = []
    for index, name in enumerate(classes):
        counts[name] += 1
        turns.append((counts[name], name, index))
    return [index for *_, index in sorted(turns)]
