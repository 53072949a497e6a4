"""Composes typed settings from `conf/` and Hydra overrides."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from imaging.config.instantiate import require_trusted
from imaging.config.schema import Schema
from imaging.config.settings import Settings, is_starter
from imaging.errors import UserError, suggestion
from imaging.files import PathLike
from imaging.tasks.registry import get_task, installed_tasks

DEFAULT_TASK = "blastocyst"  # as conf/config.yaml has it
AUGMENTING = ("augment.", "transform.")


def configure(
    *overrides: str, config_dir: PathLike | None = None, config: PathLike | None = None
) -> Settings:
    """Return the settings that these `key=value` words give on the command line.

    `config_dir` adds a folder of your own groups. `config` starts from a run's config.yaml.
    """
    _register_task(overrides)
    chosen = {key_of(word): word.partition("=")[2].strip("'\"") for word in overrides}
    if is_starter(chosen.get("init_from")) and not config and "experiment" not in chosen:
        overrides = ("experiment=from_starter", *overrides)
    settings = compose_settings(Settings, overrides, config_dir, config, validate=False)
    several = isinstance(settings.columns.label, list) and len(settings.columns.label) > 1
    # The default recipe fits a head by L-BFGS, and its settings would not suit a user's network or optimiser.
    implied = {
        # The default task's classes would claim any column of small numbers.
        "task=flat": several and settings.task.name == DEFAULT_TASK,
        # A network of one's own is expected to give a mask, and no centre map.
        "task.separate=false": settings.network and settings.task.kind == "segmentation",
        "model=resnet18": settings.network and settings.model.frozen,
        # A random backbone has no features to fit a head on, and all its layers must learn.
        "trainer=finetune": settings.trainer.head_first
        and (
            settings.network
            or not (settings.model.pretrained or settings.model.weights or settings.init_from)
        ),
        "optim=adamw": settings.optimizer and settings.optim.name == "lbfgs",
    }
    given = set(map(key_of, overrides))
    if not config and (
        groups := [word for word, needed in implied.items() if needed and key_of(word) not in given]
    ):
        settings = compose_settings(Settings, [*groups, *overrides], config_dir, validate=False)
    if (
        settings.features_only
        and "augment.views" not in given
        and any(key.startswith(AUGMENTING) for key in given)
    ):
        settings.augment.views = settings.model.test_views + 2  # so that the augmentation has views to act on
    if several:
        settings.task.kind = get_task(settings.task.kind).several_targets or settings.task.kind
    settings.validate()
    return settings


def _register_task(overrides: Sequence[str]) -> None:
    """Give `task=NAME` a config, if another package registers that task."""
    name = next((word.partition("=")[2] for word in overrides if key_of(word) == "task"), None)
    if name and name in installed_tasks():
        node = {
            "defaults": [{"/model": get_task(name).model}, "_self_"],
            "task": {"name": name, "kind": name},
        }
        ConfigStore.instance().store(name, node, "task", "_global_")


def compose_settings[Chosen: Schema](
    schema: type[Chosen],
    overrides: Sequence[str],
    config_dir: PathLike | None = None,
    config: PathLike | None = None,
    validate: bool = True,
) -> Chosen:
    """Return the settings of any command's `schema`. The other arguments are those of `configure`."""
    check_keys(schema, overrides)
    words = [_quote_text(schema, word) for word in overrides]
    # So that a key of the user's own works with or without Hydra's plus.
    words = [
        f"++{word.lstrip('+')}" if word.lstrip("+").startswith(schema.OPEN_KEYS) else word for word in words
    ]
    # `experiment=qiu` picks from the group of that name beside the command's own file.
    if folder := schema.CONFIG.rpartition("/")[0]:
        words = [
            f"{folder}/{key_of(word)}@{word}" if key_of(word) in schema.GROUPS else word for word in words
        ]
    if config_dir:
        if not Path(config_dir).is_dir():
            raise UserError(f"--config-dir: {config_dir} is not a folder. Check the path.")
        words.append(f"hydra.searchpath=[{quoted(f'file://{Path(config_dir).resolve()}')}]")
    with composing(schema):
        ConfigStore.instance().store("imaging_schema", schema)
        if config:
            ConfigStore.instance().store("imaging_stored", _read_stored(schema, Path(config), overrides))
        settings = OmegaConf.to_object(compose("imaging_stored" if config else schema.CONFIG, words))
    assert isinstance(settings, schema)
    given = [key_of(word) for word in overrides if key_of(word) not in schema.GROUPS]
    settings.inherited = {
        key: value
        for key, value in settings.flat().items()
        if not any(f"{word}.".startswith(f"{key}.") for word in given)
    }
    if validate:
        settings.validate()
    return settings


