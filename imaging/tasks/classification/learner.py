"""Teaching a classifier: the whole network, or only its head on features that are computed once."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from imaging.config.settings import Settings
from imaging.inference.results import Outputs, classification
from imaging.inference.spec import ModelSpec
from imaging.inference.store import build_pipeline, by_image
from imaging.memo import Memo
from imaging.networks.classifier import Classifier, Head
from imaging.networks.device import Device, parallel_map
from imaging.networks.losses import HierarchicalLoss
from imaging.parallel import batches
from imaging.progress import progress
from imaging.tasks.classification.calibration import distance_limit, fit_temperature
from imaging.tasks.classification.pipeline import ClassificationPipeline
from imaging.training.data import Batch, Examples
from imaging.training.fit import Lesson
from imaging.training.learner import Learner
from imaging.transforms.augment import Augmenter
from imaging.transforms.geometry import as_images

Crop = tuple[np.ndarray, np.ndarray]  # the embryo's pixels, and its box in the frame
REMEMBERED = 1000  # training images are enough to know what is typical


@dataclass
class LabelledImages:
    crops: Sequence[Crop]
    allowed: np.ndarray  # (images, fine classes)
    augment: Augmenter
    seed: int

    def plain(self, epoch: int, indices: np.ndarray) -> Batch:
        return as_images([self.crops[index][0] for index in indices]).numpy(), self.allowed[indices]

    def augmented(self, epoch: int, keys: np.ndarray) -> Batch:
        """A key is an image's index and the number of its view."""
        views = [
            self.augment(np.random.default_rng([self.seed, epoch, index, view]), self.crops[index][0])[0]
            for index, view in keys
        ]
        return as_images(views).numpy(), self.allowed[keys[:, 0]]


def _joined(parts: Iterable[Tensor], count: int) -> Tensor:
    """`torch.cat` in half of the memory."""
    whole, filled = torch.empty(0), 0
    for part in parts:
        if not filled:
            whole = part.new_empty(count, *part.shape[1:])
        whole[filled : filled + len(part)] = part
        filled += len(part)
    return whole


