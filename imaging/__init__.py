"""Train and apply embryo classifiers and cumulus segmenters. Each command is a function of the same name.

Everything is imported on first use, so that `imaging --help` does not wait for torch.
"""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imaging.config.settings import Settings
from imaging.errors import UserError
from imaging.files import PathLike

if TYPE_CHECKING:
    from imaging.clinical.outcome.predict import outcome_predict
    from imaging.clinical.outcome.serve import outcome_serve
    from imaging.config.compose import configure
    from imaging.inference.opening import open_model
    from imaging.runs.ensemble import ensemble
    from imaging.runs.evaluate import evaluate
    from imaging.runs.explain import explain
    from imaging.runs.export import export
    from imaging.runs.predict import predict
    from imaging.runs.train import Method
    from imaging.studies.agreement.study import agreement
    from imaging.studies.comparison.compare import compare
    from imaging.studies.expansion.study import expansion
    from imaging.studies.timelapse.frames import frames

# Or importing these libraries would call out to the network.
os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", ORT_DISABLE_TELEMETRY="1")
# Or a quarter of a training step goes to faulting in each large tensor, page by page.
if Path("/sys/kernel/mm/transparent_hugepage").exists():
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

__all__ = [
    "Settings",
    "UserError",
    "agreement",
    "check",
    "compare",
    "configure",
    "cv",
    "demo",
    "ensemble",
    "evaluate",
    "expansion",
    "explain",
    "export",
    "frames",
    "graph",
    "open_model",
    "outcome_fit",
    "outcome_predict",
    "outcome_serve",
    "predict",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'imaging' has no attribute '{name}'")
    homes = {
        "agreement": "studies.agreement.study",
        "compare": "studies.comparison.compare",
        "expansion": "studies.expansion.study",
        "frames": "studies.timelapse.frames",
        "configure": "config.compose",
        "open_model": "inference.opening",
        "outcome_predict": "clinical.outcome.predict",
        "outcome_serve": "clinical.outcome.serve",
    }
    return getattr(import_module(f"imaging.{homes.get(name, f'runs.{name}')}"), name)


def check(data: PathLike, *overrides: str, **options: Any) -> str:
    """Gives a summary of the data, or raises a UserError whose `problems` lists all that is wrong."""
    from imaging.runs.check import check

    return check(data, _settings(overrides, **options))


def train(
    data: PathLike, *overrides: str, out: PathLike | None = None, multirun: bool = False, **options: Any
) -> Path:
    """Trains one model and scores it on a held-out test set. Returns the run folder.

    `multirun` is -m. The options are `settings`, or `config_dir` and `config` as `configure` takes them.
    """
    return _train("training", data, overrides, out, multirun, **options)


def cv(
    data: PathLike, *overrides: str, out: PathLike | None = None, multirun: bool = False, **options: Any
) -> Path:
    """Scores every image out of fold, then trains a model on all folds. Takes what `train` takes."""
    return _train("cross-validation", data, overrides, out, multirun, **options)


def _train(
    method: "Method",
    data: PathLike,
    overrides: Sequence[str],
    out: PathLike | None,
    multirun: bool,
    **options: Any,
) -> Path:
    if multirun:
        if options.pop("settings", None):
            raise UserError("A sweep takes key=value words, not settings.")
        from imaging.config.multirun import plan_sweep
        from imaging.sweeps.sweep import sweep

        return sweep(data, plan_sweep(overrides, **options), out, method)
    settings = _settings(overrides, **options)
    if settings.sweep != Settings().sweep:
        raise UserError("The sweep settings have no effect on a single run. Add -m.")
    from imaging.runs.train import train

    return train(data, settings, out, method)


def demo(out: PathLike | None = None) -> Path:
    """Trains, evaluates and predicts both tasks on drawn images. Returns the folder of its runs."""
    from imaging.runs.demo import demo

    return demo(_settings(["experiment=demo_blastocyst"]), _settings(["experiment=demo_cumulus"]), out)


def outcome_fit(
    data: PathLike, *overrides: str, target: str | None = None, out: PathLike | None = None, **sources: Any
) -> Path:
    """Fits and compares outcome models on a clinical table. Returns the run folder."""
    from imaging.clinical.outcome.fit import fit
    from imaging.clinical.outcome.settings import OutcomeSettings
    from imaging.config.compose import compose_settings

    return fit(data, compose_settings(OutcomeSettings, overrides, **sources), target, out)


def graph(
    data: PathLike,
    *overrides: str,
    columns: str | Sequence[str] | None = None,
    out: PathLike | None = None,
    **sources: Any,
) -> Path:
    """Infers a dependency graph of the columns of a clinical table. Returns the run folder."""
    from imaging.clinical.graph.analysis import analyse
    from imaging.clinical.graph.settings import GraphSettings
    from imaging.config.compose import compose_settings

    return analyse(data, compose_settings(GraphSettings, overrides, **sources), columns, out)


def _settings(overrides: Sequence[str], settings: Settings | None = None, **sources: Any) -> Settings:
    if settings and (overrides or any(sources.values())):
        raise UserError("Give key=value words or settings, not both. Pass the words to imaging.configure.")
    from imaging.config.compose import configure

    return settings or configure(*overrides, **sources)
