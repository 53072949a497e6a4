"""Batches whose order and content depend only on the seed and the epoch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from imaging.config.settings import Settings
from imaging.inference.spec import ModelSpec
from imaging.inference.store import build_normalise
from imaging.parallel import THREADS, thread_map
from imaging.tasks.protocols import Targets
from imaging.transforms.augment import Augmenter
from imaging.transforms.geometry import as_images

Batch = tuple[Tensor, Tensor]


@dataclass(eq=False)
class BatchDataset(Dataset):
    """Makes whole batches: `make(epoch, keys)` gives the inputs and targets of some `keys`."""

    keys: np.ndarray
    make: Callable[[int, np.ndarray], Batch]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Batch:
        inputs, targets = self.make(0, self.keys[[index]])
        return inputs[0], targets[0]


@dataclass(eq=False)
class EvenBatchSampler(Sampler):
    """Yields batches of positions that are of even size and never of one image, which breaks BatchNorm."""

    count: int
    batch_size: int
    seed: int | None = None  # None keeps the order
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the order. Lightning calls it."""
        self.epoch = epoch

    def __len__(self) -> int:
        return max(min(1, self.count), min(math.ceil(self.count / self.batch_size), self.count // 2))

    def __iter__(self) -> Iterator[np.ndarray]:
        order = np.arange(self.count)
        if self.seed is not None:
            np.random.default_rng([self.seed, self.epoch]).shuffle(order)
        return iter(np.array_split(order, len(self)) if self.count else [])


class ThreadedLoader(DataLoader):
    """Makes batches ahead on `threads` threads.

    Unlike worker processes, threads import nothing again, share the images and need no `__main__` guard.
    """

    dataset: BatchDataset
    sampler: EvenBatchSampler

    def __init__(
        self, dataset: BatchDataset, sampler: EvenBatchSampler, threads: int = 0, pin: bool = False
    ) -> None:
        super().__init__(dataset, None, sampler=sampler)
        self.threads, self.pin = threads, pin

    def __iter__(self) -> Iterator[list[Tensor]]:  # type: ignore[override]
        keys = [self.dataset.keys[positions] for positions in self.sampler]
        make = partial(self.dataset.make, self.sampler.epoch)
        self.sampler.epoch += 1  # for a loop that does not call set_epoch
        for batch in thread_map(make, keys, self.threads) if self.threads else map(make, keys):
            yield [part.pin_memory() if self.pin else part for part in batch]


class TrainingSet(ABC):
    """The small copies of a data set's images that training keeps, and the examples drawn from them.

    Args:
        settings: Of the run.
        targets: The data set's labels or masks.
        prepared: For each image, what the function from `preparer` gave.
        groups: (images,) numbers, shared by images that are not independent.
    """

    warp_share = 1.0  # of the augmented examples, how many are rotated, scaled and shifted
    fixed_views = 1  # validation examples for each image

    def __init__(
        self, settings: Settings, targets: Targets, prepared: Sequence[Any], groups: np.ndarray
    ) -> None:
        self.settings, self.targets, self.prepared, self.groups = settings, targets, prepared, groups
        self.augment = Augmenter(settings.augment, self.warp_share, settings.transform)
        self.normalise = build_normalise(targets.spec)

    @staticmethod
    @abstractmethod
    def preparer(spec: ModelSpec) -> Callable[[np.ndarray, Any], Any]:
        """Return a function from an image and its target to the small copy that training keeps."""

    @abstractmethod
    def example(self, index: int, view: int, rng: np.random.Generator | None) -> tuple[np.ndarray, Any]:
        """Return 8-bit pixels at the network's size, and their target. With `rng` they are augmented."""

    def dataset(self, indices: np.ndarray, augmented: bool) -> BatchDataset:
        """Return the examples of these images, as normalised floats and targets."""
        options = self.settings.trainer
        enough = math.ceil(options.min_batches * options.batch_size / max(1, len(indices)))
        views = range(max(self.settings.augment.views, enough) if augmented else self.fixed_views)
        keys = np.array(list(product(indices, views)), int).reshape(-1, 2)
        return BatchDataset(keys, partial(self.batch, augmented=augmented))

    def batch(self, epoch: int, keys: np.ndarray, augmented: bool) -> Batch:
        """Return (batch, 3, size, size) images and their targets. A key is an index and a view's number."""
        examples = [
            self.example(
                index,
                view,
                np.random.default_rng([self.settings.seed, epoch, index, view]) if augmented else None,
            )
            for index, view in keys
        ]
        images, targets = zip(*examples, strict=True)
        return self.normalise(as_images(list(images))), torch.from_numpy(np.stack(targets))

    def loader(
        self, dataset: BatchDataset, shuffle: bool, device: str, whole: bool = False
    ) -> ThreadedLoader:
        """Return a loader for a kind of device, with the run's batch size or the `whole` data set a batch."""
        options = self.settings.trainer
        size, seed = max(2, len(dataset)) if whole else options.batch_size, self.settings.seed
        # On the CPU, threads would only take cores from the network.
        threads = options.workers if options.workers is not None else 0 if device == "cpu" else THREADS
        sampler = EvenBatchSampler(len(dataset), size, seed if shuffle else None)
        return ThreadedLoader(dataset, sampler, threads if self.augment.thread_safe else 0, device == "cuda")
