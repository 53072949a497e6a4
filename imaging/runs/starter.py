"""Trains a starter model on drawings."""

import tempfile
from pathlib import Path

import numpy as np

from imaging.config.compose import configure
from imaging.data.dataset import read_dataset
from imaging.data.splits import Partition
from imaging.data.synthetic.dishes import write_dishes
from imaging.inference.starters import Starter
from imaging.inference.store import write_model
from imaging.memo import Memo
from imaging.networks.device import Device
from imaging.runs.check import check_for_training
from imaging.runs.records import describe_recipe, write_model_card

UNMEASURED = "It is unmeasured on your images. Score it against your own outlines with imaging evaluate."


def train_starter(starter: Starter, device: str) -> dict[str, bytes]:
    """Return the files of the trained model's folder, by name."""
    Device.choose(device)  # a wrong name is refused before anything is drawn
    settings, memo = configure(*starter.words, f"trainer.device={device}", f"note={starter.note}"), Memo()
    with tempfile.TemporaryDirectory() as scratch:
        table = write_dishes(Path(scratch, "drawings"), starter.images)
        checked = check_for_training(read_dataset(table, settings.data_options), settings, False, memo)
        learner = checked.targets.spec.parts.learner(checked.training_set(settings), memo)
        # A score on drawings would say nothing about real images, so none is held out.
        every = np.arange(starter.images)
        partition = Partition(starter.slug, every, [every[:0]], every[:0])
        result = learner.learn(partition, Path(scratch), lambda history: None)
        write_model(folder := Path(scratch, "model"), result.spec, result.network)
        facts = {
            "Starter": f"{starter.name}, version {starter.version}",
            "Trained on": f"{starter.images:,} drawn images",
            "Recipe": describe_recipe(settings),
        }
        write_model_card(folder, facts, [], [starter.note, UNMEASURED])
        return {path.name: path.read_bytes() for path in folder.iterdir()}