class FineTuner(Learner):
    initial: Classifier

    def __init__(self, settings: Settings, spec: ModelSpec, crops: Sequence[Crop], labels: list[str]) -> None:
        super().__init__(settings, spec)
        assert spec.classes
        allowed, self.boxes = (
            spec.classes.allowed(labels).astype(np.float32),
            np.stack([box for _, box in crops]),
        )
        self.data = LabelledImages(crops, allowed, Augmenter(settings.augment), settings.seed)
        self.objective = HierarchicalLoss(settings.loss, torch.from_numpy(spec.classes.membership))

    def lesson(self, train: np.ndarray, val: np.ndarray) -> Lesson:
        keys = np.array(list(product(train, range(self.settings.augment.views))))
        examples = Examples(keys, self.data.augmented), Examples(val, self.data.plain)
        return Lesson(deepcopy(self.initial), self.objective, *examples, len(train), self.device)

    def assemble(self, trained: nn.Module) -> Classifier:
        assert isinstance(trained, Classifier)
        return trained

    def finish(self, network: Any, train: np.ndarray, rounds: list[tuple[Any, np.ndarray]]) -> ModelSpec:
        features = self._features(network, train[:: 1 + len(train) // REMEMBERED])
        with torch.no_grad():
            logits = torch.cat([each.head(self._features(each, val)) for each, val in rounds]).cpu().numpy()
            network.remember(features)
            distances = network.distance(features).cpu().numpy()
        allowed = self.data.allowed[np.concatenate([val for _, val in rounds])]
        calibration = {
            "temperature": fit_temperature(logits, allowed),
            "distance_limit": distance_limit(distances),
        }
        return replace(self.spec, calibration=calibration)

    def results(self, spec: ModelSpec, network: Any, indices: np.ndarray) -> Iterator[Any]:
        if not len(indices):
            return
        grader = build_pipeline([(spec, network)])
        assert isinstance(grader, ClassificationPipeline)
        self.device.place(grader)
        features = self._features(network, indices)

        def grade(places: list[int]) -> list[Outputs]:
            chunk = indices[places]
            boxes = torch.from_numpy(self.boxes[chunk])
            return by_image(grader.from_features([features[places]], self._pixels(chunk), boxes))

        for outputs in map(self.device.predicting(grader, grade), batches(range(len(indices)), 32)):
            yield from (classification(spec, each) for each in outputs)

    def _pixels(self, indices: Any) -> Tensor:
        return torch.from_numpy(self.data.plain(0, indices)[0]).to(self.device.kind)

    def _features(self, network: Classifier, indices: np.ndarray) -> Tensor:
        return self._view_features(network, indices).mean(1).to(self.device.kind)

    def _view_features(self, network: Classifier, indices: np.ndarray) -> Tensor:
        """(images, test views, features), as prediction computes them."""
        compute = self.device.predicting(
            network, lambda chunk: network.test_features(self._pixels(chunk)).cpu()
        )
        return _joined(
            parallel_map(compute, batches(progress("features", indices), self.device.batch)), len(indices)
        )


class HeadFitter(FineTuner):
    """A frozen backbone learns nothing from any image, so all folds and trials can share its features."""

    def __init__(
        self, settings: Settings, spec: ModelSpec, crops: Sequence[Crop], labels: list[str], memo: Memo
    ) -> None:
        super().__init__(settings, spec, crops, labels)
        self.device.place(self.initial.eval())
        model = settings.model
        random_start = not (model.pretrained or model.weights or settings.init_from)
        backbone = (
            replace(model, hidden=[], dropout=0),
            settings.init_from,
            random_start and [settings.seed],
            self.device,
        )
        self.plain = memo.get(
            "features", backbone, lambda: self._view_features(self.initial, np.arange(len(labels)))
        )
        self.augmented = memo.get(
            "augmented", (backbone, settings.augment, settings.seed), self._augmented_features
        )

    def _augmented_features(self) -> Tensor:
        count, fixed, width = self.plain.shape
        views = range(fixed, self.settings.augment.views)
        keys = progress("augmented features", list(product(range(count), views)))
        # On this thread, since the augmenter has one state.
        pixels = (self.data.augmented(0, np.array(chunk))[0] for chunk in batches(keys, self.device.batch))
        compute = self.device.predicting(
            self.initial,
            lambda chunk: self.initial.features(torch.from_numpy(chunk).to(self.device.kind)).cpu(),
            exactly=False,
        )
        return _joined(parallel_map(compute, pixels), count * len(views)).view(count, len(views), width)

    def _every_view(self, indices: np.ndarray) -> Tensor:
        return torch.cat([self.plain[indices], self.augmented[indices]], 1).flatten(0, 1)

    def _training(self, head: Head, epoch: int, indices: np.ndarray) -> Batch:
        features = head.scale_(self._every_view(indices)).numpy()
        return features, self.data.allowed[indices].repeat(len(features) // len(indices), 0)

    def _testing(self, head: Head, epoch: int, indices: np.ndarray) -> Batch:
        return head.scale_(self.plain[indices].mean(1)).numpy(), self.data.allowed[indices]

    def lesson(self, train: np.ndarray, val: np.ndarray) -> Lesson:
        head = deepcopy(self.initial.head).cpu()
        head.standardise(self._every_view(train))
        head.takes_scaled = True

        examples = Examples(train, partial(self._training, head)), Examples(val, partial(self._testing, head))
        # So small a fit gains nothing from a GPU, and L-BFGS needs float32.
        return Lesson(head, self.objective, *examples, len(train), Device())

    def assemble(self, trained: nn.Module) -> Classifier:
        assert isinstance(trained, Head)
        network = deepcopy(self.initial, {id(self.initial.backbone): self.initial.backbone})
        trained.takes_scaled = False
        network.head = trained.to(self.device.kind)
        return network

    def _features(self, network: Classifier, indices: np.ndarray) -> Tensor:
        return self.plain[indices].mean(1).to(self.device.kind)
