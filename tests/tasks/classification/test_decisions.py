"""Decision rules, graders and messages, on made-up logits and labels."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics as reference

import imaging
from imaging.config.settings import Settings, TaskSettings
from imaging.data.dataset import Dataset, Sample
from imaging.data.splits import Partition
from imaging.data.tables import Row, column_key
from imaging.evaluation.intervals import Jackknife
from imaging.inference.pipeline import by_image
from imaging.inference.spec import ModelSpec
from imaging.networks.losses import HierarchicalLoss
from imaging.tasks.classification import assessment
from imaging.tasks.classification.calibration import calibrate, fit_threshold, images_needed
from imaging.tasks.classification.metrics import scorecard
from imaging.tasks.classification.pipeline import Probabilities
from imaging.tasks.classification.report import chance_verdict
from imaging.tasks.classification.targets import Labels

RNG = np.random.default_rng


@pytest.fixture(autouse=True)
def nothing_drawn(monkeypatch):
    monkeypatch.setattr(assessment, "level_section", lambda title, *_: title)
    monkeypatch.setattr(assessment.ClassificationReport, "_picture", lambda *_: None)


def labels_of(columns, **task):
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    samples = [Sample(f"{n}.png", Path(f"{n}.png"), f"t.csv, row {n}", row) for n, row in enumerate(rows, 2)]
    dataset, settings = Dataset(Path("t.csv"), samples), Settings(task=TaskSettings(**task))
    return Labels(ModelSpec.of(settings, Labels.output(settings, dataset)), dataset)


def assessed(targets, logits):
    """Calibrates on the first half, and scores the second."""
    half, spec = len(logits) // 2, targets.spec
    calibration = calibrate(spec.output, logits[:half], targets.shares[:half])
    outputs = by_image(Probabilities(spec.output)(torch.tensor(logits[half:]).float(), calibration))
    decoder, frame = spec.parts.decoder(spec), {"box": np.zeros(4), "texture": 1, "novelty": 0}
    results = {index: decoder.decode(each | frame) for index, each in enumerate(outputs, half)}
    found = spec.parts.report(spec, targets.samples, Path()).assess(targets, results, np.arange(len(results)))
    return found, list(results.values())


def rare_births(count=1200):
    """Labels with 10% of `yes`, and their exact log odds."""
    rng = RNG(0)
    truth = rng.random(count) < 0.1
    odds = 1.2 * (rng.normal(size=count) + 1.2 * truth) - 0.72 + np.log(1 / 9)
    return {"label": np.where(truth, "yes", "no").tolist()}, np.c_[0 * odds, odds], truth[count // 2 :]


def test_balance_changes_the_calls_but_not_the_probabilities():
    columns, logits, truth = rare_births()
    (plain, before), (balanced, after) = (
        assessed(labels_of(columns, balance=b), logits) for b in (False, True)
    )
    assert [each.probabilities for each in before] == [each.probabilities for each in after]
    expected = reference.balanced_accuracy_score(truth, [each.fine == "yes" for each in after])
    first, second = (each.metrics["coarse"] for each in (plain, balanced))
    assert second["balanced_accuracy"]["value"] == pytest.approx(expected)
    assert expected > first["balanced_accuracy"]["value"] + 0.1
    assert second["calibration_error"]["value"] == first["calibration_error"]["value"]
    assert "task.balance=true" in plain.notes[0] and not balanced.notes
    advice = plain.sections[-1].parts[0]
    assert "their source" in advice and "graded again" not in advice


@pytest.mark.parametrize("measure", ["sensitivity", "specificity"])
def test_a_threshold_is_applied_written_and_compared(measure):
    columns, logits, truth = rare_births()
    targets = labels_of(columns, positive="yes", **{measure: 0.8})
    found, results = assessed(targets, logits)
    called = np.array([each.probabilities["yes"] >= each.threshold for each in results])
    assert called.tolist() == [each.fine == each.coarse == "yes" for each in results]
    side = measure == "sensitivity"
    value = found.metrics["coarse"][measure]["value"]
    assert value == pytest.approx(reference.recall_score(truth, called, pos_label=side))
    assert value == pytest.approx(0.8, abs=0.12)
    decoder, rows = targets.spec.parts.decoder(targets.spec), []
    for result, scores in zip(results, found.scores, strict=True):
        cells = {column_key(key): str(cell) for key, cell in (decoder.columns(result) | scores).items()}
        assert decoder.parse(cells, result.flags) == result
        rows.append(Row(0, list(cells.values()), {key: k for k, key in enumerate(cells)}))
    card = scorecard(found.metrics, rows, Jackknife(np.arange(len(rows))))
    assert card.measures[f"coarse.{measure}"].replicates[0] == pytest.approx(value)


@pytest.mark.parametrize(("wanted", "count"), [(0.9, 9), (0.9, 29), (0.75, 19)])
def test_a_threshold_keeps_its_promise_on_new_images(wanted, count):
    draws = RNG(0).random((1500, count))  # uniform scores, so a threshold is its own miss rate
    assert images_needed(wanted) <= count
    assert 1 - np.mean([fit_threshold(each, "sensitivity", wanted) for each in draws]) == pytest.approx(
        wanted, abs=0.01
    )
    assert np.mean([fit_threshold(each, "specificity", wanted) for each in draws]) == pytest.approx(
        wanted, abs=0.01
    )


def test_a_threshold_that_cannot_be_set_is_refused():
    targets = labels_of({"label": ["yes", "no"] * 20}, positive="yes", sensitivity=0.95)
    (problem,) = targets.split_problems(
        [Partition("model", np.arange(30), [np.arange(10)], np.arange(30, 40))]
    )
    assert "needs 19 validation images that are yes, and there are 5" in problem
    with pytest.raises(imaging.UserError, match=r"(?s)Give one.*under 1.*task\.positive"):
        imaging.configure("task=flat", "task.sensitivity=90", "task.specificity=0.9")


def test_a_wide_interval_of_the_auc_does_not_make_a_good_model_a_guess():
    def verdict(value, low):
        scores = {"macro_auc": {"ci_low": 0.2}, "balanced_accuracy": {"value": value, "ci_low": low}}
        return chance_verdict(scores | {"per_class": {"a": {"n": 50}, "b": {"n": 50}}})

    assert (verdict(0.92, 0.85), verdict(0.62, 0.52)) == ("", "not clearly better than chance")


def test_the_loss_takes_graders_shares_and_blanks():
    logits, shares = (
        torch.tensor(RNG(0).normal(size=(6, 3))).float(),
        torch.tensor(RNG(1).dirichlet([1] * 3, 6)),
    )
    shares[0] = 0
    loss = HierarchicalLoss(torch.eye(3), label_smoothing=0.1)(
        logits, torch.cat([shares, 0 * shares], 1).float()
    )
    expected = torch.nn.functional.cross_entropy(logits[1:], shares[1:].float(), label_smoothing=0.1)
    assert float(loss) == pytest.approx(float(expected) * 5 / 6)


def test_the_model_is_set_beside_the_graders():
    rng = RNG(0)
    truth = rng.integers(3, size=120)
    ann, bo = (np.where(rng.random(120) < 0.7, truth, rng.integers(3, size=120)) for _ in range(2))
    targets = labels_of({"label_ann": [*map(str, ann)], "label_bo": ["NA", *map(str, bo[1:])]}, ordinal=True)
    assert targets.encode()[:, :3].tolist() == ((np.eye(3)[ann] + np.eye(3)[[ann[0], *bo[1:]]]) / 2).tolist()
    ties = ann != bo
    assert 0.3 < np.mean(np.array(targets.labels, int)[ties] == np.minimum(ann, bo)[ties]) < 0.7
    found, results = assessed(targets, np.log(softmax(3 * np.eye(3)[truth], 1)))
    observers, (truth, ann, bo) = found.metrics["observers"], (each[60:] for each in (truth, ann, bo))
    assert observers["observer_agreement"]["value"] == pytest.approx(np.mean(ann == bo))
    assert observers["model_agreement"]["value"] == pytest.approx(np.mean([truth == ann, truth == bo]))
    kappa = reference.cohen_kappa_score(truth, bo, weights="quadratic")
    assert observers["in_place_of"]["ann"]["model_kappa"]["value"] == pytest.approx(kappa)
    assert results[0].probabilities[results[0].fine] < 0.9  # as sure as the graders are


def test_columns_of_different_targets_are_not_taken_for_graders():
    (problem,) = labels_of({"label_stage": list("1212"), "label_quality": list("abba")}).problems()
    assert "columns.label=[label_stage,label_quality]" in problem
    assert (
        "row 3: no grader" in labels_of({"label_a": ["x", "", "y"], "label_b": ["x", "", ""]}).problems()[0]
    )


def test_unknown_labels_get_one_message():
    (problem,) = labels_of(
        {"label": ["good", "bad", "fair", "bad", "a"]}, hierarchy={"a": [], "b": []}
    ).problems()
    assert "row 2: unknown label 'good'. 4 rows have an unknown label: 'bad' (2), " in problem


@pytest.mark.parametrize(("count", "hierarchy"), [(30, {}), (300, {}), (30, {"1": [], "2": []})])
def test_numbers_get_one_message_that_points_to_regression(count, hierarchy):
    try:
        targets = labels_of({"label": [f"{100 + n / 10}" for n in range(count)]}, hierarchy=hierarchy)
        split = Partition("model", np.arange(20), [np.arange(5)], np.arange(20, 30))
        problems = targets.problems() + targets.split_problems([split])
    except imaging.UserError as error:
        problems = error.problems
    assert len(problems) == 1 and "task=regression" in problems[0]
