"""The libraries of the `clinical` extra."""

import sys
from importlib import import_module

from imaging.errors import UserError


def require(library: str, purpose: str, alternative: str = "") -> None:
    """Raise a UserError with the remedy unless `library` loads. `alternative` is a sentence to add to it."""
    install = "pip install 'imaging[clinical]'"
    try:
        import_module(library)
    except ModuleNotFoundError:
        raise UserError(f"{purpose} needs {library}. Install it with: {install}{alternative}") from None
    except (ImportError, OSError, ValueError) as error:  # XGBoost's own error is a ValueError
        if sys.platform == "darwin" and "libomp" in str(error):
            problem = "the OpenMP runtime. Install it with: brew install libomp"
        else:
            cause = " ".join(str(error).split())[:200]
            problem = f"{library}, which does not load ({cause}). Uninstall it, then run: {install}"
        raise UserError(f"{purpose} needs {problem}{alternative}") from None
