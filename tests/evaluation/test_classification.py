import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as reference

from imaging.evaluation.auc import roc_curve
from imaging.evaluation.classification import level_metrics
from imaging.tasks.classification.calibration import fit_temperature


def test_the_papers_intervals():
    truth = np.repeat([1, 1, 0, 0], [460, 31, 215, 36])
    predicted = np.repeat([1, 0, 0, 1], [460, 31, 215, 36])
    metrics = level_metrics(truth, np.eye(2)[predicted], ["no", "yes"], np.arange(742), False)
    found = metrics["per_class"]["yes"] | {"accuracy": metrics["accuracy"]}
    expected = {
        "accuracy": [90.97, 88.67, 92.93],
        "sensitivity": [93.69, 91.16, 95.67],
        "specificity": [85.66, 80.70, 89.75],
        "ppv": [92.74],
        "npv": [87.40],
    }
    for name, values in expected.items():
        assert [round(100 * found[name][key], 2) for key in ("value", "ci_low", "ci_high")][
            : len(values)
        ] == values


@pytest.mark.parametrize("seed", range(4))
def test_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(5, size=120)
    p = softmax(2 * np.eye(5)[truth] + rng.integers(3, size=(120, 5)), 1)  # with ties
    predicted, metrics = p.argmax(1), level_metrics(truth, p, list("abcde"), np.arange(120) // 3, True)
    expected = {
        "accuracy": reference.accuracy_score(truth, predicted),
        "balanced_accuracy": reference.balanced_accuracy_score(truth, predicted),
        "macro_auc": reference.roc_auc_score(truth, p, multi_class="ovr"),
        "micro_auc": reference.roc_auc_score(truth, p, multi_class="ovr", average="micro"),
        "kappa": reference.cohen_kappa_score(truth, predicted),
        "weighted_kappa": reference.cohen_kappa_score(truth, predicted, weights="quadratic"),
        "log_loss": reference.log_loss(truth, p),
        "brier": reference.brier_score_loss(truth, p),
    }
    for name, value in expected.items():
        assert metrics[name]["value"] == pytest.approx(value)
        assert metrics[name]["ci_low"] < value < metrics[name]["ci_high"]
    assert np.array_equal(metrics["confusion"], reference.confusion_matrix(truth, predicted))
    ppv = [scores["ppv"]["value"] for scores in metrics["per_class"].values()]
    assert ppv == pytest.approx(reference.precision_score(truth, predicted, average=None))
    curve = reference.roc_curve(truth == 0, p[:, 0], drop_intermediate=False)[:2]
    assert np.allclose(roc_curve(truth == 0, p[:, 0]), curve)


def test_calibration_error_by_hand():
    p = np.array([[0.95, 0.05]] * 4 + [[0.35, 0.65]] * 4)
    metrics = level_metrics(np.array([0, 0, 0, 1, 1, 1, 1, 1]), p, ["a", "b"], np.arange(8), False)
    assert metrics["calibration_error"]["value"] == pytest.approx((0.2 + 0.35) / 2)


def test_a_missing_class_gets_no_invented_metric():
    metrics = level_metrics(np.ones(6, int), np.tile([0.2, 0.8], (6, 1)), ["a", "b"], np.arange(6), False)
    assert list(metrics["per_class"]) == ["a", "b"]
    undefined = [metrics["macro_auc"], metrics["kappa"], metrics["per_class"]["b"]["specificity"]]
    assert np.isnan([estimate["value"] for estimate in undefined]).all()


def test_an_image_without_a_prediction_never_raises_a_score():
    truth = np.arange(40) % 2
    p = np.eye(2)[truth] * 0.8 + 0.1
    whole = level_metrics(truth, p, ["a", "b"], np.arange(40), False)
    p[:6] = np.nan
    found = level_metrics(truth, p, ["a", "b"], np.arange(40), False)
    assert (found["n"], found["not_predicted"], found["confusion"].sum()) == (40, 6, 34)
    for key in ("accuracy", "balanced_accuracy"):
        assert found[key]["value"] == pytest.approx(0.85)
    for key in ("sensitivity", "specificity"):
        assert found["per_class"]["b"][key]["count"] == 17
    assert all(found[key]["value"] < whole[key]["value"] for key in ("kappa", "macro_auc"))
    assert found["log_loss"]["value"] > whole["log_loss"]["value"]


def test_a_perfect_score_on_few_groups_leaves_doubt():
    groups = np.arange(14).repeat(7)
    metrics = level_metrics(groups % 2, np.eye(2)[groups % 2], ["a", "b"], groups, False)
    for key in ("accuracy", "balanced_accuracy", "macro_auc", "kappa"):
        assert metrics[key]["ci_low"] < 0.8
        assert metrics[key]["ci_high"] == 1


def test_temperature_recovers_a_known_overconfidence():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 3))
    assert fit_temperature(2.5 * logits, rng.multinomial(1, softmax(logits, 1))) == pytest.approx(
        2.5, rel=0.06
    )
