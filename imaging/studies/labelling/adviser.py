"""Computes features and refits the head on threads of their own, so that the page never waits for them."""

import logging
import threading
from collections.abc import Callable
from contextvars import copy_context

import numpy as np

from imaging.data.dataset import Sample
from imaging.errors import UserError
from imaging.studies.labelling.inputs import Inputs, worth_labelling
from imaging.studies.labelling.scale import Scale
from imaging.studies.labelling.selection import CANDIDATES, directions, fit_head, most_useful

log = logging.getLogger(__name__)
STEP = 100  # new features between refits
AHEAD = 8  # picks at a time, for a grader who is quicker than a refit


class Adviser:
    """Keeps `picks`, the most useful images first, and `guesses`, the head's labels. Both are by name.

    Args:
        inputs: Gives the features.
        samples: The images to choose from, in random order.
        scale: The parts of a label.
    """

    def __init__(self, inputs: Inputs, samples: dict[str, Sample], scale: Scale) -> None:
        self.inputs, self.samples, self.scale = inputs, samples, scale
        self.picks: list[str] = []
        self.guesses: dict[str, str] = {}
        self.done, self.failure = 0, ""
        self._encoded: dict[str, dict] = {}
        self._shown: dict[str, str] = {}
        self._wanted, self._stopped = threading.Event(), False
        self._threads: list[threading.Thread] = []

    def update(self, shown: dict[str, str]) -> None:
        """Ask for a refit. `shown` has the label of each image that the grader has met, or a blank."""
        self._shown = shown
        self._wanted.set()
        if self.samples and not self._threads:
            for work in self._encode, self._follow:
                self._threads.append(
                    threading.Thread(target=copy_context().run, args=(self._guarded, work), daemon=True)
                )
                self._threads[-1].start()

    def wait(self) -> None:
        """Return once all features are there, and the picks follow from the last update."""
        for thread in self._threads[:1]:
            thread.join()
        self._refit()

    def stop(self) -> None:
        """End the threads."""
        self._stopped = True
        self._wanted.set()
        for thread in self._threads:
            thread.join()

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:  # grading must go on
            self.failure = f"The order is random, since the model failed: {error}"
            log.warning("%s", self.failure, exc_info=not isinstance(error, UserError))

    def _encode(self) -> None:
        names = sorted(self.samples, key=lambda name: name not in self._shown)
        for name, row in zip(names, self.inputs.encode([self.samples[name] for name in names]), strict=True):
            if self._stopped:
                return
            if not isinstance(row, UserError):
                self._encoded[name] = row
            self.done += 1
            if self.done % STEP == 0 or self.done == len(names):
                self._wanted.set()

    def _follow(self) -> None:
        while self._wanted.wait() and not self._stopped:
            self._wanted.clear()
            if not self._stopped and self.done >= min(STEP, len(self.samples)):
                self._refit()

    def _refit(self) -> None:
        shown, encoded = self._shown, self._encoded.copy()
        seen, unseen = [name for name in shown if name in encoded], [n for n in encoded if n not in shown]
        usable = worth_labelling(np.array([encoded[name]["empty"] for name in unseen], bool))
        if not (candidates := [name for name, ok in zip(unseen, usable, strict=True) if ok][:CANDIDATES]):
            return
        features = directions(np.array([encoded[name]["features"] for name in seen + candidates]))
        known, others, count = features[: len(seen)], features[len(seen) :], len(self.scale.parts)
        labels = [self.scale.split(shown[name]) or [""] * count for name in seen]
        heads = [fit_head(known, [parts[k] for parts in labels], others) for k in range(count)]
        classes, margins = zip(*heads, strict=True)
        guesses = {
            name: self.scale.join(list(map(str, parts)))
            for name, *parts in zip(candidates, *classes, strict=True)
        }
        self.guesses = self.guesses | guesses  # an image that is lined up is no candidate any more
        self.picks = [candidates[place] for place in most_useful(others, known, np.mean(margins, 0), AHEAD)]
