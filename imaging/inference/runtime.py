"""Runs an exported model with ONNX Runtime, without torch."""

import hashlib
import math
import os
from pathlib import Path

import numpy as np
import onnxruntime

from imaging.data.images import to_rgb
from imaging.errors import UserError, is_out_of_memory
from imaging.inference.model import Model, stackable
from imaging.inference.spec import ModelSpec
from imaging.parallel import thread_map, usable_cores
from imaging.tasks.protocols import Outputs

SPEC_KEY = "imaging"
INPUT = "images"
RUNTIME = "CPU (ONNX Runtime)"
# The file's last entry of metadata is a hash of all the bytes before the hash itself.
HASH_KEY, HASH_LENGTH = "sha256", 64


def content_hash(content: bytes) -> bytes:
    """Return the hash that must end an export's bytes."""
    return hashlib.sha256(memoryview(content)[:-HASH_LENGTH]).hexdigest().encode()


def open_session(
    content: bytes, weights: dict[str, np.ndarray] | None = None
) -> onnxruntime.InferenceSession:
    """Return a CPU session that several threads may run at once. `weights` are those that it lacks."""
    onnxruntime.disable_telemetry_events()  # in case it was imported before imaging
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Its own count ignores affinity and OMP_NUM_THREADS.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = min(usable_cores(), int(limit)) if limit.isdecimal() else usable_cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it would starve the readers
    if weights:
        values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values()))
        options.add_external_initializers(list(weights), values)
    # From bytes, so that the file cannot name other files to load.
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def load_export(path: Path, device: str = "auto") -> Model:
    """Return the model in an ONNX file that `imaging export` wrote."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path.")
    if device not in ("auto", "cpu"):
        raise UserError(f"An export runs on the CPU here. For the device {device}, give the model folder.")
    content = path.read_bytes()
    if content_hash(content) != content[-HASH_LENGTH:]:
        raise UserError(
            f"{path} is damaged or changed, or was not written by imaging export. Export it again."
        )
    try:
        session = open_session(content)
    except Exception as error:  # its errors have no common base
        raise UserError(f"{path} cannot be loaded ({error}). Upgrade onnxruntime and imaging.") from None
    spec = ModelSpec.parse(session.get_modelmeta().custom_metadata_map.get(SPEC_KEY, ""), path)
    names = [output.name for output in session.get_outputs()]

    def run(images: list[np.ndarray]) -> list[Outputs]:
        batches = [np.stack([*map(to_rgb, batch)]) for batch in stackable(images)]
        try:
            results = [session.run(None, {INPUT: batch}) for batch in batches]
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            height, width = max((image.shape[:2] for image in images), key=math.prod)
            raise UserError(
                f"Out of memory with an image of {width}×{height}. Close other programs, or shrink it."
            ) from None
        return [
            dict(zip(names, row, strict=True)) for outputs in results for row in zip(*outputs, strict=True)
        ]

    return Model(spec, run, RUNTIME, spread=thread_map)
