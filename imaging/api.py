"""The commands that take `key=value` settings. Each imports its work when it is called."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imaging.config.settings import Settings
from imaging.errors import UserError
from imaging.files import PathLike

if TYPE_CHECKING:
    from imaging.runs.train import Method


def check(data: PathLike, *overrides: str, **options: Any) -> str:
    """Return a summary of the data, or raise a UserError whose `problems` lists all that is wrong.

    The arguments are those of `train`.
    """
    from imaging.runs.check import check

    return check(data, _settings(overrides, **options))


def train(
    data: PathLike, *overrides: str, out: PathLike | None = None, multirun: bool = False, **options: Any
) -> Path:
    """Train one model, score it on a held-out test set, and return the run folder.

    Args:
        data: A table or a folder.
        overrides: Settings as `key=value` words, such as "model=resnext50".
        out: A new or empty folder, or that of an unfinished run to continue.
        multirun: Sweep over lists of values, as -m does.
        options: `settings` in place of the words; or `config_dir` and `config`, as `configure` takes them.
    """
    return _train("training", data, overrides, out, multirun, **options)


def cv(
    data: PathLike, *overrides: str, out: PathLike | None = None, multirun: bool = False, **options: Any
) -> Path:
    """Score every image out of fold, train a model on all folds, and return the run folder.

    The arguments are those of `train`.
    """
    return _train("cross-validation", data, overrides, out, multirun, **options)


def _train(
    method: Method,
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
    """Train, evaluate and predict both tasks on drawn images, and return the folder of its runs."""
    from imaging.runs.demo import demo

    return demo(_settings(["experiment=demo_blastocyst"]), _settings(["experiment=demo_cumulus"]), out)


def outcome_fit(
    data: PathLike, *overrides: str, target: str | None = None, out: PathLike | None = None, **sources: Any
) -> Path:
    """Fit and compare outcome models on a clinical table, and return the run folder."""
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
    """Infer a dependency graph of the columns of a clinical table, and return the run folder."""
    from imaging.clinical.graph.analysis import analyse
    from imaging.clinical.graph.settings import GraphSettings
    from imaging.config.compose import compose_settings

    return analyse(data, compose_settings(GraphSettings, overrides, **sources), columns, out)


def _settings(overrides: Sequence[str], settings: Settings | None = None, **sources: Any) -> Settings:
    if settings and (overrides or any(sources.values())):
        raise UserError("Give key=value words or settings, not both. Pass the words to imaging.configure.")
    from imaging.config.compose import configure

    return settings or configure(*overrides, **sources)
