"""Headlines and scores of made-up predictions, which need no network."""

from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as reference

import imaging
from imaging.data.dataset import Dataset, Sample
from imaging.data.tables import column_key
from imaging.inference.spec import ModelSpec
from imaging.tasks.classification import assessment
from imaging.tasks.classification.hierarchy import Hierarchy

EMPTY = None  # in place of an image's probabilities


@pytest.fixture(scope="module")
def settings():
    return imaging.configure()


@pytest.fixture
def scored(settings, monkeypatch):
    """Returns the assessment, the results and the targets. Nothing is drawn."""
    monkeypatch.setattr(assessment, "level_section", lambda title, *_: title)
    monkeypatch.setattr(assessment.ClassificationReport, "_picture", lambda *_: None)

    def score(labels, probabilities, trained_on="12345", groups=None, folds=None):
        spec = ModelSpec.of(settings, Hierarchy.of(settings.task, []).learnable_from(set(trained_on)))
        samples = [
            Sample(f"{n}.png", Path(f"{n}.png"), "", {"label": label}) for n, label in enumerate(labels)
        ]
        targets = spec.parts.targets(spec, Dataset(Path(), samples, headers={"label": "label"}))
        outputs = [
            {"fine": np.eye(5)[4] if p is EMPTY else np.array(p), "texture": p is not EMPTY}
            for p in probabilities
        ]
        decoder = spec.parts.decoder(spec)
        results = [decoder.decode(each | {"box": np.zeros(4), "novelty": 0}) for each in outputs]
        groups = np.arange(len(labels)) if groups is None else groups
        found = spec.parts.report(spec, samples, Path()).assess(
            targets, dict(enumerate(results)), groups, folds
        )
        return found, results, targets

    return score


def test_always_saying_no_is_shown_for_what_it_is(scored):
    chances = np.random.default_rng(0).uniform(0, 0.1, 200)
    found, *_ = scored(["1"] * 192 + ["5"] * 8, [[1 - p, 0, 0, 0, p] for p in chances])
    headline = dict(found.headline)
    assert found.headline[0] == ("2-class result", "not clearly better than chance")
    assert headline["2-class accuracy"].startswith("0.960")
    assert headline["2-class majority baseline"] == "0.960, by always predicting non-blastocyst"
    assert headline["2-class balanced accuracy"].startswith("0.500")
    assert not any(row["suspect_label"] for row in found.scores)
    auc = found.measures["2-class AUC"](np.arange(200) >= 100)["value"]
    assert auc == pytest.approx(reference.roc_auc_score(np.arange(100) >= 92, chances[100:]))


def test_intervals_allow_for_groups_and_folds(scored):
    labels, groups = np.repeat(list("15" * 7), 7).tolist(), np.arange(98) // 7
    perfect = np.eye(5)[np.array(labels, int) - 1]
    grouped, *_ = scored(labels, perfect, groups=groups)
    assert grouped.metrics["coarse"]["accuracy"]["ci_low"] == pytest.approx(0.025 ** (1 / 14))
    assert "2-class result" not in dict(grouped.headline)
    plain, crossed = (
        scored(labels, perfect, folds=folds)[0].metrics["coarse"] for folds in (None, groups % 3)
    )
    assert crossed["accuracy"]["ci_low"] < plain["accuracy"]["ci_low"]
    assert crossed["macro_auc_within_folds"]["value"] == 1


def test_an_empty_frame_has_no_class_and_is_not_counted_as_one(scored):
    found, results, targets = scored("1155", [np.eye(5)[0], EMPTY, np.eye(5)[4], EMPTY])
    assert (results[3].fine, results[3].coarse, results[3].probabilities) == (None, None, {})
    coarse = found.metrics["coarse"]
    assert (coarse["accuracy"]["value"], coarse["not_predicted"], coarse["ppv"]["total"]) == (0.5, 2, 1)
    assert coarse["confusion"].tolist() == [[1, 0], [0, 1]]
    assert found.scores[1] == {"true_class": "1", "true_class_p": None, "suspect_label": ""}
    assert targets.loss(3, results[3]) == pytest.approx(np.log(5))


def test_results_survive_predictions_csv(scored):
    for trained_on in ("12345", "345", ["blastocyst", "1"]):
        size = len(
            Hierarchy({"non-blastocyst": ["1", "2"], "blastocyst": list("345")}).learnable_from(trained_on)
        )
        p = np.eye(size)[-1]
        _, (result,), targets = scored(["5"], [p], trained_on)
        decoder = targets.spec.parts.decoder(targets.spec)
        for each in (result, decoder.classify(p, [0, 0, 9, 9], ["no embryo found"])):
            cells = {
                column_key(key): "" if cell is None else str(cell)
                for key, cell in decoder.columns(each).items()
            }
            assert decoder.parse(cells, each.flags) == each


def test_images_of_an_unseen_class_count_as_wrong(scored):
    found, results, targets = scored("1345", np.eye(5)[[2, 2, 3, 4]], trained_on="345")
    assert (results[0].coarse, list(results[0].probabilities)) == (None, ["3", "4", "5"])
    assert "coarse" not in found.metrics
    assert found.metrics["fine"]["accuracy"]["value"] == 0.75
    assert not found.scores[0]["suspect_label"]
    assert "never saw: 1" in targets.notes()[-1]
    with pytest.raises(imaging.UserError, match="does not tell non-blastocyst from blastocyst"):
        scored(["blastocyst"], np.eye(5)[[2]], trained_on="345")


def test_test_images_of_one_class_give_no_accuracy(scored):
    found, *_ = scored("345", np.eye(5)[[0, 3, 4]])
    assert found.headline[0][0] == "Recognised as blastocyst (the only class present)"
    assert not any(name.startswith("2-class") for name in [*dict(found.headline), *found.measures])
