"""Random changes to training images. The only module that imports albumentations."""

import random
import threading
from typing import Any

import cv2
import numpy as np
import torch
from torchvision import tv_tensors

from imaging.config.instantiate import TARGET, instantiate
from imaging.config.settings import AugmentSettings
from imaging.errors import UserError
from imaging.transforms.geometry import as_images, as_pixels


class Augmenter:
    """Augments an image and its mask, drawing only from the generator that each call is given.

    Args:
        settings: The built-in augmentation.
        warp_share: How often the image is rotated, scaled and shifted.
        transform: The config of a user's transform, which comes after the built-in steps.
    """

    def __init__(
        self, settings: AugmentSettings, warp_share: float = 1.0, transform: dict[str, Any] | None = None
    ) -> None:
        self.settings, self.warp_share = settings, warp_share
        self.custom = instantiate(transform, "transform") if transform else None
        self.name = (transform or {}).get(TARGET)
        self.thread_safe = not transform  # a user's transform may draw from the global generators
        self._local = threading.local()  # an albumentations pipeline holds its generator

    def __call__(
        self, rng: np.random.Generator, image: np.ndarray, mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, Any]:
        """Return the changed 8-bit image, and any (height, width[, layers]) float mask, moved with it."""
        if not hasattr(self._local, "pipeline"):
            self._local.pipeline = self._pipeline()
        self._local.pipeline.set_random_seed(int(rng.integers(2**32)))
        changed = self._local.pipeline(image=image, **({} if mask is None else {"mask": mask}))
        image, mask = changed["image"], changed.get("mask")
        if rng.random() < self.settings.bubbles:
            image = _with_bubble(rng, image, mask)
        # Not albumentations' GaussNoise, which draws from OpenCV's global generator.
        if rng.random() < self.settings.noise:
            image = (image + rng.normal(0.5, rng.uniform(1, 6), image.shape)).clip(0, 255).astype(np.uint8)
        if self.custom is None:
            return image, mask
        changed, mask = _apply_seeded(self.custom, int(rng.integers(2**31)), image.copy(), mask)
        if (changed.shape, changed.dtype) != (image.shape, image.dtype):
            raise UserError(
                f"transform: {self.name} must keep the image's shape and type, {image.shape} {image.dtype}, "
                f"but gave {changed.shape} {changed.dtype}. Resizing and normalising are done for you."
            )
        return changed, mask

    def _pipeline(self) -> Any:
        import albumentations  # slow, and a frozen backbone does not need it

        settings = self.settings
        return albumentations.Compose(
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
                    p=self.warp_share * bool(settings.rotate or settings.scale or settings.shift),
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


def _apply_seeded(transform: Any, seed: int, image: np.ndarray, mask: np.ndarray | None) -> tuple[Any, Any]:
    """Seed every generator that the transform may draw from, and restore the global ones afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            for set_seed in (
                random.seed,
                np.random.seed,
                cv2.setRNGSeed,
                torch.default_generator.manual_seed,
            ):
                set_seed(seed)
            if hasattr(transform, "set_random_seed"):
                transform.set_random_seed(seed)
            return _apply(transform, image, mask)
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _apply(transform: Any, image: np.ndarray, mask: np.ndarray | None) -> tuple[Any, Any]:
    """Call a transform as torchvision does if it is a module, or else as albumentations does."""
    if isinstance(transform, torch.nn.Module) or type(transform).__module__.startswith("torchvision"):
        tensor = as_images([image])[0]
        if mask is None:
            tensor = transform(tensor)
        else:
            tensor, moved = transform(
                tv_tensors.Image(tensor), tv_tensors.Mask(np.atleast_3d(mask).transpose(2, 0, 1).copy())
            )
            mask = moved.permute(1, 2, 0).numpy().reshape(*moved.shape[1:], *mask.shape[2:])
        return as_pixels(tensor) if tensor.dtype == torch.uint8 else tensor.numpy(), mask
    changed = transform(image=image, **({} if mask is None else {"mask": mask}))
    if isinstance(changed, dict):
        return np.asarray(changed["image"]), changed.get("mask", mask)
    return changed if isinstance(changed, tuple) else (np.asarray(changed), mask)


def _with_bubble(rng: np.random.Generator, image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Add a dark ring beside the object: thick like an air bubble, or thin like an oil drop."""
    size = len(image)
    radius = size * np.exp(rng.uniform(np.log(0.02), np.log(0.3)))
    y, x = np.ogrid[:size, :size]
    distance = (
        np.hypot(x - rng.uniform(0, size), (y - rng.uniform(0, size)) * rng.uniform(0.85, 1.15)) / radius
    )
    if mask is not None and mask[distance < 0.9].any():
        return image
    softness = max(rng.uniform(0.03, 0.25), 1 / radius)
    ring = np.clip((1 - distance) / softness, 0, 1) * np.clip(
        (distance - rng.uniform(0.1, 0.8)) / softness, 0, 1
    )
    return (image.T * (1 - rng.uniform(0.4, 0.97) * ring.T)).T.astype(np.uint8)
