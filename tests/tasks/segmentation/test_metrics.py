import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial.distance import cdist
from sklearn.metrics import f1_score, jaccard_score

from imaging.tasks.segmentation.metrics import MODEL, average_ranks, score_case, segmentation_metrics


def disc(radius, x=40):
    return np.hypot(*np.ogrid[-40:40, -x : 90 - x]) < radius


def test_a_case_matches_independent_references():
    found, truth = disc(22, 45), disc(18)
    case = score_case(found, {"a": disc(16), "b": truth, "c": disc(20)})
    assert case["dice"] == pytest.approx(f1_score(truth.ravel(), found.ravel()))
    assert case["iou"] == pytest.approx(jaccard_score(truth.ravel(), found.ravel()))
    between = cdist(*(np.argwhere(mask & ~ndimage.binary_erosion(mask)) for mask in (found, truth)))
    distances = np.r_[between.min(0), between.min(1)]
    assert case["boundary_mean_px"] == pytest.approx(distances.mean(), abs=1e-4)
    assert case["boundary_95_px"] == pytest.approx(np.percentile(distances, 95), abs=1e-4)


def test_a_lost_complex_counts_against_the_model_and_an_empty_frame_does_not():
    pairs = [(disc(30), disc(30)), (disc(0), disc(5)), (disc(0), disc(0))]
    metrics = segmentation_metrics(
        [score_case(found, {"mask": truth}) for found, truth in pairs], np.arange(3)
    )
    assert metrics["dice"]["value"] == pytest.approx(2 / 3)
    assert (metrics["lost"]["count"], metrics["lost"]["total"]) == (1, 2)
    assert metrics["area_error_percent"]["value"] == -50


def test_the_model_beside_observers():
    radii = [15, 20, 25]
    cases = [score_case(disc(r + 1), {"a": disc(r), "b": disc(r + 3), "c": disc(r - 5)}) for r in radii]
    against_a = segmentation_metrics(cases, np.arange(3))["observers"]["against"]["a"]
    assert {name: scores["average_rank"] for name, scores in against_a.items()} == {MODEL: 1, "b": 2, "c": 3}
    differences = [disc(r + 1).sum() - disc(r).sum() for r in radii]
    assert against_a[MODEL]["bias_px"] == pytest.approx(np.mean(differences))
    assert against_a[MODEL]["variance_px2"] == pytest.approx(np.var(differences, ddof=1))


def test_ranks_match_scipy():
    distances = np.random.default_rng(0).integers(4, size=(3, 50)).astype(float)
    assert average_ranks(distances) == pytest.approx(stats.rankdata(distances, axis=0).mean(1))
