"""The Lightning modules and the data module, in a stock Trainer."""

import numpy as np
import pytest
import torch
from lightning import Trainer
from safetensors.torch import load_file
from torch import nn
from torchmetrics.classification import MulticlassF1Score

import imaging
from imaging.data.synthetic import write_complexes, write_embryos

pytestmark = [
    pytest.mark.filterwarnings("ignore::lightning.pytorch.utilities.warnings.PossibleUserWarning"),
    pytest.mark.filterwarnings("ignore:.*LeafSpec"),
]
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}


@pytest.fixture(autouse=True)
def seeds_stay_here(monkeypatch):
    for name in "PL_GLOBAL_SEED", "PL_SEED_WORKERS":
        monkeypatch.setenv(name, "0")


@pytest.fixture(scope="module")
def data(embryos):
    return imaging.DataModule(embryos, imaging.configure("task=flat", "model.size=32", "model.test_views=1"))


def test_a_classifier_is_saved_at_its_best_epoch(example, embryos, data, tmp_path, rows):
    from imaging_example.components import SmallClassifier
    from imaging_example.own_trainer import train_classifier

    model = train_classifier(embryos, tmp_path, size=32, epochs=3)
    logged = rows(tmp_path / "logs/version_0/metrics.csv")[0]
    assert {f"{side}/{name}" for side in ("train", "val", "test") for name in ("loss", "accuracy")} <= set(
        logged
    )
    best = imaging.ClassificationModule.load_from_checkpoint(
        tmp_path / "checkpoints/best.ckpt", network=SmallClassifier(5, width=8), classes=data.classes
    )
    stored = load_file(model / "model/model.safetensors")
    assert all(
        torch.equal(stored[f"backbone.{key}"], value.cpu())
        for key, value in best.network.state_dict().items()
    )
    other = write_embryos(tmp_path / "other", 20, seed=1, size=64)
    assert len(rows(imaging.evaluate(model, other, out=tmp_path / "scores") / "predictions.csv")) == 20
    with pytest.raises(imaging.UserError, match="was trained on"):
        imaging.evaluate(model, embryos, out=tmp_path / "leak")


def test_a_segmenter_is_saved_as_a_model(example, complexes, tmp_path, rows):
    from imaging_example.own_trainer import train_segmenter

    model = train_segmenter(complexes, tmp_path, size=32, epochs=2)
    assert {"train/loss", "val/dice", "test/dice"} <= set(rows(tmp_path / "logs/version_0/metrics.csv")[0])
    other = write_complexes(tmp_path / "other", 2, seed=1)
    assert len(rows(imaging.predict(model, other, out=tmp_path / "found") / "predictions.csv")) == 2
    assert (imaging.evaluate(model, other, out=tmp_path / "scores") / "report.html").is_file()


def test_the_saved_model_predicts_as_the_module_does(data, embryos, tmp_path, rows):
    def network():
        return nn.Sequential(nn.AvgPool2d(8), nn.Flatten(), nn.Linear(48, 5))

    module = imaging.ClassificationModule(network(), list(data.classes), metrics={"f1": MulticlassF1Score(5)})
    trainer = Trainer(max_epochs=1, **QUIET)
    trainer.fit(module, data)
    (scores,) = trainer.test(module, data, verbose=False)
    logits = torch.cat(trainer.predict(module, data))
    table = [rows(embryos)[index] for index in data.indices["test"]]
    labels = torch.tensor([list(data.classes).index(row["label"]) for row in table])
    assert scores["test/loss"] == pytest.approx(float(nn.functional.cross_entropy(logits, labels)))
    assert scores["test/f1"] == pytest.approx(float(MulticlassF1Score(5)(logits, labels)))
    folder = imaging.save_model(module, data, tmp_path / "saved")
    with pytest.raises(imaging.UserError, match="pass an instance"):
        imaging.open_model(folder, network=nn.Sequential)
    model = imaging.open_model(folder, network=network())
    results = [model.predict(embryos.parent / row["image"]).probabilities for row in table]
    expected = (logits / model.spec.calibration["temperature"]).softmax(1)
    np.testing.assert_allclose(
        [[each[name] for name in data.classes] for each in results], expected, atol=2e-3
    )


def test_an_argument_that_changes_no_shape_is_not_lost(example, complexes, tmp_path):
    from imaging_example.components import SmallSegmenter

    data = imaging.DataModule(complexes, imaging.configure("task=cumulus", "model.size=32"), fold=None)
    module = imaging.SegmentationModule(SmallSegmenter(1, dilation=1))
    with pytest.raises(imaging.UserError, match="other logits"):
        imaging.save_model(module, data, tmp_path / "saved", network={"width": 16})
    with pytest.raises(imaging.UserError, match="pass an instance"):
        imaging.open_model(imaging.save_model(module, data, tmp_path / "saved"))


def test_the_data_module_keeps_groups_apart_and_augments_anew(data, embryos, rows):
    groups = np.array([row["group"] for row in rows(embryos)])
    sides = [set(groups[indices]) for indices in data.indices.values()]
    assert sum(map(len, sides)) == len(set(groups)) == len(set.union(*sides))
    loader = data.train_dataloader()
    first, second = (torch.cat([images for images, _ in loader]) for _ in range(2))
    assert first.shape == (len(data.indices["train"]), 3, 32, 32)
    assert not torch.allclose(first.amax((1, 2, 3)).sort()[0], second.amax((1, 2, 3)).sort()[0])
    with pytest.raises(imaging.UserError, match="folds 0 to 4"):
        imaging.DataModule(embryos, data.settings, fold=5)


def test_a_stock_loss_refuses_coarse_labels(example, embryos, edited):
    from imaging_example.components import SmallClassifier

    table = edited(embryos, lambda index, row: row | ({"label": "blastocyst"} if index % 15 == 4 else {}))
    data = imaging.DataModule(table, imaging.configure("model.size=32"))
    module = imaging.ClassificationModule(SmallClassifier(5), data.classes, nn.CrossEntropyLoss())
    with pytest.raises(imaging.UserError, match="only a coarse label"):
        Trainer(max_epochs=1, **QUIET).fit(module, data)
