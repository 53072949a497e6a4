"""Where networks run, and at what precision they train."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import torch

from imaging.errors import UserError
from imaging.networks.kernels import quick_products
from imaging.parallel import THREADS, Item, Result, thread_map

_GPU_TURN = threading.RLock()


@contextmanager
def _on_gpu() -> Iterator[None]:
    """One thread at a time, since cuDNN's flags are the whole process's."""
    with _GPU_TURN, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """An ordered `map` that gives each core an item of its own. Layers are too small to share out well."""
    cores, items = torch.get_num_threads(), iter(items)
    first = list(islice(items, cores // math.ceil(cores / THREADS)))
    if len(first) < 2:
        yield from map(function, chain(first, items))
        return
    try:
        share = partial(torch.set_num_threads, cores // len(first))
        yield from thread_map(function, chain(first, items), len(first), share)
    finally:
        torch.set_num_threads(cores)  # or later threads would inherit the share


@dataclass(frozen=True)
class Device:
    kind: str = "cpu"
    dtype: torch.dtype = torch.float32

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "full") -> "Device":
        if device == "cuda" and not torch.cuda.is_available():
            raise UserError("The device is set to cuda, but torch finds no CUDA GPU. Use auto or cpu.")
        kind = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
        if precision == "full":
            return cls(kind)
        if kind == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls(kind, torch.bfloat16 if native else torch.float16)
        # Emulated bfloat16 is many times slower than float32.
        return cls(kind, torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32)

    @property
    def batch(self) -> int:
        """How many images to predict at once."""
        return 16 if self.kind == "cuda" else 4

    def autocast(self) -> torch.autocast:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.kind, self.dtype if mixed else None, enabled=mixed)

    def predicting(
        self, network: torch.nn.Module, function: Callable[[Item], Result], exactly: bool = True
    ) -> Callable[[Item], Result]:
        """A function that runs the network, without gradients and for any thread. The weights must stay.

        `exactly` is in float32, so that results depend on neither the machine nor the batch.
        """
        kernels = quick_products(network)

        def run(item: Item) -> Result:
            precision = Device(self.kind) if exactly else self
            with torch.no_grad(), precision.autocast(), kernels if self.kind == "cpu" else _on_gpu():
                return function(item)

        return run

    def place(self, network: torch.nn.Module) -> None:
        network.to(self.kind, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __str__(self) -> str:
        name = torch.cuda.get_device_name() if self.kind == "cuda" else f"{torch.get_num_threads()} threads"
        return f"{self.kind.upper()} ({name}), {str(self.dtype).removeprefix('torch.')}"
