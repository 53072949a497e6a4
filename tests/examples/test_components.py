"""A user's own network, loss, optimiser, scheduler, transform and callback."""

import json
import shutil
import sys

import pytest

import imaging
from imaging.cli.main import main

PACKAGE = "imaging_example.components"
PARTS = {
    "loss_fn": "FocalLoss",
    "optimizer": "SignSGD",
    "scheduler": "InverseTimeDecay",
    "transform": "Vignette",
    "callbacks.rate": "LogLearningRate",
}
WORDS = [
    *(f"+{key}._target_={PACKAGE}.{name}" for key, name in PARTS.items()),
    *("+scheduler.rate=1", "optim.lr=0.01", "+loggers.CSVLogger={}", "model.size=32", "trainer.epochs=2"),
]
CLASSIFIER = f"+network._target_={PACKAGE}.SmallClassifier"


def logged_rates(run, rows):
    return [float(row["lr"]) for row in rows(min(run.glob("logs/**/metrics.csv"))) if row["lr"]]


def test_a_sweep_over_a_classifier_uses_every_part(example, embryos, tmp_path, rows, monkeypatch):
    from imaging_example import components

    called = set()
    for kind, method in ("FocalLoss", "forward"), ("SignSGD", "step"), ("Vignette", "__call__"):

        def spy(*args, original=getattr(getattr(components, kind), method), kind=kind, **kwargs):  # noqa: B008
            called.add(kind)
            return original(*args, **kwargs)

        monkeypatch.setattr(getattr(components, kind), method, spy)
    # That recipe lowers a backbone's learning rate, which must not reach a user's network.
    words = [*WORDS, CLASSIFIER, "+network.width=2,3", "split.folds=2", "experiment=finetune"]
    sweep = imaging.cv(embryos, *words, multirun=True, out=tmp_path / "sweep")
    assert called == {"FocalLoss", "SignSGD", "Vignette"}
    assert logged_rates(sweep / "trials" / "1", rows) == pytest.approx([0.01, 0.005])
    assert len({row["validation_loss"] for row in rows(sweep / "trials.csv")}) == 2
    assert len(rows(sweep / "predictions.csv")) == 60
    assert "SmallClassifier" in (sweep / "report.html").read_text()
    explained = imaging.explain(sweep, embryos.parent / "images/embryo_0000.png", out=tmp_path / "explain")
    assert list(explained.glob("saliency/*.png"))


def test_a_segmenter_is_trained_and_its_export_needs_no_package(
    example, complexes, tmp_path, rows, monkeypatch
):
    network = f"+network._target_={PACKAGE}.SmallSegmenter"
    quick = [
        "+network.width=4",
        "split.folds=2",
        "augment.views=1",
        "model.locate=false",
        "model.test_views=1",
    ]
    run = imaging.cv(complexes, "task=cumulus", network, *WORDS, *quick, out=tmp_path / "run")
    assert logged_rates(run, rows) == pytest.approx([0.01, 0.005])
    assert len(rows(run / "predictions.csv")) == 16
    image = complexes.parent / "images/complex_0000.png"
    expected, export = imaging.open_model(run).predict(image).mask, imaging.export(run)
    monkeypatch.delattr(f"{PACKAGE}.SmallSegmenter")
    with pytest.raises(imaging.UserError, match="cannot be imported"):
        imaging.open_model(run)
    assert (imaging.open_model(export).predict(image).mask != expected).mean() < 1e-3


@pytest.fixture(scope="module")
def run(example, embryos, tmp_path_factory):
    return imaging.train(embryos, CLASSIFIER, "+network.width=2", *WORDS, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def unlisted(tmp_path, monkeypatch):
    """An importable module with no entry point. Returns whether it has been imported."""
    (tmp_path / "unlisted.py").write_text(
        f"from {PACKAGE} import SmallClassifier\n\nclass Net(SmallClassifier): pass\n\ndef two(): return 2\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda: "unlisted" in sys.modules
    sys.modules.pop("unlisted", None)


def edited_model(run, folder, change):
    path = shutil.copytree(run / "model", folder) / "model.json"
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))
    return folder


