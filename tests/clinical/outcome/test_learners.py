"""Each model on weighted rows, in its stored form, against its library on the rows written out."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

from imaging.clinical.outcome import learners
from imaging.clinical.outcome.folds import draw_folds, draw_test
from imaging.clinical.outcome.inputs import Input, distinct_rows
from imaging.clinical.outcome.model import OutcomeModel
from imaging.clinical.outcome.search import GridSearch
from imaging.clinical.outcome.settings import FoldSettings, LogisticGrid, OutcomeSettings

RNG = np.random.default_rng(0)
X = RNG.integers(-2, 3, (1500, 3)) / 1.7
Y = (RNG.random(1500) < expit(X[:, 0] - X[:, 1] ** 2 + X[:, 0] * X[:, 2] / 2)).astype(int)
ROWS, KINDS = distinct_rows(np.column_stack([X, Y]))
SAMPLE = learners.Sample(ROWS[:, :3], ROWS[:, 3].astype(int), np.bincount(KINDS).astype(float))
INPUTS = [Input(name, False, {}, -9, 9) for name in "abc"]


def scores(learner, **grid):
    return [scorer(X) for _, scorer in learner(SAMPLE, grid, 0)]


def test_knots_let_logistic_regression_bend():
    straight, bent = scores(learners.logistic, knots=[0, 3], C=[1])
    assert straight == pytest.approx(LogisticRegression(tol=1e-9).fit(X, Y).decision_function(X), abs=1e-4)
    assert log_loss(Y, expit(bent)) < log_loss(Y, expit(straight)) - 0.02


def test_boosting_shared_along_its_rounds():
    found = scores(learners.xgboost, depth=[3], learning_rate=[0.2], min_child_weight=[5], rounds=[4, 30])
    for rounds, ours in zip([4, 30], found, strict=True):
        options = {"max_depth": 3, "learning_rate": 0.2, "min_child_weight": 5, "base_score": Y.mean()}
        reference = XGBClassifier(n_estimators=rounds, n_jobs=1, **options).fit(X, Y)
        assert expit(ours) == pytest.approx(reference.predict_proba(X)[:, 1], abs=1e-5)


def test_forest():
    (ours,) = scores(learners.random_forest, leaf_share=[0.03], feature_share=[0.7], trees=[150])
    reference = RandomForestClassifier(150, min_weight_fraction_leaf=0.03, max_features=0.7, random_state=0)
    assert abs(expit(ours) - reference.fit(X, Y).predict_proba(X)[:, 1]).mean() < 0.015


def test_svm_exact_and_approximate():
    exact, near = (
        scores(learners.svm, gamma=[1], C=[0.1], centres=[40], exact=[e])[0] for e in (True, False)
    )
    reference = SVC(C=0.1, gamma=1 / X.var(0).sum(), class_weight="balanced").fit(X, Y).decision_function(X)
    assert exact == pytest.approx(reference, abs=0.01)
    assert np.corrcoef(near, reference)[0, 1] > 0.9  # the loss differs too


def test_inner_scores_match_a_scikit_learn_pipeline():
    x, groups = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X), np.arange(len(Y)) // 3
    settings = OutcomeSettings(logistic=LogisticGrid([0], [1e-3, 1e6]))
    trials = GridSearch(INPUTS, x, Y, groups, settings).tune("logistic", [0, 1, 2]).trials
    pipeline = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True),
        StandardScaler(),
        LogisticRegression(alpha=1e-6, tol=1e-8),
    )
    chance = cross_val_predict(
        pipeline, x, Y, cv=PredefinedSplit(draw_folds(Y, groups, 5, 0)), method="predict_proba"
    )
    assert [trial["chosen"] for trial in trials] == [False, True]
    assert trials[1]["log_loss"] == pytest.approx(log_loss(Y, chance), abs=1e-6)


@pytest.mark.parametrize("copies", [1, 4])
def test_the_interval_of_a_chance_is_walds_and_counts_patients(copies):
    settings = OutcomeSettings(
        logistic=LogisticGrid([0], [1e6]), split=FoldSettings(inner_folds=2), bootstraps=100
    )
    x, y = X[:400], (np.random.default_rng(2).random(400) < expit(X[:400, 0])).astype(int)
    search = GridSearch(
        INPUTS, x.repeat(copies, 0), y.repeat(copies), np.arange(400).repeat(copies), settings
    )
    best = search.tune("logistic", [0, 1, 2]).predictor
    low, high = OutcomeModel("", INPUTS, {"m": best}, "m", search.refits(best), {}, {}).interval(x)
    design, p = np.column_stack([np.ones(400), x]), best.predict_proba(x)
    error = np.sqrt((design @ np.linalg.inv((design.T * p * (1 - p)) @ design) * design).sum(1)) * p * (1 - p)
    assert np.mean((high - low) / (2 * 1.96 * error)) == pytest.approx(1, abs=0.12)


def test_the_interval_of_a_chance_allows_for_shrinkage():
    x = np.random.default_rng(3).normal(size=(600, 3))
    y = (np.random.default_rng(4).random(600) < expit(x[:, 0])).astype(int)
    search = GridSearch(INPUTS, x, y, np.arange(600), OutcomeSettings(logistic=LogisticGrid([0], [0.003])))
    best, patient = search.tune("logistic", [0, 1, 2]).predictor, np.array([[2.0, 0, 0]])
    model = OutcomeModel("", INPUTS, {"m": best}, "m", search.refits(best), {}, {})
    assert model.interval(patient)[1] < expit(2)
    model.reference = search.reference(best)
    assert model.interval(patient)[0] < expit(2) < model.interval(patient)[1]


@pytest.mark.parametrize("size", [1, 3])
def test_a_drawn_test_set_is_stratified_and_keeps_patients_whole(size):
    groups = np.arange(len(Y)) // size
    held = draw_test(Y, groups, 0.3, 0)
    assert (held.mean(), Y[held].mean()) == pytest.approx((0.3, Y.mean()), abs=0.01)
    assert not set(groups[held]) & set(groups[~held])
