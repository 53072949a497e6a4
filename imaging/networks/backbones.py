"""Building timm networks from pretrained, local or random weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import constants as hub

from imaging.errors import UserError, some, suggestion

LONGEST_TIMEOUT = 10**6  # seconds. Some mirrors advise more, which overflows in the hub's HTTP client


@dataclass(frozen=True)
class InitialWeights:
    """Where a backbone's first weights come from. By default they are random."""

    pretrained: bool = False
    file: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        """Keyword arguments for `timm.create_model`."""
        return {"pretrained_cfg_overlay": {"file": self.file, "custom_load": False}} if self.file else {}

    @property
    def has_weights(self) -> bool:
        """Whether weights are loaded, from the hub or a file."""
        return self.pretrained or bool(self.file)


RANDOM = InitialWeights()


def weights_metadata(backbone: str | None) -> Any:
    """Return timm's record of a backbone (mean, std, licence), or ImageNet's defaults for None.

    Only registered names pass, never hub paths.
    """
    if backbone is None:
        return timm.models.PretrainedCfg()
    if not timm.is_model(backbone):
        names = timm.list_models() + timm.list_pretrained()
        raise UserError(f"model.backbone: timm has no model '{backbone}'.{suggestion(backbone, names)}")
    try:
        return timm.get_pretrained_cfg(backbone) or timm.models.PretrainedCfg()
    except RuntimeError:
        tags = timm.list_pretrained(backbone.partition(".")[0] + ".*")
        raise UserError(
            f"model.backbone: no weights are named '{backbone}'. There are: {', '.join(tags)}."
        ) from None


@contextmanager
def building(backbone: str, start: InitialWeights) -> Iterator[None]:
    """Turn a failure to get weights into a clear error, never into a random start."""
    if start.file and not Path(start.file).is_file():
        raise UserError(f"model.weights: {start.file} does not exist. Check the path.")
    timeout, hub.HF_HUB_ETAG_TIMEOUT = hub.HF_HUB_ETAG_TIMEOUT, min(hub.HF_HUB_ETAG_TIMEOUT, LONGEST_TIMEOUT)
    try:
        if start.file:
            _require_exact_fit(backbone, start)
        yield
    except UserError:
        raise
    except Exception as error:  # the hub client, urllib, safetensors and torch each have their own
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        if start.file:
            message = f"{start.file} does not hold weights for {backbone} ({cause}). Check model.backbone."
        elif start.pretrained:
            message = (
                f"Could not load {backbone} with pretrained weights ({cause}). "
                "Check the connection, give a local file with model.weights=FILE, "
                "or start from random weights with model.pretrained=false."
            )
        else:
            message = f"Could not build {backbone} with these settings ({cause})."
        raise UserError(message) from error
    finally:
        hub.HF_HUB_ETAG_TIMEOUT = timeout


def _require_exact_fit(backbone: str, start: InitialWeights) -> None:
    """timm loads leniently once the classifier is cut off: what a file lacks would stay random."""
    first, second = (
        timm.create_model(backbone, pretrained=True, num_classes=0, **start.options).state_dict()
        for _ in range(2)
    )
    if missing := [name for name in first if not torch.equal(first[name], second[name])]:
        raise ValueError(f"it lacks {some(missing, 2)}")
    parts = {name.partition(".")[0] for name in first} - {"head"}
    stored = timm.models.load_state_dict(str(start.file))
    if first.keys() <= stored.keys() and (
        extra := [name for name in stored if name not in first and name.partition(".")[0] in parts]
    ):
        raise ValueError(f"it also has {some(extra, 2)}")
