from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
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
    expected = LogisticRegression(C=1 / 12, tol=1e-8).fit(FEATURES[:60], LABELS[:60]).predict_proba(FEATURES)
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
