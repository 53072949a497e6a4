import os
from contextlib import contextmanager

import pytest
import torch

from .real_gpu import watch
from .simulated_gpu import simulate


@pytest.fixture(scope="session")
def simulated():
    """`with simulated() as gpu:` runs its block with two simulated GPUs."""
    import segmentation_models_pytorch  # noqa: F401
    import torch._dynamo  # these two look at torch.cuda as they load

    if torch.cuda.is_available():
        pytest.skip("the simulation would clash with the real GPU")
    return simulate


@pytest.fixture
def gpu(simulated):
    with simulated() as gpu:
        yield gpu


@pytest.fixture(scope="session")
def any_gpu(request):
    """`with any_gpu() as gpu:` uses the machine's GPU, or else the simulated ones."""
    return watch if torch.cuda.is_available() else request.getfixturevalue("simulated")


@pytest.fixture(scope="session")
def on_gpu(any_gpu):
    """`with on_gpu("cuda:1"):` also checks that every layer ran there, and that no training step waited."""

    @contextmanager
    def checked(device):
        order = os.environ.get("CUDA_DEVICE_ORDER")  # Lightning sets it
        with any_gpu() as gpu:
            yield gpu
        assert set(gpu.layers) == {device}
        assert not gpu.step_syncs
        assert os.environ.get("CUDA_DEVICE_ORDER") == order
        assert not any(gpu.seeds), "the caller's random numbers on a GPU were changed"

    return checked
