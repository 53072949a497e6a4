"""Records on a real CUDA GPU what the simulated one records, so that the same tests run on both."""

import warnings
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode

from .simulated_gpu import Record, belongs_on_cpu, in_training_step, on_every_thread


class Recorder(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result, name = function(*args, **kwargs or {}), getattr(function, "__name__", "")
        if name == "conv2d" and result.is_cuda:
            self.gpu.dtypes.add(result.dtype)
        if name == "conv2d" and isinstance(args[1], torch.nn.Parameter):
            self.gpu.layers.update([str(result.device)] if result.is_cuda or not belongs_on_cpu() else [])
        if name == "backward" and in_training_step():
            self.gpu.steps[str(args[0].device)] += 1
        return result


@contextmanager
def watch():
    """Gives a `Record`. Synchronisations are those that torch itself warns of."""
    gpu, state = Record(), torch.cuda.get_rng_state()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        warnings.filterwarnings("always", "called a synchronizing")
        warnings.showwarning = gpu.synchronise
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with on_every_thread(lambda: Recorder(gpu)):
                yield gpu
        finally:
            torch.cuda.set_sync_debug_mode("default")
    gpu.seeds[0] = not torch.equal(state, torch.cuda.get_rng_state())
