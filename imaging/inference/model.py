"""What every trained model offers, whatever runs its network."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.images import read_image, stack_flags
from imaging.errors import UserError
from imaging.files import PathLike
from imaging.inference.results import DECODERS, Outputs
from imaging.inference.spec import ModelSpec
from imaging.parallel import THREADS, batches, thread_map
from imaging.progress import progress

BATCH_PIXELS = 40_000_000


@dataclass
class Model:
    spec: ModelSpec
    run: Callable[[list[np.ndarray]], list[Outputs]]  # takes 8-bit images of any sizes, on any thread
    device: str = "CPU"
    batch: int = 1
    spread: Callable[[Callable, Iterable], Iterator] = thread_map  # the `map` for work that calls `run`

    def predict(self, image: PathLike | np.ndarray) -> Any:
        """One image: a file, or 8-bit grey or RGB pixels."""
        pixels = image if isinstance(image, np.ndarray) else read_image(Path(image))
        if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
            raise UserError(f"Expected 8-bit grey or RGB pixels, not {pixels.dtype} of shape {pixels.shape}.")
        result = self.predict_images([pixels])[0]
        result.flags += [] if isinstance(image, np.ndarray) else stack_flags(Path(image))
        return result

    def predict_images(self, images: list[np.ndarray]) -> list[Any]:
        return (
            [DECODERS[self.spec.kind](self.spec, outputs) for outputs in self.run(images)] if images else []
        )

    def predict_files(self, paths: Sequence[Path]) -> Iterator[Any]:
        """A result for each file, or the UserError that reading it gave."""

        def predict(batch: list[Path]) -> list[Any]:
            items = list(map(_read, batch))
            results = iter(self.predict_images([item for item in items if isinstance(item, np.ndarray)]))
            return [item if isinstance(item, UserError) else next(results) for item in items]

        size = max(1, min(self.batch, len(paths) // (2 * THREADS)))  # so that no core is left idle
        results = chain.from_iterable(self.spread(predict, batches(paths, size)))
        yield from progress("predicting", results, len(paths))


def stackable(images: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Neighbours of one shape, in batches that fit in memory."""
    for shape, alike in groupby(images, np.shape):
        yield from batches(alike, max(1, BATCH_PIXELS // (shape[0] * shape[1])))


def _read(path: Path) -> np.ndarray | UserError:
    try:
        return read_image(path)
    except UserError as error:
        return error
