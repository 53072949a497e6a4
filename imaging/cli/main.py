"""The `imaging` command. Each subcommand calls the public function of its name."""

import logging
import sys
from collections.abc import Sequence
from typing import Any

import imaging
from imaging.cli.arguments import parse
from imaging.errors import UserError, is_out_of_memory
from imaging.progress import log_level

READING_OPTIONS = ("images", "channel", "um_per_px")


def _call(name: str, options: dict[str, Any]) -> Any:
    rest = options.pop("rest", [])
    if name in ("check", "train", "cv"):  # these options are settings, so that config.yaml records them
        rest += [f"{key}={options.pop(key)}" for key in READING_OPTIONS if key in options]
    elif name in ("evaluate", "predict", "explain"):
        words = [word for word in rest if name == "evaluate" or word.startswith("columns.")]
        rest, options["columns"] = [word for word in rest if word not in words], dict(map(_column, words))
    if options.pop("cfg", None):
        return _print_settings(name, rest, options)
    positional = () if name in ("embed", "label") else ("model", "data")
    first = [options.pop(key) for key in positional if rest and key in options]
    return getattr(imaging, name.replace(" ", "_"))(*first, *rest, **options)


def _column(word: str) -> tuple[str, str | list[str]]:
    key, equals, value = word.partition("=")
    if not (equals and key.startswith("columns.")):
        raise UserError(f"'{word}' is not a setting of this command, which takes only columns.KEY=NAME.")
    listed = value.startswith("[") and value.endswith("]")
    return key.removeprefix("columns."), [
        name.strip() for name in value[1:-1].split(",")
    ] if listed else value


def _print_settings(name: str, words: list[str], options: dict[str, Any]) -> None:
    from imaging.clinical.graph.settings import GraphSettings
    from imaging.clinical.outcome.settings import OutcomeSettings
    from imaging.config.compose import compose_settings

    sources = {key: options[key] for key in ("config_dir", "config")}
    schema: Any = {"outcome fit": OutcomeSettings, "graph": GraphSettings}.get(name)
    settings = compose_settings(schema, words, **sources) if schema else imaging.configure(*words, **sources)
    print(settings.as_yaml(), end="")


def main(words: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    name, options = parse(sys.argv[1:] if words is None else words)
    logger, handler = logging.getLogger("imaging"), logging.StreamHandler(sys.stdout)
    logger.addHandler(handler)
    try:
        with log_level(logging.INFO, "imaging"), imaging.trust(*options.pop("trust", [])):
            result = _call(name, options)
    except (UserError, OSError) as error:
        print(f"imaging {name}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"imaging {name}: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        print(f"imaging {name}: out of memory. Close other programs, or use smaller input.", file=sys.stderr)
        return 2
    finally:
        logger.removeHandler(handler)
    return int(name == "doctor" and not result.ok)
