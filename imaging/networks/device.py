"""Where networks run, at what precision, and what happens when memory runs out."""

import math
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import torch

from imaging.errors import UserError, is_out_of_memory
from imaging.networks import nvidia
from imaging.parallel import THREADS, thread_map

USE_CPU = "To run on the CPU, add trainer.device=cpu (training) or --device cpu (other commands)."
_GPU_LOCK = threading.RLock()  # one batch at a time in the GPU's memory


@dataclass(frozen=True)
class Device:
    """A device (`kind` is cpu, cuda or mps; `index` numbers a CUDA GPU) and the dtype to train in."""

    kind: str = "cpu"
    dtype: torch.dtype = torch.float32
    index: int | None = None

    @classmethod
    def choose(cls, name: str = "auto", precision: str = "full") -> Device:
        """Return the device named auto, cpu, cuda, cuda:N or mps, or raise a UserError if it cannot run.

        `auto` is the CUDA GPU if the machine has one, else the CPU. `precision` is full or mixed.
        """
        if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,2})?", name):
            raise UserError(f"Unknown device '{name}'. Use auto, cpu, cuda, cuda:N (such as cuda:1) or mps.")
        if name == "mps":
            if not torch.backends.mps.is_available():
                raise UserError(f"Cannot use mps: torch finds no Apple GPU. {USE_CPU}")
            return cls("mps")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns at length about what the checks report
            device = cls() if name == "cpu" else _choose_cuda(name)
        return device if precision == "full" else replace(device, dtype=device._mixed_dtype())

    def _mixed_dtype(self) -> torch.dtype:
        # Emulated bfloat16 is many times slower than float32.
        if self.kind == "cpu":
            return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
        with self._current():
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16

    def _current(self) -> AbstractContextManager:
        """Make this GPU the thread's current one, so that no memory is taken on another."""
        other = self.index is not None and self.index != torch.cuda.current_device()
        return torch.cuda.device(self.index) if other else nullcontext()

    @property
    def batch(self) -> int:
        """How many images to predict at once."""
        return 4 if self.kind == "cpu" else 16

    def place[Module: torch.nn.Module](self, module: Module) -> Module:
        """Move the module here, in the memory layout that is fastest, and return it."""
        layout = torch.contiguous_format if self.kind == "mps" else torch.channels_last
        return module.to(self.torch, memory_format=layout)  # type: ignore[call-overload]

    def autocast(self) -> torch.autocast:
        """Return a context that computes in `dtype`. In float32 it turns off the caller's autocast."""
        mixed = self.dtype != torch.float32
        return torch.autocast(self.kind, self.dtype if mixed else None, enabled=mixed)

    @contextmanager
    def training(self) -> Iterator[None]:
        """Let cuDNN choose its fastest kernels, then restore the settings that Lightning changes."""
        cudnn = torch.backends.cudnn
        deterministic = cudnn.deterministic or torch.are_deterministic_algorithms_enabled()
        with ExitStack() as stack, self._current():
            stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            for name in ("CUDA_DEVICE_ORDER", "CUBLAS_WORKSPACE_CONFIG"):
                if name in os.environ:
                    stack.callback(os.environ.update, {name: os.environ[name]})
                else:
                    stack.callback(os.environ.pop, name, None)
            _override(stack, cudnn, "benchmark", self.kind == "cuda" and not deterministic)
            yield

    def keeping_random_state(self) -> AbstractContextManager:
        """Return a context that restores the caller's generators: the CPU's and this device's."""
        if self.kind == "cpu" or (self.kind == "cuda" and not torch.cuda.is_initialized()):
            return torch.random.fork_rng(devices=[])
        return torch.random.fork_rng([self.index or 0], device_type=self.kind)

    def predicting[Item, Result](
        self, function: Callable[[Item], Result], exact: bool = True
    ) -> Callable[[Item], Result]:
        """Return `function` wrapped to run without gradients, on any thread.

        With `exact` it computes in IEEE float32, whatever the caller's autocast and TF32 settings, so that
        results depend on neither the machine nor the batch. Otherwise it computes in `dtype`.
        """
        device = replace(self, dtype=torch.float32) if exact else self
        lock = nullcontext() if self.kind == "cpu" else _GPU_LOCK

        def run(item: Item) -> Result:
            with lock, self._current(), _IEEE_FLOAT32, torch.no_grad():  # noqa: SIM117
                # Steps that stay on the CPU must not inherit the caller's autocast either.
                with Device().autocast(), device.autocast():
                    return function(item)

        return run

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield `function(item)` in order: an item for each core on the CPU, one by one on a GPU."""
        return parallel_map(function, items) if self.kind == "cpu" else map(function, items)

    def __str__(self) -> str:
        if self.kind == "cuda":
            name = torch.cuda.get_device_name(self.index)
        else:
            name = "Apple GPU" if self.kind == "mps" else f"{torch.get_num_threads()} threads"
        return f"{self.kind.upper()} ({name}), {str(self.dtype).removeprefix('torch.')}"

    @property
    def torch(self) -> torch.device:  # last, since it hides the module from later annotations
        """The device as torch names it."""
        return torch.device(self.kind) if self.index is None else torch.device(self.kind, self.index)


def _choose_cuda(name: str) -> Device:
    if not torch.cuda.is_available():
        if problem := _driver_problem():
            raise UserError(f"{problem}\n{USE_CPU}")
        if name == "auto":
            return Device()
        cause = "CUDA_VISIBLE_DEVICES hides every GPU" if nvidia.hidden() else "torch finds no CUDA GPU"
        raise UserError(f"Cannot use {name}: {cause}. Use auto or cpu.")
    index = int(name.removeprefix("cuda:")) if ":" in name else None
    if index and index >= (count := torch.cuda.device_count()):
        found = ", ".join(f"cuda:{number}" for number in range(max(count, 1)))
        raise UserError(f"Cannot use {name}: torch finds only {found}.")
    try:
        device = Device("cuda", index=torch.cuda.current_device() if index is None else index)
        if not (problem := _missing_kernels(device)):
            with device._current():  # `is_available` can be true where the first kernel fails
                ones = torch.ones(1, 1, 3, 3, device=device.torch)
                torch.conv2d(ones, ones)
            return device
    except RuntimeError as error:
        problem = f"The GPU cannot run torch {torch.__version__} ({str(error).splitlines()[0]}). "
        busy = is_out_of_memory(error) or "busy" in str(error)
        problem += "Close the programs that use it, or choose another." if busy else nvidia.install_advice()
    raise UserError(f"{problem}\n{USE_CPU}")


def _driver_problem() -> str:
    """Return why torch does not see a GPU that the driver has, or "" if there is none to see."""
    if nvidia.hidden():
        return ""
    if not (names := nvidia.query("name")):
        stale = nvidia.needs_restart()
        return "The NVIDIA driver was updated, and works again once the machine restarts." if stale else ""
    if torch.version.cuda is None:
        return (
            f"This machine has a GPU ({names[0]}), but torch {torch.__version__} is built for the CPU only "
            f"and cannot use it. {nvidia.install_advice()}"
        )
    return (
        f"This machine has a GPU ({names[0]}), but torch {torch.__version__} cannot use it with NVIDIA "
        f"driver {''.join(nvidia.query('driver_version')[:1])}. {nvidia.install_advice()}\n"
        "If that build is the one installed, the driver has failed: restart the machine."
    )


def _missing_kernels(device: Device) -> str:
    """Return a message if this build of torch has no kernels for the GPU, else ""."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    try:
        capability = torch.cuda.get_device_capability(device.index)
    except RuntimeError:
        return ""  # the first kernel will tell
    # Binary code serves its own major version. PTX (compute_) serves all later ones too.
    if not built or any(
        (int(major), int(minor)) <= capability and (form == "compute" or int(major) == capability[0])
        for form, major, minor in built
    ):
        return ""
    return (
        f"The GPU ({torch.cuda.get_device_name(device.index)}, compute capability {capability[0]}."
        f"{capability[1]}) cannot run torch {torch.__version__}. {nvidia.install_advice(capability)}"
    )


