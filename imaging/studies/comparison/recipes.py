"""Sorts runs into recipes: those that differ only in their seed."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from imaging.config.settings import Settings
from imaging.studies.comparison.runs import Run

HARMLESS = (
    "seed",
    "note",
    "loggers",
    "keep_folds",
    "sweep",
    "provenance",
    "task.meanings",
    "trainer.workers",
    "trainer.device",
)
NAMED_IN_FULL = 3  # settings


@dataclass
class Recipe:
    """Runs that differ only in their seed."""

    settings: dict[str, str]  # once named: only those in which recipes differ
    runs: list[Run] = field(default_factory=list)
    name: str = ""


def sort_into_recipes(runs: list[Run]) -> tuple[list[Recipe], list[dict[str, str]]]:
    """Return the named recipes, and the runs that were left out as repeats, each with the reason."""
    recipes: dict[object, Recipe] = {}
    repeats = []
    for run in runs:
        settings = _settings(run)
        recipe = recipes.setdefault(frozenset(settings.items()) or run.folder.resolve(), Recipe(settings))
        twin = next((each for each in recipe.runs if each.config.get("seed") == run.config.get("seed")), None)
        if twin:
            differs = ", though its predictions differ" * (twin.rows != run.rows)
            repeats.append({"run": str(run.folder), "why": f"The recipe and seed of {twin.folder}{differs}."})
        else:
            recipe.runs.append(run)
    for recipe in recipes.values():
        recipe.runs.sort(key=lambda run: run.config.get("seed", 0))
        recipe.name = str(recipe.runs[0].folder)
    _name([recipe for recipe in recipes.values() if recipe.settings])
    return list(recipes.values()), repeats


def _settings(run: Run) -> dict[str, str]:
    if not run.config:
        return {}
    flat: dict[str, Any] = {}
    # A setting that an earlier release lacked has its default, as with --config.
    for group, value in [*asdict(Settings()).items(), *run.config.items()]:
        if group not in HARMLESS:
            flat |= (
                {f"{group}.{k}": item for k, item in value.items()}
                if isinstance(value, dict)
                else {group: value}
            )
    flat["training_data"] = run.provenance.get("data_sha256", "")[:12]
    flat["trained_by"] = run.provenance.get("method")
    return {
        key: value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        for key, value in flat.items()
        if key not in HARMLESS
    }


def _name(recipes: list[Recipe]) -> None:
    """Name each by the settings that differ; where those are many, by enough to tell it from the rest."""
    every = [recipe.settings for recipe in recipes]
    keys = dict.fromkeys(["model.backbone", *(key for settings in every for key in settings)])
    differing = [key for key in keys if len({settings.get(key) for settings in every}) > 1]
    for recipe, own in zip(recipes, every, strict=True):
        recipe.settings = {key: own.get(key, "unset") for key in differing}
        rivals, words = every, []
        for key, value in recipe.settings.items():
            alike = [settings for settings in rivals if settings.get(key) == own.get(key)]
            if len(alike) < len(rivals) or len(differing) <= NAMED_IN_FULL:
                words.append(f"{key}={value}")
            rivals = alike
        recipe.name = " ".join(words) or own["model.backbone"]
