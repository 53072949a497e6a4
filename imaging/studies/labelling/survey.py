"""What the features say about a set of images: a map, clusters and outliers."""

from dataclasses import dataclass

import numpy as np

from imaging.evaluation import feature_map

REFERENCE = (
    1500  # images that the others are compared with, so that time grows only in step with their number
)
NEIGHBOURS = 10
MAX_CLUSTERS = 8


@dataclass
class Survey:
    """Each array has an entry for each image."""

    places: np.ndarray  # (images, 2), by t-SNE
    clusters: np.ndarray  # from 1, the largest first
    isolation: np.ndarray  # the mean distance to its nearest neighbours, over the median of that
    outliers: np.ndarray  # a mask


def survey(features: np.ndarray, ordinary: np.ndarray) -> Survey | None:
    """Return the survey of (images, n) features, or None if too few of them differ.

    `ordinary` lists in random order the images that say what is usual, without copies and empty frames.
    """
    from sklearn.cluster import KMeans
    from sklearn.neighbors import NearestNeighbors

    chosen = ordinary[:REFERENCE]
    if (count := len(np.unique(features[chosen], axis=0))) < feature_map.LEAST_IMAGES:
        return None
    variance = features[chosen].var(0)
    scores = (features - features[chosen].mean(0)) / np.sqrt(variance + 0.05 * variance.mean())
    reference = scores[chosen]
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, count // 3)).fit(reference)
    distances, nearest = search.kneighbors(scores)
    distances[chosen] = search.kneighbors()[0]  # without itself
    isolation = distances.mean(1) / (np.median(distances[chosen].mean(1)) + 1e-12)
    low, high = np.percentile(isolation[chosen], [25, 75])
    kmeans = KMeans(min(MAX_CLUSTERS, count // 5), n_init=3, random_state=0).fit(reference)
    clusters = kmeans.predict(scores)
    by_size = np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))
    places = feature_map.embed(reference)[nearest[:, 0]]
    return Survey(
        places, by_size[clusters] + 1, isolation, isolation > high + 3 * (high - low)
    )  # Tukey's fence
