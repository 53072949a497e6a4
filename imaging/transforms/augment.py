"""Random changes to training images. The only module that imports albumentations."""

import albumentations
import cv2
import numpy as np

from imaging.config.settings import AugmentSettings


class Augmenter:
    """Draws only from the generator that it is handed, so workers and epochs never repeat each other."""

    def __init__(self, settings: AugmentSettings, warp_share: float = 1.0) -> None:
        self.bubbles = settings.bubbles
        self.pipeline = albumentations.Compose(
            [
                albumentations.D4(p=float(settings.flips)),
                albumentations.Affine(
                    scale=(1 - settings.scale, 1 + settings.scale),
                    keep_ratio=True,
                    rotate=(-settings.rotate, settings.rotate),
                    translate_percent=(-settings.shift, settings.shift),
                    interpolation=cv2.INTER_CUBIC,
                    mask_interpolation=cv2.INTER_LINEAR,
                    border_mode=cv2.BORDER_REPLICATE,
                    p=warp_share * bool(settings.rotate or settings.scale or settings.shift),
                ),
                albumentations.RandomGamma(
                    gamma_limit=(100 / (1 + settings.gamma), 100 * (1 + settings.gamma)),
                    p=0.5 * bool(settings.gamma),
                ),
                albumentations.RandomBrightnessContrast(
                    brightness_limit=(-settings.contrast / 3, settings.contrast / 3),
                    contrast_limit=(-settings.contrast, settings.contrast / 2),
                    p=0.5 * bool(settings.contrast),
                ),
                albumentations.GaussianBlur(sigma_limit=(0.5, 1.5), p=settings.blur),
            ]
        )
        self.noise = settings.noise

    def __call__(
        self, rng: np.random.Generator, image: np.ndarray, mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The changed image, and the mask moved with it."""
        self.pipeline.set_random_seed(int(rng.integers(2**32)))
        changed = self.pipeline(image=image, **({} if mask is None else {"mask": mask}))
        image, moved = changed["image"], changed.get("mask", np.zeros(image.shape[:2], np.float32))
        if rng.random() < self.bubbles:
            image = _with_bubble(rng, image, moved)
        # Not albumentations' GaussNoise, which draws from OpenCV's global generator.
        if rng.random() < self.noise:
            image = (image + rng.normal(0.5, rng.uniform(1, 6), image.shape)).clip(0, 255).astype(np.uint8)
        return image, moved


def _with_bubble(rng: np.random.Generator, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Adds a dark ring beside the object: thick like an air bubble, or thin like an oil drop."""
    size = len(image)
    radius = size * np.exp(rng.uniform(np.log(0.02), np.log(0.3)))
    y, x = np.ogrid[:size, :size]
    distance = (
        np.hypot(x - rng.uniform(0, size), (y - rng.uniform(0, size)) * rng.uniform(0.85, 1.15)) / radius
    )
    if mask[distance < 0.9].any():
        return image
    softness = max(rng.uniform(0.03, 0.25), 1 / radius)
    ring = np.clip((1 - distance) / softness, 0, 1) * np.clip(
        (distance - rng.uniform(0.1, 0.8)) / softness, 0, 1
    )
    return (image.T * (1 - rng.uniform(0.4, 0.97) * ring.T)).T.astype(np.uint8)
