"""Building objects from `_target_` configs, and the rule for when a stored model may name one."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from functools import partial
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from imaging.errors import UserError

TARGET = "_target_"
INSTANCE_ONLY = "_instance_only_"  # marks a stored network that its class and arguments do not rebuild
NETWORK_ENTRY_POINTS = "imaging.networks"
_TRUSTED: ContextVar[tuple[Any, ...]] = ContextVar("trusted", default=())


def instantiate(config: Any, key: str, *args: Any, **kwargs: Any) -> Any:
    """Return the object that a Hydra-style `config` describes, or raise a UserError that names its `key`.

    `args` and `kwargs` are added to its arguments. Unlike Hydra's own function, this resolves no `${…}`,
    so a stored model cannot read the environment through it.
    """
    if isinstance(config, list):
        return [instantiate(item, key) for item in config]
    if not isinstance(config, dict):
        return config
    options = {name: instantiate(value, key) for name, value in config.items()}
    if (target := options.pop(TARGET, None)) is None:
        return options
    given = next((each for each in _TRUSTED.get() if _given_as(each, target)), None)
    if hasattr(given, "state_dict") and not isinstance(given, type):
        return deepcopy(given)
    if options.pop(INSTANCE_ONLY, False):
        raise UserError(
            f"{key}: the model does not say how to build its {target}. In Python, pass an instance to "
            "imaging.open_model or imaging.trust. Or save it again, with its arguments in `network`."
        )
    try:
        make = given or resolve_name(target)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(
            f"{key}.{TARGET}: '{target}' cannot be imported ({error}). "
            "Check the name, and install its package or add its folder to PYTHONPATH."
        ) from error
    options.pop("_convert_", None)  # the values are plain already
    deferred = options.pop("_partial_", False) and not args and not kwargs
    build = partial(make, *args, *options.pop("_args_", []), **options | kwargs)
    try:
        return build if deferred else build()
    except (TypeError, ValueError) as error:
        raise UserError(f"{key}: {target} cannot be built with these arguments ({error}).") from error


def target_names(config: Any) -> Iterator[str]:
    """Yield every `_target_` in a config, at any depth."""
    if isinstance(config, dict) and TARGET in config:
        yield config[TARGET]
    for item in config.values() if isinstance(config, dict) else config if isinstance(config, list) else []:
        yield from target_names(item)


def qualified_name(network: Any) -> str:
    """Return the `_target_` of a class or function, or of an instance's class."""
    named = network if hasattr(network, "__qualname__") else type(network)
    return f"{named.__module__}.{named.__qualname__}"


def _given_as(network: Any, target: str) -> bool:
    """Return whether the caller's class, function or instance is what `target` names. Imports nothing."""
    if not callable(network):
        return False
    module, _, name = str(target).replace(":", ".").rpartition(".")
    exported = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return qualified_name(network) == target or exported is network or exported is type(network)


@contextmanager
def trust(*networks: Any) -> Iterator[None]:
    """Let stored models, and the `config` of an earlier run, run this code inside a `with` block.

    Args:
        networks: Each is a `_target_` name, a class, or an `nn.Module` to copy and load the weights into.
    """
    token = _TRUSTED.set((*_TRUSTED.get(), *networks))
    try:
        yield
    finally:
        _TRUSTED.reset(token)


def require_trusted(config: dict[str, Any], source: object) -> None:
    """Raise a UserError unless all code that a stored `config` names is an entry point or is trusted."""
    names = {f"{point.module}.{point.attr}" for point in entry_points(group=NETWORK_ENTRY_POINTS)}
    names |= {each.replace(":", ".") for each in _TRUSTED.get() if isinstance(each, str)}
    if untrusted := [
        target
        for target in dict.fromkeys(map(str, target_names(config)))
        if target.replace(":", ".") not in names
        and not any(_given_as(each, target) for each in _TRUSTED.get())
    ]:
        options = " ".join(f"--trust {shlex.quote(target)}" for target in untrusted)
        raise UserError(
            f"{source} names code that opening it would run. If you trust that code, add {options}, "
            "or in Python use `with imaging.trust(...)`."
        )
