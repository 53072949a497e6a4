"""Training an image-level task: the whole network, or only its head on features that are computed once."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import chain, product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from imaging.config.settings import OptimSettings
from imaging.errors import UserError
from imaging.inference.pipeline import by_image
from imaging.inference.spec import ModelSpec
from imaging.memo import Memo
from imaging.networks.device import Device, halve_on_oom
from imaging.parallel import batches, thread_map
from imaging.progress import progress
from imaging.tasks.image_level.dataset import Crops
from imaging.tasks.image_level.encoder import cpu_batch, encode_samples, view_features
from imaging.tasks.image_level.protocols import EMBRYO_TEXTURE
from imaging.training.data import Batch, BatchDataset
from imaging.training.fit import Fit
from imaging.training.learner import Learner, Validation
from imaging.transforms.geometry import as_images

PROBE_VIEWS, PROBE_EPOCHS = 2, 8  # augmented views and L-BFGS epochs of a head that is fitted first


def make_learner(data: Crops, memo: Memo) -> Learner:
    """Return the learner for a frozen or a fine-tuned backbone, as the settings say."""
    if data.settings.model.frozen:
        return HeadFitter(data, memo)
    if data.settings.trainer.head_first and not data.settings.network:
        return HeadFirstTuner(data, memo)
    return FineTuner(data, memo)


def _evenly(indices: np.ndarray, most: int) -> np.ndarray:
    return indices[np.linspace(0, len(indices) - 1, min(most, len(indices))).round().astype(int)]


class FineTuner(Learner):
    """Trains the whole network, then calibrates it on the validation images."""

    data: Crops
    novelty_images = 120  # at most, to learn what is typical. Each costs a pass through the network

    def begin(self, train: np.ndarray) -> None:
        boxes = self.placement(np.arange(len(self.data.groups)))[1].numpy()
        self.data.encoded, scaling = self.data.targets.encode_for(train, boxes)
        self.spec = replace(self.spec, calibration=scaling)

    def finish(self, network: Any, train: np.ndarray, validations: list[Validation]) -> ModelSpec:
        typical = _evenly(train, self.novelty_images)
        features = self.features(network, typical)
        self.device.place(network).fit_novelty(features)
        for other, _ in validations:
            if other is not network:  # it is not stored, but it scores a sweep's trials
                own = self.features(other, _evenly(train, self.novelty_images // 3))
                self.device.place(other).fit_novelty(own)

        def logits_of(validation: Validation) -> np.ndarray:
            return validation[0].head(self.features(*validation)).cpu().numpy()

        logits = np.concatenate([*map(self.device.predicting(logits_of), validations)])
        val = np.concatenate([val for _, val in validations])
        pipeline: Any = self.spec.parts.pipeline
        calibration = pipeline.calibrate(self.spec, logits, self.data.encoded[val], self.data.groups[val])
        # Far enough beyond the training images that an ordinary embryo from another microscope is inside.
        median, high = np.percentile(network.novelty(features).cpu().numpy(), [50, 95])
        limit = float(max(median + 3 * (high - median), 2 * median, 1e-6))
        # Oocytes and zygotes are smooth. A model that trains on them must not take them for empty wells.
        smooth = np.percentile(self.placement(train)[0].numpy(), 5)
        limits = {
            "distance_limit": limit,
            "texture_limit": float(np.clip(0.6 * smooth, 1e-6, EMBRYO_TEXTURE)),
        }
        return replace(self.spec, calibration=self.spec.calibration | calibration | limits)

    def predict(self, spec: ModelSpec, network: Any, indices: np.ndarray) -> Iterator[Any]:
        if not len(indices):
            return iter([])
        features = self.features(network, indices)
        pipeline: Any = spec.parts.pipeline([(spec, network)]).eval()
        texture, boxes = (each.to(self.device.torch) for each in self.placement(indices))
        run = self.device.predicting(
            lambda own: by_image(self.device.place(pipeline).from_features([own], texture, boxes))
        )
        return map(spec.parts.decoder(spec).decode, run(features))

    def placement(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the (images,) texture and the (images, 4) boxes of these images' crops."""
        crops = [self.data.prepared[index] for index in indices]
        return torch.tensor([crop.texture for crop in crops]), torch.from_numpy(
            np.stack([crop.box for crop in crops])
        )

    def features(self, network: Any, indices: np.ndarray) -> Tensor:
        """Return (images, features) on the device, as prediction computes them."""
        return self._view_features(network, indices).mean(1).to(self.device.torch)

    def _crops(self, indices: Iterable[int]) -> Tensor:
        return as_images([self.data.prepared[index].pixels for index in indices]).to(self.device.torch)

    def _view_features(self, network: Any, indices: np.ndarray) -> Tensor:
        self.device.place(network.eval())  # Lightning leaves it on the CPU
        chunks = batches(progress("features", indices), self._batch)
        return self._extract(
            lambda chunk: view_features(network, self._crops(chunk), self.spec.test_views),
            chunks,
            len(indices),
        )

    @property
    def _batch(self) -> int:
        return cpu_batch(self.spec) if self.device.kind == "cpu" else self.device.batch

    def _extract(
        self, function: Callable[[Any], Tensor], chunks: Iterable, count: int, exact: bool = True
    ) -> Tensor:
        """Return the `count` rows that `function` gives for all chunks, on the CPU."""
        run = self.device.predicting(halve_on_oom(lambda chunk: function(chunk).cpu().numpy()), exact=exact)
        rows = chain.from_iterable(self.device.map(run, chunks))
        first = next(rows)
        return torch.from_numpy(
            np.fromiter(chain([first], rows), np.dtype((first.dtype, first.shape)), count)
        )


