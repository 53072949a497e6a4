"""Trains and applies a network with random weights on a device, and compares it with the CPU."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from imaging.config.settings import Settings
from imaging.inference.spec import ModelSpec
from imaging.networks.backbones import RANDOM
from imaging.networks.device import Device

SECONDS = 1.0  # for each timing
TOLERANCE = 1e-3  # of the largest logit
OUTPUTS = 2


@dataclass
class DeviceCheck:
    """Images a second, and the largest difference from the CPU's logits as a share of the largest logit."""

    training: float
    prediction: float
    difference: float

    @property
    def ok(self) -> bool:
        """Whether the device agrees with the CPU."""
        return self.difference <= TOLERANCE

    def __str__(self) -> str:
        finite = math.isfinite(self.difference)
        agreement = f"differ from the CPU's by {self.difference:.4%}" if finite else "are not numbers"
        return (
            f"{'ok' if self.ok else 'FAILED'}. Trains {self.training:,.1f} and predicts "
            f"{self.prediction:,.1f} images a second. Logits {agreement}."
        )


@torch.random.fork_rng(devices=[])
def check_network(settings: Settings, device: Device) -> DeviceCheck:
    """Return how fast the network of these settings runs on the device, and how well it agrees."""
    torch.default_generator.manual_seed(0)
    size, count = settings.model.size, 2 if device.kind == "cpu" else 8
    network = ModelSpec.of(settings, None).architecture.build(OUTPUTS, size, RANDOM)
    for parameter in network.parameters():
        if parameter.abs().max() < 1e-3:  # a scale that starts near zero would hide its whole block
            torch.nn.init.uniform_(parameter, 0.05, 0.1)
    if settings.model.frozen:
        network.get_submodule("backbone").requires_grad_(False)
    images = torch.randn(count, 3, size, size)
    optimizer = torch.optim.AdamW(device.place(network).parameters(), 1e-4, fused=True)

    def step() -> Tensor:
        with device.autocast():
            loss = (network(images.to(device.torch)).float() - 1).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach().cpu()

    def predict(on: Device) -> Tensor:
        return on.predicting(network)(images.to(on.torch)).cpu()

    with device.training(), torch.enable_grad():
        training = count / _seconds(step)
    network.eval()
    prediction, found = count / _seconds(lambda: predict(device)), predict(device)
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    expected = predict(Device())
    return DeviceCheck(training, prediction, float((found - expected).abs().max() / expected.abs().max()))


def _seconds(work: Callable[[], Tensor]) -> float:
    """Return the mean time of a call. Its result is on the CPU, so the device has finished."""
    work()  # the first call chooses kernels
    started, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - started < SECONDS:
        work()
        calls += 1
    return (time.perf_counter() - started) / calls
