"""What train, cv, sweeps, evaluate and predict say in methods.md."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from imaging.config.settings import Settings
from imaging.data.dataset import SPLIT_NAMES
from imaging.evaluation.methods import IN_PARAGRAPH, Methods, in_words, interval_sentences
from imaging.evaluation.report import counted
from imaging.files import PathLike
from imaging.inference.spec import ModelSpec, find_model, member_folders
from imaging.runs.check import CheckedData
from imaging.runs.random_share import selection_sentences
from imaging.runs.recipe_text import (
    network_phrase,
    preprocessing_sentences,
    training_sentences,
    views_sentence,
)
from imaging.runs.results import Predictions
from imaging.tasks.protocols import TaskMethods

TRAINING_PACKAGES = ("torch", "lightning", "timm", "albumentations", "numpy", "scipy")
COUNTS = f"{IN_PARAGRAPH}, from the data set onwards. Add those left out before"


def training_methods(
    checked: CheckedData, settings: Settings, method: str, folder: Path, choice: Sequence[str] = ()
) -> Methods:
    """Return the methods of the run whose model is in `folder`. `choice` says how a sweep chose it."""
    spec = ModelSpec.read(folder / "model")
    task = spec.parts.report(spec, checked.dataset.samples, folder).methods(checked.targets, settings)
    sentences = [
        *_data_sentences(checked),
        task.reference,
        *_split_sentences(checked, method),
        *choice,
        *preprocessing_sentences(spec, task),
        f"The network was {network_phrase(spec)}.",
        *training_sentences(settings, task),
        task.calibration,
        views_sentence(spec),
        task.output,
        _note(spec),
        task.measures,
    ]
    tripod = dict.fromkeys(["7", "12a", "12b", "12c"], IN_PARAGRAPH)
    tripod |= {"12e": IN_PARAGRAPH} if task.measures else {}
    tripod |= {"13": IN_PARAGRAPH} if task.imbalance else {}
    tripod |= {"15": IN_PARAGRAPH} if task.output else {}
    tripod |= {"20a": COUNTS, "21": f"{IN_PARAGRAPH}, and splits.csv", "22": "model/ and config.yaml"}
    tripod |= {} if method == "validation" else {"23a": "report.html and tables/"}
    sentences.insert(-1, task.imbalance)
    dense = spec.parts.model_kind == "segmentation"
    return Methods(sentences, (*TRAINING_PACKAGES, *["segmentation-models-pytorch"] * dense), tripod)


def evaluation_methods(checked: CheckedData, model: PathLike, patients_compared: bool) -> Methods:
    """Return the methods of scoring a stored model on other images."""
    spec = checked.targets.spec
    task = spec.parts.report(spec, checked.dataset.samples, Path()).methods(checked.targets, None)
    unseen = "No image was a copy of one that the model trained on"
    unseen += (
        ", and no patient or group id matched a training one."
        if patients_compared
        else "; the software could not confirm that the patients were new to it."
    )
    sentences = [
        *_data_sentences(checked),
        task.reference,
        *model_sentences(spec, model, task),
        "Nothing was refitted or recalibrated.",
        unseen * bool(spec.training_images),
        task.measures,
    ]
    tripod = dict.fromkeys(["7", *["12e"] * bool(task.measures), "12g"], IN_PARAGRAPH)
    tripod |= {"12f, 24": "The model was not updated", "20a": COUNTS, "21": IN_PARAGRAPH}
    return Methods(sentences, tripod=tripod | {"23a": "report.html and tables/"}, develops=False)


def scoring_sentences(
    checked: CheckedData, scored: np.ndarray, cross_validated: bool, ranked: bool, subgroups: Sequence[str]
) -> list[str]:
    """Return what follows the task's measures: the ranking's, the subgroups and the intervals."""
    return [
        "The order of embryos within a patient or group was scored by its concordance with the labels, and "
        "by how often the top embryo was a best one." * ranked,
        f"The main measures were also given by {in_words(subgroups)}." * bool(subgroups),
        f"In all, {counted(len(scored), 'image')} {'was' if len(scored) == 1 else 'were'} scored.",
        *selection_sentences([checked.dataset[index].cells for index in scored]),
        *interval_sentences(len(set(checked.groups)) < len(checked.groups), cross_validated),
    ]


def prediction_methods(predictions: Predictions, model: PathLike, combined: bool, ranked_by: str) -> Methods:
    """Return the methods of applying a model. `ranked_by` is "" if no embryos were ranked."""
    spec, results, unread = predictions.spec, predictions.results.values(), len(predictions.unreadable)
    task = spec.parts.report(spec, predictions.samples, predictions.folder).methods(None, None)
    return Methods(
        [
            f"The data set held {counted(len(predictions.samples), 'image')}"
            + f", of which {unread:,} could not be read" * bool(unread)
            + f"; the software flagged {sum(bool(each.flags) for each in results):,} for review.",
            *model_sentences(spec, model, task),
            "The predictions for the focal planes of each embryo were combined into one." * combined,
            f"The embryos of each patient or group were ranked by {ranked_by}." * bool(ranked_by),
        ],
        ("numpy",),
    )


def model_sentences(spec: ModelSpec, model: PathLike, task: TaskMethods | None = None) -> list[str]:
    """Return what a stored model is and does. `model` is where it was opened from."""
    task = task or spec.parts.report(spec, [], Path()).methods(None, None)
    what = network_phrase(spec)
    if spec.members:
        folders = member_folders(find_model(Path(model))) if Path(model).is_dir() else []
        networks = dict.fromkeys(network_phrase(ModelSpec.read(each)) for each in folders)
        what = f"an ensemble that averages {spec.members} networks" + f": {'; '.join(networks)}" * bool(
            networks
        )
    seen = len(spec.training_images)
    return [
        f"The model, trained beforehand{f' on {seen:,} distinct images' * bool(seen)}, was {what}.",
        *preprocessing_sentences(spec, task),
        "" if spec.members else views_sentence(spec),
        task.output,
        _note(spec),
    ]


def _note(spec: ModelSpec) -> str:
    return f"The model carries the note: “{spec.note}”" * bool(spec.note)


def _data_sentences(checked: CheckedData) -> list[str]:
    columns, copies = list(checked.dataset.grouping.ids), len(checked.copies())
    return [
        f"The data set held {checked.describe(np.arange(len(checked.dataset)))}.",
        f"Images were grouped by {in_words(f'“{name}”' for name in columns)}."
        if columns
        else "No patient or group identifier was used, so images were treated as independent.",
        f"The software found {counted(copies, 'duplicate image')}, each of which was grouped with its "
        "original." * bool(copies),
    ]


def _split_sentences(checked: CheckedData, method: str) -> list[str]:
    *folds, last = checked.partitions
    dataset, grouped = checked.dataset, len(set(checked.groups)) < len(checked.groups)
    unused = len(dataset) - len(last.train) - len(last.test)
    sentences = [
        f"A test set of {counted(unused, 'image')} was left out of this analysis."
        if unused
        else "The software excluded no image."
    ]
    if folds:
        origin = "folds given with the data" if dataset.has("fold") else "stratified random folds"
        sentences.append(
            f"Performance was estimated by {len(folds)}-fold cross-validation on {origin}, pooling the "
            f"out-of-fold predictions, and a final model was trained alike on all {len(last.train):,} images."
        )
    else:
        given = dataset.has("split") and any(
            SPLIT_NAMES.get(each["split"].casefold()) == "test" for each in dataset
        )
        origin = "given with the data" if given else "drawn by stratified random sampling"
        sentences.append(
            f"The test set was {origin}, and held {checked.describe(last.test)}. "
            f"The training set held {checked.describe(last.train)}."
        )
    share = np.mean([len(val) / len(each.train) for each in checked.partitions for val in each.validations])
    rounds = len(last.validations)
    size = (
        f"about {share:.0%} of the images"
        if folds or rounds > 1
        else counted(len(last.validations[0]), "image")
    )
    return [
        *sentences,
        f"Within {'each' if folds else 'the'} training set, validation used {size}"
        + f", in each of {rounds} rounds with different images" * (rounds > 1)
        + "."
        if share
        else "No image was set aside for validation.",
        "No group was divided between these sets." * grouped,
        "The test set stayed closed: these results are from the validation images, and serve only to choose "
        "between settings."
        if method == "validation"
        else "Test images played no part in fitting, calibrating or choosing the model that predicted them.",
    ]