def _override(stack: ExitStack, owner: Any, name: str, value: Any) -> None:
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


class _IeeeFloat32:
    """Turns off TF32 and bfloat16 shortcuts, which are process-wide, while any thread is inside."""

    def __init__(self) -> None:
        self.lock, self.inside, self.restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        backends: Any = torch.backends
        cudnn, onednn = backends.cudnn, backends.mkldnn
        with self.lock:
            if not self.inside:
                # From general to specific, so that a setting that only inherits is left inheriting.
                for level in (backends, cudnn, cudnn.conv, backends.cuda.matmul, onednn.conv, onednn.matmul):
                    if level.fp32_precision != "ieee":
                        _override(self.restore, level, "fp32_precision", "ieee")
                _override(self.restore, cudnn, "benchmark", False)  # batch shapes vary
            self.inside += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.inside -= 1
            if not self.inside:
                self.restore.close()


_IEEE_FLOAT32 = _IeeeFloat32()


def seed_generators(seed: int, kind: str) -> None:
    """Seed the CPU and the current device of this kind. `torch.manual_seed` would seed every GPU."""
    torch.default_generator.manual_seed(seed)
    if kind == "cuda":
        torch.cuda.manual_seed(seed)
    elif kind == "mps":
        torch.mps.manual_seed(seed)


def halve_on_oom[Result](function: Callable[[Any], Iterable[Result]]) -> Callable[[Sequence], list[Result]]:
    """Return `function`, which gives a result for each item of a batch, wrapped to survive lack of memory.

    A batch that does not fit is halved, and later batches are cut to the size that did.
    """
    limit = math.inf

    def run(items: Sequence) -> list[Result]:
        nonlocal limit
        results: list[Result] = []
        done = 0
        while done < len(items):
            size = int(min(limit, len(items) - done))
            try:
                results += list(function(items[done : done + size]))
                done += size
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise UserError(
                        "Out of memory with a single image. Close other programs, or use a device with "
                        f"more memory. {USE_CPU}"
                    ) from None
                limit = min(limit, math.ceil(size / 2))
        return results

    return run


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` in order, with torch's CPU threads divided among several items at a time.

    That is faster than dividing each small layer among them.
    """
    cores, items = torch.get_num_threads(), iter(items)
    first = list(islice(items, cores // math.ceil(cores / THREADS)))
    if len(first) < 2:
        yield from map(function, chain(first, items))
        return
    try:
        share = partial(torch.set_num_threads, cores // len(first))
        yield from thread_map(function, chain(first, items), len(first), share)
    finally:
        torch.set_num_threads(cores)  # later threads would inherit the share
