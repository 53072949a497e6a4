"""Pictures of what an image-level model saw."""

import numpy as np

from imaging.data.dataset import Sample
from imaging.data.images import to_grey
from imaging.evaluation.pictures import Window, crop_resize
from imaging.inference.spec import ModelSpec


def crop_picture(spec: ModelSpec, sample: Sample, box: list[int]) -> np.ndarray:
    """Return a result's `box` of the image, at 224 pixels and in the model's colours."""
    pixels = crop_resize(sample.read(), Window(*box), 224)
    return pixels if spec.preprocessing.colour else to_grey(pixels)