def with_network(run, folder, **config):
    return edited_model(run, folder, lambda stored: stored["architecture"]["config"].update(config))


@pytest.mark.parametrize(
    "config",
    [
        {"_target_": "unlisted.Net"},
        {"_target_": "unlisted:Net"},
        {"width": {"_target_": "unlisted.two"}},
        {"_args_": [[{"deep": {"_target_": "unlisted.two"}}]]},
    ],
)
def test_no_command_runs_code_that_a_model_names(run, embryos, unlisted, tmp_path, config):
    model, image = with_network(run, tmp_path / "model", **config), embryos.parent / "images/embryo_0000.png"
    for opening in (
        lambda: imaging.open_model(model),
        lambda: imaging.predict(model, image, out=tmp_path / "out"),
        lambda: imaging.evaluate(model, embryos, out=tmp_path / "out"),
        lambda: imaging.explain(model, image, out=tmp_path / "out"),
        lambda: imaging.export(model),
    ):
        with imaging.trust(None, "unlisted"), pytest.raises(imaging.UserError, match="--trust unlisted"):
            opening()
    assert not unlisted()


def test_a_network_opens_once_it_is_trusted_or_passed(run, embryos, unlisted, tmp_path):
    model = with_network(run, tmp_path / "model", _target_="unlisted.Net")
    image = embryos.parent / "images/embryo_0000.png"
    expected = imaging.open_model(run).predict(image).probabilities
    assert (
        main(["predict", *map(str, [model, image, "--out", tmp_path / "out"]), "--trust=unlisted.Net"]) == 0
    )
    from unlisted import Net

    for network in "unlisted.Net", Net, Net(5, width=2):
        assert imaging.open_model(model, network=network).predict(image).probabilities == expected
    with pytest.raises(imaging.UserError, match="--trust"):
        imaging.open_model(model)


def test_init_from_and_ensembles_run_no_code_of_the_model(run, embryos, unlisted, tmp_path):
    model = with_network(run, tmp_path / "model", _target_="unlisted.Net")
    words = [CLASSIFIER, "+network.width=2", "model.size=32", "trainer.epochs=1", f"init_from={model}"]
    joined = imaging.ensemble(
        imaging.train(embryos, *words, out=tmp_path / "run"), model, out=tmp_path / "both"
    )
    with pytest.raises(imaging.UserError, match=r"--trust unlisted\.Net"):
        imaging.open_model(joined)
    assert not unlisted()
    assert imaging.open_model(joined, network="unlisted.Net").spec.members == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored.update(kind="unlisted:Net"), "no kind of task"),
        (lambda stored: stored["architecture"].update(kind="unlisted:Net"), "damaged"),
        (lambda stored: stored["architecture"].update(config={"width": 2}), "damaged"),
    ],
)
def test_an_unknown_kind_is_not_imported(run, unlisted, tmp_path, change, message):
    with pytest.raises(imaging.UserError, match=message):
        imaging.open_model(edited_model(run, tmp_path / "model", change))
    assert not unlisted()


def test_the_config_of_a_run_needs_trust(run, embryos, capsys):
    command = ["check", str(embryos), "--config", str(run / "config.yaml")]
    assert main(command) == 2
    options = [f"--trust {PACKAGE}.{name}" for name in PARTS.values()]
    assert " ".join(options) in capsys.readouterr().err
    assert main([*command, *" ".join(options).split()]) == 0


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("+network.depth=3", "cannot be built with these arguments"),
        (f"+network._target_={PACKAGE}.SmallSegmenter", r"to logits of shape \(2, 5\)"),
        (f"+network._target_={PACKAGE}.Absent", "cannot be imported"),
        ("+lightning.max_epoch=1", "no such argument"),
    ],
)
def test_a_wrong_part_is_named_and_leaves_no_folder(example, embryos, tmp_path, word, message):
    with pytest.raises(imaging.UserError, match=message):
        imaging.train(embryos, CLASSIFIER, word, "model.size=32", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
