"""Pictures of what a classifier sees."""

from collections.abc import Sequence

import cv2
import numpy as np

from imaging.data.folders import natural_order
from imaging.data.images import to_rgb
from imaging.evaluation.report import Section, literal, new_figure

COMPONENTS = 50
LEAST_IMAGES = 10
MARKERS = "os^Dv"


def embed(features: np.ndarray) -> np.ndarray:
    """Return (images, 2) coordinates of (images, features): 50 principal components, then seeded t-SNE."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    reduced = PCA(min(COMPONENTS, *features.shape), random_state=0).fit_transform(features)
    return TSNE(perplexity=min(30, (len(features) - 1) / 3), random_state=0).fit_transform(reduced)


def map_section(places: np.ndarray, colourings: dict[str, Sequence[str]]) -> Section:
    """Return a scatter plot of the (images, 2) `places` for each way of naming the images."""
    figure, axes = new_figure(len(colourings), width=5.4)
    order = sorted({name for names in colourings.values() for name in names}, key=natural_order)
    for axis, (title, names) in zip(axes, colourings.items(), strict=True):
        for place, name in enumerate(order):  # all of them, so that a class keeps its colour
            chosen = np.array(names) == name
            axis.plot(
                *places[chosen].T,
                MARKERS[place % len(MARKERS)],
                ms=4,
                alpha=0.8,
                label=literal(name) if chosen.any() else None,
            )
        axis.set(title=title, xticks=[], yticks=[], xlabel="t-SNE 1 (no unit)", ylabel="t-SNE 2 (no unit)")
        axis.legend()
    note = (
        f"Each dot is an image: its features, reduced to {COMPONENTS} principal components, then by t-SNE. "
        "Neighbours look alike to the network. Sizes of clusters and gaps between them mean nothing."
    )
    return Section("Map of features", [note, figure])


def beside_heat(crop: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Return the crop, and next to it the crop under its saliency."""
    colours = cv2.applyColorMap(np.rint(255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    return np.hstack([to_rgb(crop), np.rint(0.4 * to_rgb(crop) + 0.6 * colours).astype(np.uint8)])
