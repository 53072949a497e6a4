"""Quicker layers on AMD processors, where torch's default matrix library uses half of the vector width."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from timm.layers import Mlp
from timm.layers.activations import GELU
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

onednn = torch.ops.mkldnn
USUAL_ROWS = 2048  # a layout must not depend on which batch comes first, or last digits would vary


def quick_products(network: nn.Module) -> AbstractContextManager:
    """For blocks that need no gradients. Results differ only by rounding.

    It remembers the weights that it meets, so it must not be used again once they change.
    """
    amd = "AMD" in str(torch.cpu.get_capabilities().get("cpu_name"))
    return ThroughOneDnn(network) if amd and torch.backends.mkldnn.is_available() else nullcontext()


class ThroughOneDnn(TorchFunctionMode):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.before_gelu = {
            part.fc1.weight for part in network.modules() if type(part) is Mlp and _is_exact_gelu(part.act)
        }
        self.packed: dict[Tensor, Tensor] = {}  # in oneDNN's layout, which it would make anew at each call

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is functional.linear and _is_layer(args) and args[1].ndim == 2:
            return self._linear(*args, **kwargs)
        if function is functional.gelu and args and hasattr(args[0], "after_gelu"):
            return args[0].detach()  # without the mark
        # As nn.Conv2d calls it, with padding in pixels.
        if function is functional.conv2d and _is_layer(args) and len(args) == 7 and args[0].ndim == 4:
            if all(isinstance(pair, tuple) for pair in args[3:6]):
                return self._convolution(*args)
        elif (
            function is functional.scaled_dot_product_attention
            and len(args) == 3
            and args[0].is_cpu
            and args[0].ndim == 4
            and args[0].shape[-2] >= 128  # or the loop costs more than it saves
            and args[0].shape[:-2] == args[1].shape[:-2]
            and all(
                value is None or (isinstance(value, int | float) and not value) for value in kwargs.values()
            )
        ):
            return _attention(*args)
        return function(*args, **kwargs)

    def _linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if weight not in self.packed:
            self.packed[weight] = onednn._reorder_linear_weight(weight, USUAL_ROWS)
        if weight not in self.before_gelu:
            return _product(inputs, self.packed[weight], bias)
        outputs = _product(inputs, self.packed[weight], bias, "gelu")
        outputs.after_gelu = True  # type: ignore[attr-defined]
        return outputs

    def _convolution(
        self, inputs: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, *rest: Any
    ) -> Tensor:
        geometry = padding, stride, *rest
        if weight not in self.packed:
            self.packed[weight] = onednn._reorder_convolution_weight(
                weight, *geometry, [1, *inputs.shape[1:]]
            )
        return onednn._convolution_pointwise.default(
            inputs, self.packed[weight], bias, *geometry, "none", [], ""
        )


def _is_exact_gelu(layer: nn.Module) -> bool:
    return type(layer) is GELU or (type(layer) is nn.GELU and layer.approximate == "none")


def _is_layer(args: Any) -> bool:
    return (
        len(args) > 1
        and isinstance(args[1], nn.Parameter)
        and args[0].is_cpu
        and not torch.is_autocast_enabled("cpu")
    )


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none") -> Tensor:
    return onednn._linear_pointwise.default(inputs, weight, bias, activation, [], "none")  # not approximated


def _attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """One head at a time, which stays in the processor's cache."""
    scale, dtype = query.shape[-1] ** -0.5, query.dtype
    mixed = [
        _product(
            _product(queries * scale, keys.to(dtype).contiguous()).softmax(-1),
            values.to(dtype).contiguous().T,
        )
        for image in zip(query, key, value, strict=True)
        for queries, keys, values in zip(*image, strict=True)
    ]
    return torch.stack(mixed).unflatten(0, query.shape[:2])