class HeadFitter(FineTuner):
    """Trains only the head. A frozen backbone learns nothing, so folds and trials share its features."""

    novelty_images = 1000

    @cached_property
    def _key(self) -> object:
        settings, model = self.settings, self.settings.model
        random_start = not (model.pretrained or model.weights or settings.init_from)
        return (
            replace(model, hidden=[], dropout=0),
            settings.init_from,
            random_start and [settings.seed],
            self.device,
        )

    @cached_property
    def _encoded(self) -> dict[str, Tensor]:
        """The `Encoder`'s outputs for all images."""

        def encode() -> dict[str, Tensor]:
            rows = list(encode_samples(self.spec, self.initial, self.device, self.data.targets.samples))
            if errors := [str(row) for row in rows if isinstance(row, UserError)]:
                raise UserError(*errors)
            return {name: torch.from_numpy(np.stack([row[name] for row in rows])) for name in rows[0]}

        return self.memo.get("features", self._key, encode)

    @cached_property
    def _views(self) -> tuple[Tensor, Tensor]:
        """(images, views, features) of the test views, and of the augmented ones."""
        fixed, drawn = (
            self._encoded["features"],
            (self.settings.augment, self.settings.transform, self.settings.seed),
        )
        return fixed, self.memo.get("augmented", (self._key, drawn), lambda: self._augmented_features(fixed))

    def placement(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        return self._encoded["texture"][indices], self._encoded["box"][indices]

    def _augmented_features(self, fixed: Tensor) -> Tensor:
        count, first, width = fixed.shape
        if not (keys := list(product(range(count), range(first, self.settings.augment.views)))):
            return fixed[:, :0]
        network = self.device.place(self.initial.eval())
        spread: Any = thread_map if self.device.kind != "cpu" and self.data.augment.thread_safe else map
        chunks = batches(progress("augmented features", keys), self.device.batch)
        images = spread(lambda chunk: self.data.batch(0, np.array(chunk), augmented=True)[0], chunks)
        features = self._extract(
            lambda chunk: network.features(chunk.to(self.device.torch)), images, len(keys), exact=False
        )
        return features.view(count, -1, width)

    def prepare_fit(self, train: np.ndarray, val: np.ndarray) -> tuple[Any, Fit]:
        fixed, augmented = self._views
        network = deepcopy(self.initial, {id(self.initial.backbone): self.initial.backbone})
        head, encoded = network.head.cpu().train(), torch.from_numpy(self.data.encoded)

        def every_view(indices: np.ndarray) -> Tensor:
            return torch.cat([fixed[indices], augmented[indices]], 1).flatten(0, 1)

        def training(epoch: int, indices: np.ndarray) -> Batch:
            features = head.standardise(every_view(indices))
            return features, encoded[indices].repeat_interleave(len(features) // len(indices), 0)

        def validation(epoch: int, indices: np.ndarray) -> Batch:
            return head.standardise(fixed[indices].mean(1)), encoded[indices]

        head.fit_scaling(every_view(train))
        datasets = BatchDataset(train, training), BatchDataset(val, validation)
        # So small a fit gains nothing from a GPU, and L-BFGS needs float32.
        return network, self.new_fit(head.layers, *datasets, len(train), Device())

    def features(self, network: Any, indices: np.ndarray) -> Tensor:
        return self._views[0][indices].mean(1).to(self.device.torch)


class HeadFirstTuner(FineTuner):
    """Fits the head on the frozen backbone, then fine-tunes from there (LP-FT, Kumar et al. 2022).

    A random head would send large gradients through the backbone, and undo what it has learnt.
    """

    @cached_property
    def _probe(self) -> HeadFitter:
        settings, data = self.settings, copy(self.data)
        data.settings = replace(
            settings,
            model=replace(settings.model, frozen=True, train_last=0),
            augment=replace(settings.augment, views=settings.model.test_views + PROBE_VIEWS),
            optim=OptimSettings("lbfgs", lr=1),
            optimizer={},
            loss_fn={},  # only the Trainer's steps put the labels in the form that it takes
        )
        probe = HeadFitter(data, self.memo)
        probe.initial = self.initial
        return probe

    def prepare_fit(self, train: np.ndarray, val: np.ndarray) -> tuple[Any, Fit]:
        self._probe.data.encoded = self.data.encoded
        probed, head_fit = self._probe.prepare_fit(train, val[:0])
        probed.head.eval()  # L-BFGS cannot take dropout
        head_fit.solve(PROBE_EPOCHS)
        network, fit = super().prepare_fit(train, val)
        network.head.load_state_dict(probed.head.state_dict())
        network.head.train()
        network.backbone.eval()  # the head was fitted to these BatchNorm statistics
        return network, fit