@contextmanager
def composing(schema: type[Schema]) -> Iterator[None]:
    """Initialise Hydra. It works inside a caller's own Hydra application too, and leaves it as it was."""
    state = GlobalHydra.instance()
    callers, state.hydra = state.hydra, None
    try:
        with initialize_config_module("imaging.conf", version_base="1.3"):
            yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        raise UserError(_explain(schema, error)) from None
    finally:
        GlobalHydra.instance().hydra = callers


def _read_stored(schema: type[Schema], path: Path, overrides: Sequence[str]) -> Any:
    if groups := [word for word in overrides if key_of(word) in schema.GROUPS]:
        raise UserError(
            f"With --config, change single keys such as seed=1, not the whole group in '{groups[0]}'."
        )
    stored = yaml.safe_load(path.read_bytes()) if path.is_file() else None
    if not isinstance(stored, dict):
        raise UserError(f"--config: {path} is not a run's config.yaml. Check the path.")
    stored.pop("provenance", None)
    # A run folder may come from anyone. An interpolation could read the environment or supply a `_target_`.
    stored = _literal(stored)
    require_trusted(stored, path)
    return OmegaConf.merge(OmegaConf.structured(schema), stored)


def _literal(value: Any) -> Any:
    """Return the value with every `${` escaped, so that OmegaConf resolves nothing in it."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_literal, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def key_of(override: str) -> str:
    """Return the key of a `key=value` word."""
    return override.partition("=")[0].lstrip("+~")


def _unknown_key(schema: type[Schema], key: str) -> str:
    known = [*schema().flat(), *schema.GROUPS]
    same_ending = [name for name in known if name.endswith("." + key.rpartition(".")[2])]
    hint = f" Did you mean '{same_ending[0]}'?" if same_ending else suggestion(key, known)
    return f"There is no setting '{key}'.{hint or ' --cfg job lists them all.'}"


def check_keys(schema: type[Schema], overrides: Sequence[str]) -> None:
    """Raise a UserError, with a suggestion, for each word that names no setting."""
    known = {*schema().flat(), *schema.GROUPS}
    problems = [
        _unknown_key(schema, key_of(word)) if "=" in word else f"'{word}' is not a key=value setting."
        for word in overrides
        if "=" not in word or not (key_of(word) in known or key_of(word).startswith(schema.OPEN_KEYS))
    ]
    if problems:
        raise UserError(*problems)


def quoted(text: str) -> str:
    """Return text as a value that Hydra takes literally."""
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _quote_text(schema: type[Schema], override: str) -> str:
    """Spares people Hydra's quoting rules where the value is a path or a sentence."""
    key, _, value = override.partition("=")
    is_text = key in schema.TEXT_KEYS or (key.startswith("columns.") and value[:1] != "[")
    needs_quotes = is_text and value != "null" and value[:1] not in "'\""
    return f"{key}={quoted(value)}" if needs_quotes else override


def _explain(schema: type[Schema], error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        hint = suggestion(name, error.options)
        return f"There is no {group} '{name}'.{hint} Choose from: {', '.join(error.options)}."
    text = f"{error}\n{error.__cause__ or ''}"
    if "weep" in text and "--multirun" in text:
        return "Several values for one setting make a sweep. Add -m."
    key = re.search(r"full_key: (\S+)", text)
    if key and re.search(r"Key '.*' (is )?not in", text):
        return _unknown_key(schema, key[1])
    lines = (
        line.strip() for line in text.splitlines() if not re.match(r"\s*(full_key|\w+_type|See http)", line)
    )
    return f"The settings are not valid: {' '.join(dict.fromkeys(filter(None, lines)))}"
