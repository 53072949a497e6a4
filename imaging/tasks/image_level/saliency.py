"""Which parts of an embryo move an image-level prediction."""

from typing import Any

import cv2
import numpy as np
import torch
from captum.attr import NoiseTunnel, Saliency
from torch import Tensor

from imaging.tasks.image_level.pipeline import ImageLevelPipeline

SAMPLES = 4
NOISE = 0.1  # of the crop's contrast


def saliency(pipeline: ImageLevelPipeline, crop: Tensor, result: Any) -> np.ndarray:
    """Return SmoothGrad of the pipeline's `evidence` for `result`, shape (size, size), from 0 to 1.

    `crop` has the shape (1, 1 or 3, size, size).
    """

    def evidence(crops: Tensor) -> Tensor:
        crops = crops.to(crop.device)  # the noise is drawn on the CPU, so that every device gives one map
        return pipeline.evidence([member(member.normalise(crops)) for member in pipeline.members], result)

    source = crop.cpu().clone().requires_grad_()
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        gradients = NoiseTunnel(Saliency(evidence)).attribute(
            source, nt_samples=SAMPLES, stdevs=NOISE * float(source.detach().std())
        )
    heat = cv2.GaussianBlur(gradients[0].sum(0).detach().cpu().numpy(), (0, 0), crop.shape[2] / 50)
    return (heat - heat.min()) / max(np.ptp(heat), 1e-30)
