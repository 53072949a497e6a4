"""Steps from each released format of model.json to the next. Each works on plain JSON and never changes."""

from collections.abc import Callable
from typing import Any

Stored = dict[str, Any]


def _from_format_1(stored: Stored) -> Stored:
    """Format 1 had one record for every kind of network, and `classes` for every kind of task."""
    old, classes, segmenter = stored["architecture"], stored.pop("classes"), stored["kind"] == "segmentation"
    kind, keys = {
        (False, False): ("timm_classifier", "backbone pooling stage span hidden dropout"),
        (False, True): ("plain_classifier", "widths kernels depth batch_norm pooling hidden dropout"),
        (True, False): ("timm_unet", "backbone decoder"),
        (True, True): ("plain_unet", "decoder"),
    }[segmenter, old["backbone"] == "plain"]
    added = {"centres": False} if kind == "timm_unet" else {}
    seen = stored.pop("training_spectra")
    return stored | {
        "architecture": {"kind": kind} | {key: old[key] for key in keys.split()} | added,
        "test_views": old["test_views"],
        "output": {"fill_holes": True, "separate": False}
        if segmenter
        else classes
        | {"meanings": _format_1_meanings(stored["task"], classes), "unseen": []}
        | {"pooled": {}, "balance": False, "sensitivity": None, "specificity": None},
        "columns": {},
        "recrop": False,
        "calibration": {} if segmenter else stored["calibration"] | {"texture_limit": 0.7},
        "training_images": seen,
        "training_patients": [],
    }


def _format_1_meanings(task: str, classes: Stored) -> dict[str, str]:
    """Format 1 left the meaning of the blastocyst task's numbered classes to the manual."""
    names = [*(name for fine in classes["members"].values() for name in fine), *classes["merged"]]
    meanings = {
        "1": "degenerate or arrested",
        "2": "morula",
        "3": "early blastocyst",
        "4": "blastocyst below freezing quality",
        "5": "blastocyst of freezing quality",
    }
    return meanings if task == "blastocyst" and meanings.keys() <= set(names) else {}


MIGRATIONS: dict[int, Callable[[Stored], Stored]] = {1: _from_format_1}
