"""Every command that runs a network, on the machine's GPU or else on the second of two simulated ones.

To add a recipe, give it a line in MODELS. To add a command, call it inside `with on_gpu(GPU):`.
"""

import re
import shutil
from functools import cache

import numpy as np
import pytest
import torch
from lightning import Trainer
from lightning.pytorch.strategies import Strategy

import imaging
from imaging.cli.main import main
from imaging.config import compose
from imaging.data.synthetic import (
    write_complexes,
    write_embryos,
    write_graded_embryos,
    write_groups,
    write_structures,
)
from imaging.runs import demo

GPU = "cuda:0" if torch.cuda.is_available() else "cuda:1"
BRIEF = ["model.pretrained=false", "model.size=32", "trainer.epochs=1", f"trainer.device={GPU}"]
MODELS = {
    "frozen": ["model.backbone=test_vit", "model.stage=-1", "augment.views=2", "trainer.val_rounds=1"],
    "fine-tuned": ["model=resnet18", "model.backbone=test_resnet", "model.dropout=0.2"],
    "gardner": ["task=gardner", "model=resnet18", "model.backbone=test_resnet", "task.balance=true"],
    "regression": ["task=regression", "model=resnet18", "model.backbone=test_resnet"],
    "segmenter": ["task=cumulus", "model.decoder=[16,8]", "augment.views=1", "trainer.precision=auto"],
    "objects": [
        "task=objects",
        "model.backbone=test_resnet",
        "model.decoder=[8,8]",
        "trainer.precision=auto",
    ],
    "structures": ["task=structures", "model.backbone=test_resnet", "model.decoder=[8,8]", "augment.views=1"],
}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Each model's data, and other data to apply it to."""
    folder = tmp_path_factory.mktemp("data")
    embryos = [write_embryos(folder / f"e{n}", count, n, size=64) for n, count in enumerate((40, 10))]
    complexes = [write_complexes(folder / f"c{n}", count, n) for n, count in enumerate((12, 2))]
    parts = [write_structures(folder / f"s{n}", count, n, 64, (2, 4)) for n, count in enumerate((16, 2))]
    grades = [write_graded_embryos(folder / f"g{n}", count, n, 64) for n, count in enumerate((24, 4))]
    groups = [write_groups(folder / f"g{n}", count, n) for n, count in enumerate((10, 2))]
    by_task = {
        "task=objects": groups,
        "task=gardner": grades,
        "task=cumulus": complexes,
        "task=structures": parts,
    }
    return {name: by_task.get(words[0], embryos) for name, words in MODELS.items()}


@pytest.fixture(scope="module")
def trained(tables, on_gpu, tmp_path_factory):
    """A model's cross-validation, and what the GPUs did in it."""

    @cache
    def run(name):
        words = [*BRIEF, *MODELS[name], "split.folds=2", "keep_folds=true"]
        with on_gpu(GPU) as gpu:
            return imaging.cv(tables[name][0], *words, out=tmp_path_factory.mktemp(name)), gpu

    return run


def command(*words):
    assert main([*map(str, words), "--device", GPU]) == 0


def numbers(table):
    columns = [name for name in table[0] if name.startswith("p_") or name in ("area_px", "prediction")]
    return np.array([[float(row[name] or 0) for name in columns] for row in table])


@pytest.mark.parametrize("name", MODELS)
def test_cv_trains_there_in_mixed_precision(name, trained):
    run, gpu = trained(name)
    assert re.search(r"CUDA \(.+\), bfloat16", (run / "config.yaml").read_text(encoding="utf-8"))
    if name != "frozen":  # a linear head is fitted faster on the CPU
        assert set(gpu.steps) == {GPU}
        assert set(map(str, gpu.dtypes)) == {"torch.float32", "torch.bfloat16"}


@pytest.mark.parametrize("model", ["resnext50", "xception"])
def test_the_large_classifiers_train(model, on_gpu, tmp_path):
    data = write_embryos(tmp_path / "data", 20, size=64)
    with on_gpu(GPU) as gpu:
        run = imaging.train(data, f"model={model}", *BRIEF, out=tmp_path / "run")
    assert gpu.steps[GPU]
    assert (run / "report.html").is_file()


@pytest.mark.parametrize("name", MODELS)
def test_an_ensemble_predicts_as_on_the_cpu_and_is_evaluated(name, trained, tables, on_gpu, rows, tmp_path):
    run, other = trained(name)[0], tables[name][1]
    joined = imaging.ensemble(run, out=tmp_path / "joined")
    with on_gpu(GPU) as gpu:
        command("predict", joined, other, "--out", tmp_path / "gpu")
        command("evaluate", run, other, "--out", tmp_path / "evaluated")
    assert set(map(str, gpu.dtypes)) == {"torch.float32"}
    imaging.predict(joined, other, out=tmp_path / "cpu", device="cpu")
    found, expected = (numbers(rows(tmp_path / side / "predictions.csv")) for side in ("gpu", "cpu"))
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["frozen", "fine-tuned", "gardner", "regression"])
def test_explain(name, trained, tables, on_gpu, tmp_path):
    run = trained(name)[0]
    with on_gpu(GPU):
        command("explain", run, tables[name][1], "--maps", 1, "--out", tmp_path)
    assert (tmp_path / "report.html").is_file()


