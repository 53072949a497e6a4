"""Building timm networks, and feeding them 8-bit pixels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from imaging.config.settings import PLAIN
from imaging.errors import UserError, some, suggestion
from imaging.transforms.geometry import box_mean


@dataclass(frozen=True)
class Start:
    """Where a backbone's first weights come from. By default they are random."""

    pretrained: bool = False
    file: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        """For `timm.create_model`."""
        return {"pretrained_cfg_overlay": {"file": self.file, "custom_load": False}} if self.file else {}

    @property
    def has_weights(self) -> bool:
        return self.pretrained or bool(self.file)


RANDOM = Start()


def weights_metadata(backbone: str) -> Any:
    """timm's record of a backbone: mean, std, licence. Only registered names pass, never hub paths."""
    if backbone == PLAIN:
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
def building(backbone: str, start: Start) -> Iterator[None]:
    """Turns a failure to get weights into a clear error, never into a random start."""
    if start.file and not Path(start.file).is_file():
        raise UserError(f"model.weights: {start.file} does not exist. Check the path.")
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


def _require_exact_fit(backbone: str, start: Start) -> None:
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


class Normalise(nn.Module):
    """(batch, 1 or 3, height, width) from 0 to 255, to the three channels that a backbone expects."""

    mean: Tensor
    std: Tensor

    def __init__(self, method: str, backbone: str) -> None:
        super().__init__()
        self.method = method
        metadata = weights_metadata(backbone)
        self.register_buffer("mean", 255 * torch.tensor(metadata.mean).view(1, -1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(metadata.std).view(1, -1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = pixels.float()
        mean = pixels.mean((2, 3), keepdim=True)
        if self.method == "weights":
            scaled = (pixels - self.mean) / self.std
        elif self.method == "contrast":
            scaled = (pixels - mean) / (pixels.std((1, 2, 3), keepdim=True) + 1e-2)
        else:
            scaled = _with_detail(4 * (pixels - mean) / (mean + 4))
        return scaled.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)


def _with_detail(grey: Tensor) -> Tensor:
    """Brightness relative to the mean, between two channels that amplify faint texture.

    Outer cumulus cells differ from the medium by a few grey levels, the oocyte by a hundred. The gain
    is fixed, not set by the image's contrast, so that an empty frame stays flat.
    """
    fine, coarse = (
        torch.asinh(gain * (grey - box_mean(grey, width))) / 2 for width, gain in ((3, 30), (9, 15))
    )
    return torch.cat([fine, grey, coarse], 1)
