"""Which parts of an embryo move a classifier's call."""

import cv2
import numpy as np
import torch
from captum.attr import NoiseTunnel, Saliency
from torch import Tensor

from imaging.tasks.classification.pipeline import ClassificationPipeline

SAMPLES = 4
NOISE = 0.1  # of the crop's contrast


def saliency(grader: ClassificationPipeline, crop: Tensor, called: int) -> np.ndarray:
    """(size, size) from 0 to 1: the smoothed gradient of the called coarse class's log odds (SmoothGrad)."""

    def log_odds(crops: Tensor) -> Tensor:
        pairs = zip(grader.members, grader.calibrations, strict=True)
        logits = [member(crops).double() / calibration["temperature"] for member, calibration in pairs]
        coarse = torch.stack(logits).softmax(2).mean(0) @ grader.membership.double()
        others = coarse @ (1 - torch.eye(coarse.shape[1])).to(coarse)
        return (coarse + 1e-300).log() - (others + 1e-300).log()

    with torch.random.fork_rng():
        torch.manual_seed(0)
        gradients = NoiseTunnel(Saliency(log_odds)).attribute(
            crop.clone().requires_grad_(), nt_samples=SAMPLES, stdevs=NOISE * float(crop.std()), target=called
        )
    heat = cv2.GaussianBlur(gradients[0].sum(0).detach().cpu().numpy(), (0, 0), crop.shape[2] / 50)
    return (heat - heat.min()) / max(np.ptp(heat), 1e-30)
