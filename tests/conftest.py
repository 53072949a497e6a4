import csv
import logging
import os
import socket
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import imaging
from imaging.cli.process import tune
from imaging.data.synthetic import write_complexes, write_embryos
from imaging.inference.spec import ModelSpec
from imaging.inference.starters import CUMULUS, STARTERS
from imaging.inference.store import as_model
from imaging.networks.device import Device
from imaging.tasks.segmentation.decode import Outline

SHARED = Path(__file__).parents[2] / "shared" / "data"
TINY = ["model.pretrained=false", "model.size=32", "trainer.epochs=2"]
RECIPES = {
    "head": [
        *TINY,
        "model.backbone=test_resnet",
        "model.stage=-1",
        "augment.views=3",
        "trainer.val_rounds=2",
    ],
    "finetune": [*TINY, "model=resnet18", "model.backbone=test_resnet", "model.dropout=0.2"],
    # A network that has hardly trained sees hundreds of objects, which is slow. The demo separates them.
    "cumulus": [*TINY, "task=cumulus", "task.separate=false", "model.decoder=[16,8]", "augment.views=1"],
}


def pytest_configure(config):
    tune()
    # Or pytest gives this logger a handler, and torch then logs every step of an export.
    logging.getLogger("torch.__trace").propagate = True
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    os.environ["IMAGING_CACHE"] = cache.name
    # A core for each worker and the commands that it starts.
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The demo is slow, so one worker builds it, and first."""
    items.sort(key=lambda item: "demo" not in item.fixturenames)
    for item in items:
        item.add_marker(pytest.mark.xdist_group("demo" if "demo" in item.fixturenames else item.path.name))


@pytest.fixture
def four_threads():
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--download", action="store_true", help="also run the tests that download weights")


@pytest.fixture(autouse=True)
def offline(request, monkeypatch):
    """Only marked tests may use the network."""
    if request.node.get_closest_marker("download"):
        if not request.config.getoption("--download"):
            pytest.skip("downloads weights; run with --download")
    else:
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a test used the network"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real data is not beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def recipes():
    return RECIPES


@pytest.fixture(scope="session")
def rows():
    def read(path):
        with Path(path).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture
def edited(tmp_path, rows):
    """Writes a copy of a table, with each row passed through a function."""

    def write(table, change, name="edited.csv"):
        changed = []
        for index, row in enumerate(rows(table)):
            paths = {
                key: os.path.relpath(table.parent / row[key], tmp_path)
                for key in {"image", "mask"} & set(row)
            }
            changed.append(change(index, row | paths))
        changed = [row for row in changed if row]
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, changed[0])
            writer.writeheader()
            writer.writerows(changed)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def embryos(tmp_path_factory):
    return write_embryos(tmp_path_factory.mktemp("embryos") / "Día 5 (1)", 60, size=64)


@pytest.fixture(scope="session")
def complexes(tmp_path_factory):
    return write_complexes(tmp_path_factory.mktemp("complexes"), 16)


@pytest.fixture(scope="session")
def classifier_run(embryos, tmp_path_factory):
    return imaging.cv(embryos, *RECIPES["head"], "split.folds=3", out=tmp_path_factory.mktemp("classifier"))


@pytest.fixture
def tiny_starter(monkeypatch):
    """Makes starter:cumulus quick to train, and returns the words of its network."""
    words = ("model.pretrained=false", "model.size=32", "model.backbone=test_resnet", "model.decoder=[8,8]")
    tiny = replace(CUMULUS, words=(*CUMULUS.words, *words, "trainer.epochs=1"), images=8)
    monkeypatch.setitem(STARTERS, CUMULUS.name, tiny)
    return words


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return imaging.demo(tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="session")
def dark_finder():
    """A perfect network, so that any error is the pipeline's."""

    class DarkFinder(torch.nn.Module):
        normalise = torch.nn.Identity()

        def forward(self, pixels):
            return (128 - pixels) / 10

    spec = ModelSpec.of(imaging.configure("task=cumulus", "model.test_views=1"), Outline())
    return as_model(spec, spec.parts.pipeline([(spec, DarkFinder())]), Device())
