from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from sklearn.linear_model import LogisticRegression

import imaging
from imaging.networks.classifier import Head
from imaging.networks.device import Device
from imaging.training.data import BatchDataset, EvenBatchSampler, ThreadedLoader
from imaging.training.fit import Fit
from imaging.training.optimizers import configure_optimizers, l2_penalty

RNG = np.random.default_rng(0)
LABELS = RNG.integers(3, size=90)
FEATURES = (RNG.normal(size=(90, 40)) + np.eye(40)[LABELS]).astype(np.float32)


@pytest.fixture
def fitted(tmp_path):
    return lambda *overrides: fit_head(imaging.configure(*overrides), tmp_path)


def fit_head(settings, folder):
    torch.manual_seed(0)
    module = imaging.ClassificationModule(
        Head(40, 3), "abc", optimizer=partial(configure_optimizers, settings)
    )
    module.penalty = partial(l2_penalty, module, settings.loss.l2 / 60)
    size = 60 if settings.full_batch else settings.trainer.batch_size
    loaders = (
        ThreadedLoader(
            BatchDataset(keys, lambda _, at: (torch.tensor(FEATURES[at]), torch.tensor(LABELS[at]))),
            EvenBatchSampler(len(keys), size, seed=0),
        )
        for keys in np.split(np.arange(90), [60])
    )
    fit = Fit(module, *loaders, Device(), settings)
    history, kept = fit.run(settings.trainer.epochs, folder, "head", lambda history: None)
    return SimpleNamespace(network=module.network, history=history, kept_epoch=kept)


def test_the_default_head_is_scikit_learns_logistic_regression(fitted):
    expected = LogisticRegression(alpha=12, tol=1e-8).fit(FEATURES[:60], LABELS[:60]).predict_proba(FEATURES)
    found = fitted("loss.l2=12").network(torch.from_numpy(FEATURES)).softmax(1).detach()
    assert np.allclose(found, expected, atol=2e-3)


def test_the_epoch_with_the_lowest_validation_loss_is_kept(fitted):
    trained = fitted("optim=adam", "optim.lr=0.03", "loss.l2=0", "trainer=finetune", "trainer.patience=3")
    losses = [row["val_loss"] for row in trained.history]
    assert trained.kept_epoch == np.argmin(losses) + 1 == len(losses) - 3
    logits = trained.network(torch.from_numpy(FEATURES[60:])).detach()
    assert torch.nn.functional.cross_entropy(logits, torch.from_numpy(LABELS[60:])) == pytest.approx(
        min(losses)
    )


def test_divergence_stops_the_run(fitted):
    with pytest.raises(imaging.UserError, match=r"diverged.*optim\.lr"):
        fitted("optim=sgd", "optim.lr=1e9")


@pytest.mark.parametrize(("count", "size"), [(17, 16), (3, 2), (33, 8), (2, 64)])
def test_batches_cover_every_image_once_and_none_is_alone(count, size):
    batches = list(EvenBatchSampler(count, size, seed=0))
    assert sorted(np.concatenate(batches)) == list(range(count))
    assert min(map(len, batches)) > 1


def test_the_trainer_and_the_direct_fit_take_the_same_steps(tmp_path):
    direct, trained = (
        fit_head(imaging.configure(*words), tmp_path / str(len(words)))
        for words in ([], ["+lightning.inference_mode=true"])
    )
    assert all(
        map(
            partial(torch.allclose, atol=2e-3),
            direct.network.parameters(),
            trained.network.parameters(),
            strict=True,
        )
    )
    for column in "val_loss", "val_score":
        assert [row[column] for row in direct.history] == pytest.approx(
            [row[column] for row in trained.history], abs=2e-3
        )


def test_fitting_the_head_first_moves_only_the_last_layers_and_no_statistics(embryos, tmp_path):
    start = timm.create_model("test_resnet", num_classes=0).state_dict()
    save_file(start, tmp_path / "start.safetensors")
    words = "model=resnext50 model.backbone=test_resnet model.size=64 model.train_last=2 trainer.epochs=1"
    run = imaging.train(
        embryos, *words.split(), f"model.weights={tmp_path / 'start.safetensors'}", out=tmp_path / "run"
    )
    stored = load_file(run / "model/model.safetensors")
    kept = [name for name in start if f"backbone.{name}" in stored]
    moved = [name for name in kept if not torch.equal(start[name], stored[f"backbone.{name}"])]
    assert moved and all(name.startswith("layer3") and "running" not in name for name in moved)
    assert stored["head.mean"].any()


def test_fitting_the_head_first_allows_a_users_loss_on_graders_shares(embryos, edited, tmp_path):
    def graded(index, row):
        return {"image": row["image"], "label_ann": row["label"], "label_ben": row["label"]}

    words = (
        "model.backbone=test_resnet model.size=32 trainer.epochs=1 trainer.refit=false model.pretrained=false"
    )
    words += " model=resnext50 trainer=transfer +loss_fn._target_=torch.nn.CrossEntropyLoss"
    run = imaging.train(edited(embryos, graded), *words.split(), out=tmp_path / "run")
    assert load_file(run / "model/model.safetensors")["head.mean"].any()


def test_a_random_backbone_trains_all_its_layers():
    settings = imaging.configure("model=xception", "model.pretrained=false")
    assert not (settings.trainer.head_first or settings.model.train_last)
    assert imaging.configure("model=xception").trainer.head_first


def test_augmenting_a_frozen_backbone_adds_views_to_augment():
    assert imaging.configure().features_only
    assert not imaging.configure("augment.gamma=0.1").features_only
