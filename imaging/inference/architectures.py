"""The stored description of each kind of network. Each `build` returns it with `outputs` logits."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from imaging.config.instantiate import TARGET, instantiate
from imaging.config.schema import between, one_of
from imaging.errors import UserError

if TYPE_CHECKING:
    from torch import nn

    from imaging.networks.backbones import InitialWeights


@dataclass
class TimmClassifier:
    """A timm backbone with a head."""

    backbone: str
    pooling: str = one_of("native", "centre")
    stage: int = -1
    span: int = between(1, 1, 48)
    hidden: list[int] = field(default_factory=list)
    dropout: float = between(0.0, 0, 0.95)
    kind: str = "timm_classifier"

    def build(self, outputs: int, size: int, weights: InitialWeights) -> nn.Module:
        """Return a network that maps (batch, 3, size, size) normalised images to (batch, outputs) logits."""
        from imaging.networks.backbones import RANDOM, building
        from imaging.networks.classifier import Classifier, timm_backbone

        with building(self.backbone, RANDOM):
            stage = self.stage if self.pooling == "centre" else None
            backbone, stages = timm_backbone(self.backbone, size, stage, self.span, weights)
            return Classifier(backbone, size, outputs, self.hidden, self.dropout, stages)


@dataclass
class PlainClassifier:
    """A stack of convolutions with a head."""

    widths: list[int]
    kernels: list[int]
    depth: int = between(1, 1, 50)
    batch_norm: bool = True
    pooling: str = one_of("native", "flatten")
    hidden: list[int] = field(default_factory=list)
    dropout: float = between(0.0, 0, 0.95)
    kind: str = "plain_classifier"

    def build(self, outputs: int, size: int, weights: InitialWeights) -> nn.Module:
        """Return a network that maps (batch, 3, size, size) normalised images to (batch, outputs) logits."""
        from imaging.networks.backbones import building
        from imaging.networks.classifier import Classifier, plain_cnn

        with building("the plain network", weights):
            pool = self.pooling == "native"
            backbone = plain_cnn(self.widths, self.kernels, self.depth, self.batch_norm, pool)
            return Classifier(backbone, size, outputs, self.hidden, self.dropout)


@dataclass
class TimmUnet:
    """A U-Net on a timm encoder."""

    backbone: str
    decoder: list[int]
    centres: bool = False  # the last output is a map of the objects' centres, from a head of its own
    kind: str = "timm_unet"

    def build(self, outputs: int, size: int, weights: InitialWeights) -> nn.Module:
        """Return a network from (batch, 3, size, size) images to (batch, outputs, size, size) logits."""
        from imaging.networks.unet import Segmenter, SegmenterWithCentres, timm_unet

        if self.centres:
            unet = timm_unet(self.backbone, self.decoder, outputs - 1, weights)
            return SegmenterWithCentres(unet, self.decoder[-1])
        return Segmenter(timm_unet(self.backbone, self.decoder, outputs, weights))


@dataclass
class PlainUnet:
    """The U-Net of Raes et al. (2023)."""

    decoder: list[int]
    kind: str = "plain_unet"

    def build(self, outputs: int, size: int, weights: InitialWeights) -> nn.Module:
        """Return a network from (batch, 3, size, size) images to (batch, outputs, size, size) logits."""
        from imaging.networks import unet

        return unet.Segmenter(unet.PlainUnet(self.decoder[::-1], outputs))


@dataclass
class CustomNetwork:
    """A user's `nn.Module`. `config` has its `_target_` and arguments; `dense` says that it segments."""

    config: dict[str, Any]
    dense: bool
    kind: str = "custom"

    def __post_init__(self) -> None:
        if not isinstance(self.config[TARGET], str):
            raise ValueError(f"its {TARGET} is not a name")

    def build(self, outputs: int, size: int, weights: InitialWeights) -> nn.Module:
        """Return the user's network, as `wrap` does. This runs its code: check a stored one's trust first."""
        return self.wrap(instantiate(self.config, "network", num_classes=outputs), outputs, size)

    def wrap(self, network: Any, outputs: int, size: int) -> nn.Module:
        """Return the user's network, which is on the CPU, as a Classifier or Segmenter."""
        import torch

        from imaging.networks.classifier import Classifier
        from imaging.networks.unet import Segmenter

        expected = (2, outputs, size, size) if self.dense else (2, outputs)
        try:
            with torch.no_grad():
                found = (Segmenter(network) if self.dense else network).eval()(torch.zeros(2, 3, size, size))
            if found.shape != expected:
                raise ValueError(f"it gives {tuple(found.shape)}")
        except (RuntimeError, ValueError, TypeError, AttributeError, AssertionError) as error:
            raise UserError(
                f"network: {self.config[TARGET]} must be an nn.Module that maps images of shape "
                f"{(2, 3, size, size)} to logits of shape {expected}, but {error}. model.size sets the side."
            ) from error
        return Segmenter(network).train() if self.dense else Classifier(network, size)


Architecture = TimmClassifier | PlainClassifier | TimmUnet | PlainUnet | CustomNetwork
ARCHITECTURES = {each.kind: each for each in Architecture.__args__}


def backbone_name(architecture: Architecture) -> str | None:
    """Return the timm name of the backbone, or None if timm did not build it."""
    return getattr(architecture, "backbone", None)


def network_name(architecture: Architecture) -> str:
    """Return the name that reports give the network."""
    custom = isinstance(architecture, CustomNetwork) and architecture.config[TARGET]
    return custom or backbone_name(architecture) or "plain"
