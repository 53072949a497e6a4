"""A user's script, without a `__main__` guard. Prints, as JSON, what each call changed in the process."""

import gc
import json
import logging
import os
import random
import signal
import sys
from pathlib import Path

import cv2
import lightning  # noqa: F401 - it and the next two set variables of their own, or draw a number, as they load
import numpy as np
import rich.style  # noqa: F401
import sklearn  # noqa: F401
import torch

import imaging


def state():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    found = {
        "threads": (torch.get_num_threads(), cv2.getNumThreads()),
        "cuDNN": (cudnn.benchmark, cudnn.deterministic, cudnn.conv.fp32_precision),
        "TF32": (matmul.fp32_precision, torch.backends.fp32_precision),
        "modes": (torch.get_deterministic_debug_mode(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "Python's generator": hash(random.getstate()),
        "NumPy's generator": hash((np.random.get_state()[1].tobytes(), np.random.get_state()[2])),
        "torch's generator": hash(torch.get_rng_state().numpy().tobytes()),
        "root handlers": logging.root.handlers,
        "garbage collection": (gc.isenabled(), gc.get_threshold()),
        "folder": Path.cwd(),
    }
    found |= {f"${name}": value for name, value in os.environ.items()}
    found |= {f"signal {number}": signal.getsignal(number) for number in signal.valid_signals()}
    found |= {f"log {name}": logging.getLogger(name).level for name in LOGGERS}
    if sys.platform != "win32":
        import resource

        limits = [name for name in dir(resource) if name.startswith("RLIMIT_")]
        found |= {name: resource.getrlimit(getattr(resource, name)) for name in limits}
    return {key: repr(value) for key, value in found.items()}


LOGGERS = ["", "imaging", "torch.onnx", "onnxscript", "onnx_ir", "lightning.pytorch"]
for name in LOGGERS[1:-1]:
    logging.getLogger(name).setLevel(logging.WARNING + 1)
torch.set_num_threads(2)
cv2.setNumThreads(3)
torch.backends.cudnn.benchmark = True
torch.backends.cuda.matmul.fp32_precision = "tf32"
torch.use_deterministic_algorithms(True, warn_only=True)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

changes = {}
for command, arguments, options in json.loads(sys.argv[1]):
    before = state()
    getattr(imaging, command)(*arguments, **options)
    after = state()
    changes |= {
        f"{command}: {key}": [before.get(key), after.get(key)]
        for key in before | after
        if before.get(key) != after.get(key)
    }
print(json.dumps(changes))
