"""Settings that would do nothing are refused, and documented ones still compose."""

import shlex
from pathlib import Path

import pytest
import yaml

import imaging
from imaging.config.multirun import plan_sweep
from imaging.config.settings import Settings

ROOT = Path(__file__).parents[2]
CV, TRAIN = "cross-validation", "training"
UNUSED = [
    ([], "model.train_last", 2),
    ([], "optim.weight_decay", 0.1),
    (["task=cumulus"], "model.dropout", 0.2),
    (["task=cumulus"], "loss.label_smoothing", 0.1),
]
# The settings of every command in the manual and scripts of the first release.
RELEASED = [
    (CV, "model=xception optim.lr=3e-4 seed=1"),
    (CV, "experiment=fast seed=1"),
    (CV, "keep_folds=true"),
    (CV, "task=cumulus trainer.epochs=3 model.locate=false trainer.precision=full"),
    (CV, "model.backbone=resnet18 model.stage=-1 model.weights=weights.safetensors split.folds=null"),
    (CV, "init_from=runs/first logger=tensorboard"),
    (CV, "loss.l2=3,12 seed=0,1"),
    (CV, "seed=0,1 hydra/launcher=submitit_slurm"),
    (CV, "model=dinov2,convnext"),
    (TRAIN, "model=resnet18,xception optim.lr=3e-4,1e-3"),
    (TRAIN, "model=resnet18 'optim.lr=tag(log,interval(1e-4,1e-2))' sweep.trials=20"),
    (TRAIN, "'+loggers.MLFlowLogger={experiment_name:embryos}'"),
    (TRAIN, "sweep=table2"),
    (TRAIN, "sweep=tables3and4 seed=0"),
    (TRAIN, "sweep=finetune model=resnet18"),
    (TRAIN, "sweep=finetune task=cumulus"),
]


@pytest.mark.parametrize(("words", "key", "value"), UNUSED)
def test_a_setting_without_effect_is_refused_before_any_work(words, key, value, tmp_path):
    for values, multirun in (value, False), (f"0,{value}", True), (f"{value},{2 * value}", True):
        with pytest.raises(imaging.UserError, match=f"{key} has no effect"):
            imaging.cv(tmp_path / "unread.csv", *words, f"{key}={values}", multirun=multirun)


def test_a_swept_value_may_have_an_effect_in_only_some_trials(tmp_path):
    with pytest.raises(imaging.UserError, match="does not exist"):
        imaging.cv(tmp_path / "absent.csv", "model=dinov2,resnet18", "model.train_last=0,2", multirun=True)


def test_a_change_to_composed_settings_is_checked_too(tmp_path):
    settings = imaging.configure()
    settings.optim.weight_decay = 0.1
    with pytest.raises(imaging.UserError, match="weight_decay has no effect"):
        imaging.train(tmp_path / "unread.csv", settings=settings)


@pytest.mark.parametrize(("method", "command"), RELEASED)
def test_released_commands_compose(method, command):
    plan = plan_sweep(shlex.split(command))
    for words in plan.grid():
        plan.compose(words).refuse_unused(method)


@pytest.mark.parametrize("group", [group for group in Settings.GROUPS if group != "sweep"])
def test_every_recipe_composes(group):
    for path in sorted((ROOT / "conf" / group).glob("*.yaml")):
        word = f"{group}={path.stem}"
        needs = {
            "model=unet": ["task=cumulus"],
            "model=structures_unet": ["task=structures"],
            "experiment=frozen": ["model=resnet18"],
        }.get(word, [])
        imaging.configure(*needs, word).refuse_unused(CV)


@pytest.mark.parametrize("name", ["classifier", "segmenter"])
def test_the_config_of_a_format_1_run_composes(name):
    path = ROOT / "tests/inference/format-1" / name / "config.yaml"
    settings, stored = imaging.configure("seed=7", config=path), yaml.safe_load(path.read_text())
    settings.refuse_unused(stored["provenance"]["method"])
    assert settings.seed == 7
    assert stored["model"].items() <= vars(settings.model).items()


@pytest.mark.parametrize("text", ["${oc.env:HOME}", r"a \${seed}", r"\\${oc.create:{_target_:a.b}} \ $"])
def test_a_stored_config_is_read_literally(text, tmp_path):
    settings = imaging.configure()
    settings.note, settings.loggers = text, {"CSVLogger": {"prefix": [text]}}
    (tmp_path / "config.yaml").write_text(settings.as_yaml())
    assert imaging.configure(config=tmp_path / "config.yaml") == settings


def test_dir_lists_the_public_names_and_each_has_a_docstring():
    names = {name for name in dir(imaging) if not name.startswith("_")}
    assert {"cv", "predict", "DataModule", "ClassificationModule", "save_model", "trust"} <= names
    assert names == set(imaging.__all__)
    assert [name for name in names if not getattr(imaging, name).__doc__] == []
