"""What every trained model offers, whatever runs its network."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from imaging.data.dataset import Sample
from imaging.data.images import MAX_SIDE, MIN_SIDE, image_info, read_image
from imaging.errors import UserError
from imaging.files import PathLike
from imaging.inference.spec import ModelSpec
from imaging.parallel import THREADS, batches, thread_map
from imaging.progress import progress
from imaging.tasks.protocols import Outputs

BATCH_PIXELS = 40_000_000


@dataclass
class Model:
    """A trained model, ready to predict. `imaging.open_model` returns one."""

    spec: ModelSpec
    run: Callable[[list[np.ndarray]], list[Outputs]]  # takes 8-bit images of any sizes
    device: str = "CPU"
    batch: int = 1
    # A parallel `map` for work that calls `run`. With None, only the calling thread runs the network.
    spread: Callable[[Callable, Iterable], Iterator] | None = None

    def predict(self, image: PathLike | np.ndarray, channel: str | None = None) -> Any:
        """Return the result for a file, or for 8-bit pixels of shape (height, width) or (height, width, 3).

        `channel` names the bright-field channel of a file that has several.
        """
        pixels = image if isinstance(image, np.ndarray) else read_image(Path(image), channel)
        if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
            raise UserError(f"Expected 8-bit grey or RGB pixels, not {pixels.dtype} of shape {pixels.shape}.")
        if not MIN_SIDE <= min(pixels.shape[:2]) <= max(pixels.shape[:2]) <= MAX_SIDE:
            raise UserError(f"Each side must have {MIN_SIDE} to {MAX_SIDE:,} pixels, not {pixels.shape[:2]}.")
        result = self.predict_images([pixels])[0]
        if not isinstance(image, np.ndarray):
            info = image_info(Path(image))
            self.spec.parts.decoder(self.spec).set_scale(result, info.um_per_px)
            result.flags += info.flags
        return result

    def predict_images(self, images: list[np.ndarray]) -> list[Any]:
        """Return a result for each 8-bit image."""
        if images and self.spec.finds_embryos:
            return self.spec.parts.predict_embryos(self, images)
        return list(map(self.spec.parts.decoder(self.spec).decode, self.run(images))) if images else []

    def stream[Item, Extra](
        self, load: Callable[[Item], tuple[Extra, list[np.ndarray]]], items: Sequence[Item]
    ) -> Iterator[tuple[Extra, list[Any]]]:
        """Yield `(extra, results)` for each item in order, where `load(item)` gives `(extra, images)`.

        Loading runs ahead on other threads.
        """

        def predict(loaded: list[tuple[Extra, list[np.ndarray]]]) -> list[tuple[Extra, list[Any]]]:
            results = iter(self.predict_images([image for _, images in loaded for image in images]))
            return [(extra, list(islice(results, len(images)))) for extra, images in loaded]

        if self.spread is None:
            return chain.from_iterable(map(predict, batches(thread_map(load, items), self.batch)))
        size = max(1, min(self.batch, len(items) // (2 * THREADS)))  # so that no core is left idle
        return chain.from_iterable(
            self.spread(lambda batch: predict([*map(load, batch)]), batches(items, size))
        )

    def predict_samples(
        self, samples: Sequence[Sample], read: Callable[[Sample], np.ndarray] = lambda sample: sample.read()
    ) -> Iterator[Any]:
        """Yield a result for each sample, or the UserError that `read` raised for it on another thread."""

        def load(sample: Sample) -> tuple[UserError | None, list[np.ndarray]]:
            try:
                return None, [read(sample)]
            except UserError as error:
                return error, []
            except MemoryError:
                return UserError(f"{sample.path} does not fit in the free memory. Crop or shrink it."), []

        for error, results in progress("predicting", self.stream(load, samples), len(samples)):
            yield error or results[0]


def stackable(images: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Yield runs of images of one shape, in batches that fit in memory."""
    for shape, alike in groupby(images, np.shape):
        yield from batches(alike, max(1, BATCH_PIXELS // (shape[0] * shape[1])))
