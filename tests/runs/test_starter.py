import json
import logging
import shutil
import threading
from dataclasses import replace

import cv2
import numpy as np
import pytest
from filelock import FileLock

import imaging
from imaging.cli.main import main
from imaging.config.settings import Settings
from imaging.data.images import write_png
from imaging.errors import UserError
from imaging.inference import starters
from imaging.inference.cache import Cache
from imaging.inference.opening import read_spec
from imaging.inference.spec import ModelSpec
from imaging.inference.starters import CUMULUS, locate
from imaging.runs import starter as training
from imaging.tasks.segmentation.decode import Outline
from imaging.training.module import BaseModule

NAME = "starter:cumulus"
SAYS = "starter:cumulus is a starter model"


@pytest.fixture
def trainings(monkeypatch, tmp_path):
    """An empty cache, and the list of trainings, each of which only makes a file."""
    calls, spec = [], ModelSpec.of(Settings(), Outline())
    spec.kind = "segmentation"
    files = {"weights": b"1" * 600_000, "model.json": json.dumps(spec.as_dict()).encode()}
    monkeypatch.setenv("IMAGING_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(starters, "_unpacked", {})
    monkeypatch.setattr(training, "train_starter", lambda *_: calls.append(1) or files)
    return calls


def in_new_process():
    starters._unpacked.clear()
    return (locate(NAME) / "weights").read_bytes()


def test_it_is_trained_once_until_the_cache_is_cleared_or_damaged(trainings):
    assert in_new_process() == in_new_process() == b"1" * 600_000
    assert len(trainings) == 1
    assert imaging.cache().endswith("with starter:cumulus")
    assert not [path for path in Cache().folder.iterdir() if ":" in path.name]
    folder = locate(NAME)
    assert "starter" not in imaging.cache("clear").rpartition("entries")[2]
    assert (folder / "weights").exists()  # a running command keeps its copy
    in_new_process()
    entry = Cache().folder / CUMULUS.key
    entry.write_bytes(entry.read_bytes()[:-9])
    assert in_new_process() == b"1" * 600_000
    assert len(trainings) == 3
    Cache().put(CUMULUS.key, {"model.json": np.frombuffer(b'{"format_version": 99}', np.uint8)})
    assert in_new_process() == b"1" * 600_000


def test_without_a_cache_each_process_trains_once_and_says_so(trainings, monkeypatch, caplog):
    monkeypatch.setenv("IMAGING_CACHE", "off")
    assert locate(NAME) == locate("Starter:Cumulus")
    assert len(trainings) == 1
    assert "could not be kept" in caplog.text


def test_features_make_way_before_a_starter(trainings, monkeypatch):
    monkeypatch.setenv("IMAGING_CACHE_MB", "1")
    in_new_process()
    for number in range(4):
        Cache().put(f"{number:064}", {"features": [0.0] * 20_000})
    in_new_process()
    assert len(trainings) == 1


def test_a_second_process_waits_for_the_first(trainings, monkeypatch):
    waiting, files = threading.Event(), starters._fetch(CUMULUS, "cpu")
    imaging.cache("clear")
    monkeypatch.setattr(starters.log, "info", lambda *_: waiting.set())
    with FileLock(Cache().folder / "starter-cumulus.lock"):
        (second := threading.Thread(target=locate, args=[NAME])).start()
        assert waiting.wait(60)
        Cache().put(CUMULUS.key, files)
    second.join()
    assert starters._unpacked
    assert len(trainings) == 1


def test_an_interrupted_training_leaves_nothing_in_the_way(trainings, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "train_starter", interrupt)
        locate(NAME)
    assert not Cache().entries()
    assert in_new_process()


def test_the_name_in_the_cache_follows_the_recipe_and_the_drawings_alone(monkeypatch, tmp_path):
    key = CUMULUS.key
    assert replace(CUMULUS, version=0).key != key
    monkeypatch.setattr(starters, "DRAWINGS", shutil.copytree(starters.DRAWINGS, tmp_path / "synthetic"))
    for module, line, same in [
        ("embryos", "A = 1", True),
        ("dishes", "# Why", True),
        ("texture", "A = 1", False),
    ]:
        with (starters.DRAWINGS / f"{module}.py").open("a") as file:
            file.write(f"{line}\n")
        assert (CUMULUS.key == key) == same


def test_a_new_default_network_needs_a_new_version():
    """Or the starter in a user's cache would no longer fit init_from."""
    for words in (CUMULUS.words, [f"init_from={NAME}"]):
        model = imaging.configure(*words).model
        found = CUMULUS.version, model.backbone, model.decoder, model.size, model.normalise
        assert found == (1, "mobilenetv3_large_100.ra_in1k", [64, 32, 16, 8], 96, "detail")


def test_mistakes_are_found_before_any_training(trainings, complexes, tmp_path):
    assert "No problems" in imaging.check(complexes, f"init_from={NAME}")
    for call, message in [
        (lambda: imaging.open_model("starter:embryo"), "no starter 'starter:embryo'. Choose from"),
        (lambda: imaging.check(complexes, "init_from=starter:"), "no starter"),
        (lambda: imaging.predict(NAME, tmp_path / "absent", out=tmp_path / "out"), "absent"),
        (lambda: imaging.expansion(NAME, tmp_path / "absent", tmp_path / "out"), "absent"),
        (lambda: imaging.explain(NAME, complexes, out=tmp_path / "out"), "segmenter"),
        (lambda: imaging.export(NAME, tmp_path / "model.txt"), "ends in .onnx"),
        (
            lambda: imaging.train(complexes, f"init_from={NAME}", "seed=0,1", multirun=True),
            "val_fraction=0.2",
        ),
        (lambda: imaging.configure("split.val_fraction=0"), "need validation images"),
        (lambda: imaging.configure(f"init_from={NAME}", "trainer.keep=best"), "need validation images"),
    ]:
        with pytest.raises(UserError, match=message):
            call()
    assert not trainings


def test_every_result_says_that_it_is_a_starters(tiny_starter, complexes, rows, tmp_path, capsys):
    images = sorted(complexes.parent.glob("images/*"))
    for time, image in zip(("before", "after"), images, strict=False):
        (tmp_path / "pairs" / time).mkdir(parents=True)
        shutil.copy(image, tmp_path / "pairs" / time / "a.png")
    (two := tmp_path / "two.csv").write_text(
        "image,mask\n" + "".join(f"{each},{complexes.parent / 'masks' / each.name}\n" for each in images[:2])
    )
    for command, source, table in [
        ("predict", images[0], "predictions.csv"),
        ("evaluate", two, "predictions.csv"),
        ("expansion", tmp_path / "pairs", "expansion.csv"),
    ]:
        out = tmp_path / command
        assert main([command, NAME, str(source), "--out", str(out)]) == 0
        assert SAYS in capsys.readouterr().out
        assert SAYS in (out / "report.html").read_text("utf-8")
        assert {row["model"] for row in rows(out / table)} == {NAME}
    assert SAYS in (locate(NAME) / "README.md").read_text("utf-8")
    assert SAYS in read_spec(NAME).note
    assert not read_spec(NAME).training_images


def test_an_export_has_a_name_without_a_colon(tiny_starter, monkeypatch, tmp_path, caplog):
    monkeypatch.chdir(tmp_path)
    # Tracing is slow, and the tests of export cover it.
    monkeypatch.setattr(
        "imaging.inference.onnx_file.write_onnx", lambda path, *rest: path.write_text(rest[2])
    )
    monkeypatch.setattr("imaging.runs.export.open_model", lambda *_, **__: None)
    monkeypatch.setattr("imaging.runs.export._compare", lambda *_: "")
    monkeypatch.setattr("imaging.runs.export.TRIAL_SHAPES", [])
    with caplog.at_level(logging.INFO, "imaging"):
        assert str(imaging.export(NAME)) == "starter-cumulus.onnx"
    assert SAYS in caplog.text
    assert SAYS in (tmp_path / "starter-cumulus.onnx").read_text()


def test_five_outlines_all_train_for_enough_steps(
    tiny_starter, complexes, edited, rows, tmp_path, monkeypatch
):

    def five_and_two(index, row):
        return row | {"split": "train" if index < 10 else "test"} if index % 2 == 0 and index < 14 else None

    steps, step = [], BaseModule.training_step
    monkeypatch.setattr(BaseModule, "training_step", lambda *each: steps.append(1) or step(*each))
    locate(NAME)
    steps.clear()
    words = [f"init_from={NAME}", *tiny_starter, "trainer.epochs=1", "trainer.batch_size=4"]
    run = imaging.train(edited(complexes, five_and_two), *words, out=tmp_path / "run")
    assert len(steps) == imaging.configure(*words).trainer.min_batches > 5
    assert [row["model"] for row in rows(run / "splits.csv")] == ["train"] * 5 + ["test"] * 2
    assert len(json.loads((run / "model" / "model.json").read_bytes())["training_images"]) == 5
    for name in ("report.html", "model/README.md"):
        assert "trained from starter:cumulus" in (run / name).read_text("utf-8")
    assert "model" not in rows(run / "predictions.csv")[0]
    assert imaging.configure(config=run / "config.yaml") == imaging.configure(*words)


def test_outlines_to_correct_come_least_certain_first(dark_finder, rows, tmp_path, monkeypatch):

    disc = cv2.circle(np.full((96, 96), 230, np.uint8), (48, 48), 20, 20, cv2.FILLED)
    for name, pixels in {
        "a-sharp": disc,
        "b-soft": cv2.GaussianBlur(disc, (0, 0), 3),
        "c-softer": cv2.GaussianBlur(disc, (0, 0), 7),
        "d-empty": np.full_like(disc, 230),
    }.items():
        write_png(tmp_path / "images" / f"{name}.png", pixels)
    monkeypatch.setattr("imaging.runs.predict.open_model", lambda *_: dark_finder)
    out = imaging.predict("model", tmp_path / "images", rois=True, out=tmp_path / "out")
    expected = ["d-empty", "c-softer", "b-soft", "a-sharp"]
    assert [row["image"] for row in rows(out / "corrections.csv")] == [f"../images/{x}.png" for x in expected]
    report = (out / "report.html").read_text("utf-8").partition("Outlines to correct")[2]
    assert sorted(expected, key=report.index) == expected
