import json
import math
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

import imaging
from imaging.cli.main import main
from imaging.tasks.image_level import encoder

ROOT = Path(__file__).parents[2]
TESTED_WITH_THEIR_DATA = [
    "experiment=from_starter",
    "experiment=kromp",
    "task=gardner",
    "task=structures",
    "model=structures_unet",
    "task=objects",
]
CONFIGS = [
    f"{path.parent.name}={path.stem}"
    for path in sorted(ROOT.glob("conf/*/*.yaml"))
    if path.parent.name not in ("sweep", "graph", "outcome")
]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("trainer.epoch=3", "Did you mean 'trainer.epochs'"),
        ("+optim.lrr=3", "Did you mean 'optim.lr'"),
        ("lr=3", "Did you mean 'optim.lr'"),
        ("model=xcepton", "Did you mean 'xception'"),
        ("trainer.epochs=many", "could not be converted to Integer"),
        ("trainer.epochs=0", "from 1 to"),
        ("trainer.keep=first", "best, last"),
        ("model.frozen=false", "experiment=finetune"),
        ("model=unet", "model.backbone"),
        ("seed=(", "not valid"),
        ("seed=0,1", "Add -m"),
        ("sweep=table2", "Add -m"),
        ("extra.png", "not a key=value"),
    ],
)
def test_a_wrong_setting_exits_with_2_and_the_mend(word, message, capsys):
    assert main(["train", "nothing.csv", word]) == 2
    assert message in capsys.readouterr().err


def test_a_misspelt_key_in_a_users_yaml_is_an_error(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\ntrainer: {epoch: 3}")
    with pytest.raises(imaging.UserError, match=r"Did you mean 'trainer\.epochs'"):
        imaging.configure("experiment=mine", config_dir=tmp_path)


def test_settings_can_stand_on_both_sides_of_an_option_and_paths_need_no_quotes(capsys):
    path = "Día 5 (1)/a=b,'c' ${x}.pth"
    assert main(["cv", "x.csv", "model=xception", "--cfg", "job", "optim=sgd", f"model.weights={path}"]) == 0
    printed = yaml.safe_load(capsys.readouterr().out)
    assert (printed["optim"]["name"], printed["model"]["weights"], printed["model"]["frozen"]) == (
        "sgd",
        path,
        False,
    )


@pytest.mark.parametrize("word", [word for word in CONFIGS if word not in TESTED_WITH_THEIR_DATA])
def test_every_shipped_config_trains_through_the_command(word, embryos, complexes, tmp_path, monkeypatch):
    monkeypatch.setattr(encoder, "WORTH_TRACING", math.inf)  # tests/inference has the graphs
    segmenting = word in ("model=unet", "trainer=segment", "augment=cumulus")
    words = [word, *["task=cumulus"] * segmenting]
    settings = imaging.configure(*words)
    if not word.startswith(("model=", "experiment=")) and settings.model.kind == "classification":
        words += ["model.backbone=test_resnet", "model.stage=-1"]
    size = 28 * 2 if "patch14" in settings.model.backbone else 80 if "ception" in word else 32
    words += ["model.pretrained=false", f"model.size={size}", "trainer.epochs=1", "augment.views=1"]
    data = complexes if settings.model.kind == "segmentation" else embryos
    assert main(["train", str(data), *words, "--out", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "metrics.json").read_bytes())["task"] == settings.task.name
    assert any(tmp_path.glob("logs/**/events.out.*")) == (word == "logger=tensorboard")
    shutil.rmtree(tmp_path)  # some of these models are large


def test_help_and_check_do_not_import_torch(embryos):
    script = "import sys; from imaging.cli.main import main; assert 'numpy' not in sys.modules; "
    script += "sys.exit(main(['check', sys.argv[1]]) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, embryos], capture_output=True).returncode == 0


def test_the_package_list_matches_the_tree():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"][
        "packages"
    ]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("imaging/**/*.py")}
    assert set(listed) == found | {"imaging.conf"}
