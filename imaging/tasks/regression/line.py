"""A crop hides the embryo's size, so a network's two logits are an intercept and a slope on that size.

Values and sizes are standardised, in arrays or tensors of shape (images,).
"""

from typing import Any

SLOPE_SHARE = 0.25  # at full strength, the slope's noise would swamp a target that size does not affect


def at_size(logits: Any, sizes: Any) -> Any:
    """Return the network's part of the predictions, from (images, 2) logits."""
    return logits[:, 0] + SLOPE_SHARE * logits[:, 1] * sizes


def trend(values: Any, sizes: Any) -> Any:
    """Return the least-squares slope of the values on the sizes, drawn towards 0 if they are few."""
    return (values * sizes).sum() / ((sizes * sizes).sum() + 1)
