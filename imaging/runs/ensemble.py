"""Joins fold or seed models into one model that averages them."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

from imaging.errors import UserError
from imaging.files import PathLike, atomically
from imaging.inference.spec import ModelSpec, find_model, member_folders
from imaging.inference.starters import locate
from imaging.runs.outputs import choose_output, claim_output, is_finished
from imaging.runs.records import file_hash, write_model_card

log = logging.getLogger(__name__)
UNMEASURED = "The ensemble itself is unmeasured. Score it on new images with imaging evaluate."


def ensemble(*models: PathLike, out: PathLike | None = None) -> Path:
    """Join `models` into one that averages them, and return its folder, which is a MODEL.

    A run that kept its folds stands for those, and a sweep for its finished trials.
    """
    folder = choose_output(out, "ensemble")
    found = [
        member for model in models for each in _models_in(locate(model)) for member in member_folders(each)
    ]
    members = list({file_hash(member / "model.safetensors"): member for member in found}.values())
    if len(members) < 2:
        raise UserError(
            "An ensemble needs two different models. For those of the folds, run cv with keep_folds=true."
        )
    first, *_ = specs = list(map(ModelSpec.read, members))
    if problems := [
        f"{member} and {members[0]} differ in {'what they predict' if part == 'output' else part}. "
        f"Join models that agree in it."
        for member, spec in zip(members, specs, strict=True)
        for part in ("kind", "output", "preprocessing")
        if getattr(spec, part) != getattr(first, part)
    ]:
        raise UserError(*problems)
    seen = sorted({digest for spec in specs for digest in spec.training_images})
    patients = sorted({digest for spec in specs for digest in spec.training_patients})
    notes = dict.fromkeys(spec.note for spec in specs if spec.note)
    joined = replace(
        first,
        members=len(members),
        training_images=seen,
        training_patients=patients,
        note=" ".join(notes) or None,
    )
    with claim_output(folder), atomically(folder / "model") as scratch:
        for number, member in enumerate(members, 1):
            (home := scratch / "members" / str(number)).mkdir(parents=True)
            for name in ("model.json", "model.safetensors", "README.md"):
                if (member / name).exists():
                    shutil.copy(member / name, home)
        joined.write(scratch)
        facts = {"Ensemble": f"The mean of {len(members)} models, which trained on {len(seen)} images in all"}
        write_model_card(scratch, facts, [], [UNMEASURED, *notes])
    log.info("%d models joined. Next: imaging predict %s IMAGES", len(members), folder)
    return folder


def _models_in(path: Path) -> list[Path]:
    trials = [trial for trial in sorted(path.glob("trials/*")) if is_finished(trial)]
    return list(map(find_model, sorted(path.glob("folds/[!.]*")) or trials or [path]))
