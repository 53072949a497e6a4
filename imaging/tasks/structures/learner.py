"""Chooses the resolution and the limits of a model of structures from its training masks."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.images import MAX_SIDE
from imaging.data.splits import Partition
from imaging.inference.spec import ModelSpec
from imaging.tasks.structures.dataset import StructureFrame, StructureViews
from imaging.tasks.structures.decode import PIECE_KEY, SHOWN_KEY
from imaging.training.callbacks import History
from imaging.training.learner import FoldResult, Learner, Validation

log = logging.getLogger(__name__)
THICKNESS = 3  # pixels across a structure, as the network sees it
COVERED = 0.9  # of the masks of each structure
STEP = 32  # every U-Net here takes a multiple of it
ELONGATION_MARGIN = 1.2


def choose_size(frames: Sequence[StructureFrame], least: int, most: int) -> int:
    """Return the side at which `COVERED` of each structure's masks are `THICKNESS` pixels thick.

    A mask never asks for more pixels than its image has.
    """
    needs = np.array([frame.side * np.minimum(THICKNESS / frame.thickness, 1) for frame in frames])
    wanted = max((np.quantile(known, COVERED) for each in needs.T if len(known := each[each > 0])), default=0)
    return least if wanted <= least else max(least, STEP * min(math.ceil(wanted / STEP), most // STEP))


class StructureLearner(Learner):
    """Trains each partition's model at the resolution that its own training masks need."""

    data: StructureViews

    def learn(self, partition: Partition, folder: Path, watch: Callable[[History], None]) -> FoldResult:
        frames = [self.data.prepared[index] for index in partition.train]
        least = self.settings.model.size
        size, wanted = (choose_size(frames, least, most) for most in (self.settings.task.max_size, MAX_SIDE))
        if size != self.data.size:
            why = f"the most that task.max_size allows; the masks ask for {wanted}"
            log.info(
                "Outlining at %d px, %s", size, why if wanted > size else "as chosen from the training masks"
            )
        self.data.size = size
        return super().learn(partition, folder, watch)

    def finish(self, network: Any, train: np.ndarray, validations: list[Validation]) -> ModelSpec:
        frames = [self.data.prepared[index] for index in train]
        calibration = {
            "size": self.data.size or self.spec.preprocessing.size,
            "elongation_limit": ELONGATION_MARGIN * max(frame.elongation for frame in frames),
        }
        for number, name in enumerate(self.spec.output.names):
            shares = np.sort(np.concatenate([frame.pieces[number] / frame.side**2 for frame in frames]))
            # By area, so that specks in the masks do not set it.
            small = shares[shares.cumsum() >= 0.01 * shares.sum()]
            calibration[PIECE_KEY + name] = float(small[0]) if len(small) else 0.0
            shown = [len(frame.pieces[number]) > 0 for frame in frames if any(map(len, frame.pieces))]
            calibration[SHOWN_KEY + name] = float(np.mean(shown))
        return replace(self.spec, calibration=calibration)
