"""Train and apply embryo classifiers and cumulus segmenters. Each command is a function of the same name.

`__init__.pyi` lists the public names. Each is imported on first use, so that nothing waits for torch.
"""

import os

import lazy_loader

# Disable update checks and telemetry.
os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", ORT_DISABLE_TELEMETRY="1")

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