def test_a_starter_is_trained_there_and_fine_tuned(tiny_starter, tables, on_gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("IMAGING_CACHE", "off")
    monkeypatch.setattr("imaging.inference.starters._unpacked", {})
    data, other = tables["segmenter"]
    with on_gpu(GPU) as gpu:
        command("predict", "starter:cumulus", other, "--out", tmp_path / "outlines")
    assert set(gpu.steps) == {GPU}
    words = ["init_from=starter:cumulus", *BRIEF, *tiny_starter, "trainer.min_batches=1", "augment.views=1"]
    with on_gpu(GPU) as gpu:
        imaging.train(data, *words, out=tmp_path / "run")
    assert set(gpu.steps) == {GPU}


def test_embed_gives_the_features_of_the_cpu(trained, tables, on_gpu, tmp_path):
    run, images = trained("frozen")[0], sorted(tables["frozen"][1].parent.glob("images/*"))[:3]
    with on_gpu(GPU):
        command("embed", *images, "--model", run, "--out", tmp_path / "gpu")
    imaging.embed(*images, model=run, out=tmp_path / "cpu", device="cpu")
    found, expected = (np.load(tmp_path / side / "embeddings.npy") for side in ("gpu", "cpu"))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_expansion(trained, tables, on_gpu, rows, tmp_path):
    run, images = trained("segmenter")[0], sorted(tables["segmenter"][1].parent.glob("images/*"))
    for time, image in zip(("before", "after"), images, strict=True):
        (tmp_path / time).mkdir()
        shutil.copy(image, tmp_path / time / "a.png")
    with on_gpu(GPU):
        command("expansion", run, tmp_path, "--out", tmp_path / "out")
    assert len(rows(tmp_path / "out/expansion.csv")) == 1


def test_a_sweep(tables, on_gpu, rows, tmp_path):
    words = [*BRIEF, *MODELS["fine-tuned"], "optim.lr=1e-3,1e-2"]
    with on_gpu(GPU):
        run = imaging.train(tables["fine-tuned"][0], *words, multirun=True, out=tmp_path)
    assert [row["status"] for row in rows(run / "trials.csv")] == ["done", "done"]


class Killed(BaseException):
    pass


def test_a_run_continues_from_a_checkpoint_and_from_a_finished_fold(tables, on_gpu, monkeypatch, tmp_path):
    words = [*BRIEF[:2], BRIEF[3], *MODELS["fine-tuned"], "trainer.epochs=2", "split.folds=2"]
    step, fit, fits, steps = Strategy.training_step, Trainer.fit, [], []

    def counted_fit(trainer, *arguments, **options):
        fits.append(trainer)
        return fit(trainer, *arguments, **options)

    def fatal_step(strategy, *arguments):
        steps.append((len(fits), fits[-1].current_epoch))
        if steps[-1] == (2, 1):
            raise Killed
        return step(strategy, *arguments)

    monkeypatch.setattr(Trainer, "fit", counted_fit)
    monkeypatch.setattr(Strategy, "training_step", fatal_step)
    with on_gpu(GPU):
        with pytest.raises(Killed):
            imaging.cv(tables["fine-tuned"][0], *words, out=tmp_path)
        imaging.cv(tables["fine-tuned"][0], *words, out=tmp_path)
    assert list(dict.fromkeys(steps)) == [(1, 0), (1, 1), (2, 0), (2, 1), (3, 1), (4, 0), (4, 1)]


def test_prediction_halves_its_batch_when_memory_runs_out(trained, tables, simulated):
    run, images = (
        trained("fine-tuned")[0],
        list(np.random.default_rng(0).integers(0, 255, (8, 64, 64), np.uint8)),
    )
    with simulated() as gpu:
        model = imaging.open_model(run, GPU)
        weights, expected = gpu.allocated, model.predict_images(images)
        gpu.memory = weights + (gpu.peak - weights) / 3
        found = model.predict_images(images)
        assert gpu.refusals
        gpu.memory = weights
        with pytest.raises(imaging.UserError, match="single image"):
            model.predict_images(images)
    for one, other in zip(found, expected, strict=True):
        assert one.probabilities == pytest.approx(other.probabilities, abs=1e-5)


def test_training_out_of_memory_advises_a_command_that_works_with_the_same_out(tables, simulated, tmp_path):
    data = tables["fine-tuned"][0]
    words = [*BRIEF[:1], *BRIEF[2:], *MODELS["fine-tuned"], "model.size=128", "trainer.precision=full"]
    with simulated() as gpu:
        imaging.train(data, *words, "trainer.batch_size=32", out=tmp_path / "roomy")
        room = 0.8 * gpu.peak
    with simulated() as gpu:
        gpu.memory = room
        with pytest.raises(imaging.UserError, match="memory") as caught:
            imaging.train(data, *words, "trainer.batch_size=32", out=tmp_path / "tight")
    advice = re.search(r"trainer\.batch_size=\d+", str(caught.value))[0]
    with simulated() as gpu:
        gpu.memory = room
        assert (imaging.train(data, *words, advice, out=tmp_path / "tight") / "model").is_dir()


def test_the_demo_trains_on_the_first_gpu_and_exports(any_gpu, monkeypatch, tmp_path):
    configure = compose.configure
    smaller = {
        "experiment=demo_blastocyst": [
            "model.backbone=test_resnet",
            "model.locate=false",
            "model.test_views=1",
        ],
        "experiment=demo_cumulus": ["model.decoder=[8]", "model.locate=false", "model.test_views=1"],
    }
    monkeypatch.setattr(
        compose, "configure", lambda word, **rest: configure(word, *BRIEF[:3], *smaller[word], **rest)
    )
    monkeypatch.setattr(demo, "write_embryos", lambda path, n, seed: write_embryos(path, n // 10, seed, 64))
    monkeypatch.setattr(demo, "write_complexes", lambda path, n, seed: write_complexes(path, n // 5, seed))
    with any_gpu() as gpu:
        imaging.demo(tmp_path)
    assert (set(gpu.steps), gpu.step_syncs) == ({"cuda:0"}, {})
    assert len(list(tmp_path.glob("*/model.onnx"))) == len(list(tmp_path.glob("*/predict/report.html"))) == 2
