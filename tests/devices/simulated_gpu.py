"""Two simulated CUDA GPUs, to find device mistakes on a machine without one.

Tensors stay on the CPU, and their storage carries the number of the GPU that they are "on". The simulation
enforces CUDA's rules against mixing devices, counts memory and host synchronisations, and follows autocast.
It sees every thread started while it is active. It runs no CUDA kernel, so it measures nothing.
"""

import sys
import threading
import warnings
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.overrides import TorchFunctionMode

COUNT = 2
# Each of these makes the host wait for the GPU.
SYNCHRONISING = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "__repr__"),
    *("__contains__", "nonzero", "argwhere", "masked_select", "unique", "bincount", "equal", "allclose"),
}
# These take tensors of different devices.
MIXING = {"__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "reshape_as", "backward"}
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
FROM_HOST = {"tensor", "as_tensor", "asarray", "new_tensor"}
# These would hand the device to C++, which knows that there is no GPU.
TOLD_THE_TRUTH = ("torch._tensor", "torch.autograd", "torch.serialization", "torch.storage", "torch._utils")


class Allocation:
    """A storage's place in a GPU's memory, which it gives up with the storage."""

    def __init__(self, gpu, index, size):
        self.gpu, self.index, self.size = gpu, index, size
        gpu.allocated += size

    def __del__(self):
        self.gpu.allocated -= self.size


def storage(tensor):
    with torch._C.DisableTorchFunction():
        plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        return tensor.untyped_storage() if plain else None


def place(tensor):
    """The number of the tensor's GPU, or None on the CPU."""
    allocation = getattr(storage(tensor), "allocation", None)
    return allocation and allocation.index


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    return [each for item in value for each in tensors_in(item)] if isinstance(value, list | tuple) else []


def frames():
    frame = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def in_training_step():
    """Lightning's `advance` covers fetching a batch, moving it, the step, its logging and callbacks."""
    return any(frame.f_code.co_qualname == "_TrainingEpochLoop.advance" for frame in frames())


def belongs_on_cpu():
    """Sizing a new network, and tracing the ONNX graph that is stored with it, need no GPU."""
    return any(frame.f_code.co_name in ("__init__", "weightless_graph") for frame in frames())


def our_line():
    ours = (frame for frame in frames() if frame.f_globals.get("__name__", "").startswith("imaging."))
    return next((f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" for frame in ours), "a library")


class Record:
    """What the GPUs have done."""

    def __init__(self):
        self.layers = Counter()  # convolutions with weights, by device; see `belongs_on_cpu`
        self.steps = Counter()  # backward passes in training steps, by device
        self.step_syncs = Counter()  # host synchronisations in training steps, by line
        self.dtypes = set()  # of those convolutions
        self.seeds = [0] * COUNT  # stands for the state of each GPU's generator

    def synchronise(self, *_):
        if in_training_step():
            self.step_syncs[our_line()] += 1


class SimulatedGpu(Record):
    """Set `memory` to a number of bytes to limit the GPUs."""

    def __init__(self):
        super().__init__()
        self.allocated = self.peak = self.refusals = 0
        self.memory = float("inf")
        self.thread = threading.local()

    @property
    def current(self):
        return getattr(self.thread, "current", 0)

    def index_of(self, device):
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if device.type != "cuda":
            return None
        if (device.index or 0) >= COUNT:
            raise RuntimeError("CUDA error: invalid device ordinal (simulated)")
        return self.current if device.index is None else device.index

    def set_current(self, device):
        self.thread.current = self.index_of(device)

    @contextmanager
    def using(self, device):
        before = self.current
        self.set_current(device)
        try:
            yield
        finally:
            self.set_current(before)

    def seed(self, seed, device="cuda"):
        self.seeds[self.index_of(device)] = seed

    def put(self, result, index):
        for tensor in tensors_in(result) if index is not None else ():
            held = storage(tensor)
            if held is not None and not hasattr(held, "allocation"):
                if self.allocated + held.nbytes() > self.memory:
                    self.refusals += 1
                    raise torch.OutOfMemoryError("CUDA out of memory (simulated).")
                held.allocation = Allocation(self, index, held.nbytes())
                self.peak = max(self.peak, self.allocated)
        return result


def name_of(index):
    return "cpu" if index is None else f"cuda:{index}"


class Rules(TorchFunctionMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name, gpu = dict(kwargs or {}), getattr(function, "__name__", ""), self.gpu
        if name == "__get__":
            return self.attribute(function, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self.move(name, *args, **kwargs)
        if name == "pin_memory":
            return args[0]
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        tensors = tensors_in((args, kwargs))
        places = [place(tensor) for tensor in tensors]
        index = next((each for each in places if each is not None), None)
        if name == "conv2d" and isinstance(args[1], torch.nn.Parameter):
            gpu.layers.update([] if index is None and belongs_on_cpu() else [name_of(index)])
        if name == "backward" and in_training_step():
            gpu.steps[name_of(index)] += 1
        if kwargs.get("device") is not None and name != "_parse_to":
            target = gpu.index_of(kwargs["device"])
            if name in ("as_tensor", "asarray") and isinstance(args[0], torch.Tensor):
                return self.move("to", args[0], kwargs["device"], dtype=kwargs.get("dtype"))
            if target is None:
                return function(*args, **kwargs)
            if name in FROM_HOST:
                gpu.synchronise()
            result = function(*args, **kwargs | {"device": "cpu"})
            return gpu.put(result.clone() if name in ("as_tensor", "asarray") else result, target)
        if name == "grad":  # autograd gives each input its gradient where that input is
            inputs = tensors_in(args[1])
            return tuple(map(gpu.put, function(*args, **kwargs), map(place, inputs), strict=True))
        if index is None or name in MIXING:
            return self.run(function, args, kwargs, places[0] if name.endswith("_as") else None)
        if name in ("numpy", "__array__"):
            if kwargs.get("force"):
                return self.move("cpu", args[0].detach()).numpy()
            raise TypeError(f"can't convert cuda:{index} device type tensor to numpy (simulated)")
        if name == "copy_":
            if None in places and not kwargs.get("non_blocking", any(args[2:])):
                gpu.synchronise()
            return function(*args, **kwargs)
        self.check(name, args, tensors, places, index)
        result = self.run(function, args, kwargs, index)
        if name == "conv2d":
            gpu.dtypes.add(result.dtype)
        return result

    def check(self, name, args, tensors, places, index):
        indices = tensors_in(args[1]) if name in INDEXING and places[0] is not None else []
        for tensor, where in zip(tensors, places, strict=True):
            is_index = any(tensor is each for each in indices)
            if where != index and (where is not None or (tensor.ndim and not is_index)):
                raise RuntimeError(
                    f"Expected all tensors to be on the same device, but {name} found cuda:{index} and "
                    f"{name_of(where)} (simulated)"
                )
        masked = any(each.dtype == torch.bool or (each.ndim and place(each) is None) for each in indices)
        if masked or name in SYNCHRONISING | FROM_HOST or (name == "where" and len(args) == 1):
            self.gpu.synchronise()

    def run(self, function, args, kwargs, index):
        mixed = index is not None and torch.is_autocast_enabled("cuda")
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=False) if mixed else nullcontext():
            return self.gpu.put(function(*args, **kwargs), index)

    def attribute(self, getter, tensor):
        key = getattr(getter.__self__, "__name__", "")
        if key in ("device", "is_cpu", "is_cuda", "grad") and (index := place(tensor)) is not None:
            if key == "grad":
                return self.gpu.put(getter(tensor), index)
            if not sys._getframe(2).f_globals.get("__name__", "").startswith(TOLD_THE_TRUTH):
                return {"device": torch.device("cuda", index), "is_cpu": False, "is_cuda": True}[key]
        return getter(tensor)

    def move(self, name, tensor, *args, **kwargs):
        args, source = list(args), place(tensor)
        device = kwargs.pop("device", None)
        if args and isinstance(args[0], str | int | torch.device | torch.Tensor | None):
            device = args.pop(0)
        if isinstance(device, torch.Tensor):
            device, args = name_of(place(device)), [device.dtype, *args]
        device = device if device is not None else {"cpu": "cpu", "cuda": "cuda"}.get(name, name_of(source))
        target = self.gpu.index_of(device)
        non_blocking = kwargs.get("non_blocking", any(args[1:2]))
        result = tensor.to("cpu" if target is not None else device, *args, **kwargs)
        if target != source:
            if None in (source, target) and not non_blocking:
                self.gpu.synchronise()
            result = result.clone() if result is tensor else result
        return self.gpu.put(result, target)


@contextmanager
def on_every_thread(mode):
    """Enters `mode()` on this thread, and on each that starts meanwhile."""
    start = threading.Thread.start

    def start_in_mode(thread):
        run = thread.run

        def run_in_mode():
            with mode():
                run()

        thread.run = run_in_mode
        start(thread)

    with pytest.MonkeyPatch.context() as patch, mode():
        patch.setattr(threading.Thread, "start", start_in_mode)
        yield


@contextmanager
def simulate():
    """Gives a `SimulatedGpu`, and undoes everything afterwards."""
    from lightning.pytorch.accelerators import CUDAAccelerator

    gpu = SimulatedGpu()

    def is_available():
        # Other callers would go on to the driver, for its random state or pinned memory.
        return (
            sys._getframe(1)
            .f_globals.get("__name__", "")
            .startswith(("imaging", "torch.amp", "torch.cuda.amp"))
        )

    answers = {
        "is_available": is_available,
        "is_initialized": is_available,
        "device_count": lambda: COUNT,
        "current_device": lambda: gpu.current,
        "set_device": gpu.set_current,
        "device": gpu.using,
        "synchronize": gpu.synchronise,
        "get_rng_state": lambda device="cuda": torch.tensor(gpu.seeds[gpu.index_of(device)]),
        "set_rng_state": lambda state, device="cuda": gpu.seed(int(state), device),
        "manual_seed": gpu.seed,
        "manual_seed_all": lambda seed: [gpu.seed(seed, index) for index in range(COUNT)],
        "is_bf16_supported": lambda *_, **__: True,
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90"],
        "get_device_capability": lambda *_: (8, 6),
        "get_device_name": lambda *_: "simulated",
        "get_device_properties": lambda *_: SimpleNamespace(total_memory=8 * 2**30, major=8, minor=6),
    }
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'pin_memory' argument")
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, answer)
        patch.setattr(CUDAAccelerator, "teardown", lambda _: None)
        with on_every_thread(lambda: Rules(gpu)):
            yield gpu
