"""Stores a module that was trained in a user's own Trainer as a MODEL."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from imaging.config.instantiate import INSTANCE_ONLY, TARGET, qualified_name, trust
from imaging.errors import UserError
from imaging.files import PathLike, atomically, plain
from imaging.inference.architectures import CustomNetwork
from imaging.inference.spec import ModelSpec
from imaging.inference.store import build_network, build_normalise, write_model
from imaging.memo import Memo
from imaging.runs.datamodule import DataModule
from imaging.runs.outputs import choose_output, claim_output
from imaging.runs.records import write_model_card
from imaging.training.module import BaseModule

UNMEASURED = "This model is unmeasured. Score it on other images with imaging evaluate."


def save_model(
    module: BaseModule, data: DataModule, out: PathLike, network: dict[str, Any] | None = None
) -> Path:
    """Calibrate the module's network on the validation images, and return a folder that is a MODEL.

    Args:
        module: Its present weights are saved. It is left as it is.
        data: What it was trained on.
        out: A new or empty folder.
        network: How to build the network again: its arguments besides `num_classes`, and a `_target_` unless
            that is its class. Without it, a network that its class's defaults do not rebuild opens only if
            an instance is passed to `imaging.trust` or `imaging.open_model`.
    """
    folder, spec = choose_output(out, "model"), data.checked.targets.spec
    config = {TARGET: qualified_name(module.network)} | plain(network or {})
    architecture = CustomNetwork(config, dense=spec.parts.model_kind == "segmentation")
    trained: Any = architecture.wrap(
        deepcopy(module.network).cpu().float(), spec.parts.pipeline.logits(spec), spec.preprocessing.size
    )
    trained.normalise = build_normalise(spec)  # as in training, whatever the network
    if problem := _rebuild_problem(
        replace(spec, architecture=architecture), trained, type(module.network), data
    ):
        if network is not None:
            raise UserError(f"`network` does not build the module's network again. {problem}")
        architecture = replace(architecture, config=config | {INSTANCE_ONLY: True})
    settings = replace(data.settings, model=replace(data.settings.model, frozen=False))
    learner = spec.parts.learner(data.checked.training_set(settings), Memo())
    spec = learner.finish(trained.eval(), data.indices["train"], [(trained, data.indices["val"])])
    spec = data.checked.mark_seen(replace(spec, architecture=architecture), data.partition.train)
    with claim_output(folder), atomically(folder / "model") as scratch:
        write_model(scratch, spec, trained)
        facts = {
            "Trained on": data.checked.describe(data.partition.train),
            "Recipe": "A Trainer of the user's own",
        }
        write_model_card(scratch, facts, [], [UNMEASURED, *data.checked.notes()])
    return folder


def _rebuild_problem(spec: ModelSpec, trained: Any, kind: type, data: DataModule) -> str | None:
    """Return why the stored description would not give this network, if it would not.

    Logits are compared, since an argument such as a dilation changes them but no weight's shape.
    """
    images = data.examples.dataset(data.indices["train"], augmented=False)[0][0][None]
    try:
        with trust(kind), torch.random.fork_rng(devices=[]):
            rebuilt = build_network(spec)
        rebuilt.load_state_dict(trained.state_dict())
    except UserError as error:
        return str(error)
    except RuntimeError:
        return "The weights do not fit it."
    with torch.no_grad():
        same = torch.allclose(rebuilt.eval()(images), trained.eval()(images), rtol=1e-4, atol=1e-5)
    return None if same else "With the same weights, it gives other logits."
