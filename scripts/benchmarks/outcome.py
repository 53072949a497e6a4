"""Times `imaging outcome fit experiment=hfea` against plain nested GridSearchCV over the same grids.

    python scripts/benchmarks/outcome.py hfea_2017_2018.csv.gz [--rows N]

Each runs as a whole process on all cores. The plain one tunes by AUC and calibrates only its winners, and it
leaves out our baseline, intervals, refits and report, all of which favours it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from imaging.clinical.cells import parse_amount
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.config.compose import compose_settings

SETTINGS = compose_settings(OutcomeSettings, ["experiment=hfea"])
CATEGORIES = ["Patient ethnicity"]


def cohort(table: Path) -> pd.DataFrame:
    frame = pd.read_csv(table, dtype=str, na_values=["999"])
    return frame[
        (frame["Main reason for producing embroys storing eggs"] == "Treatment - IVF")
        & (frame["Fresh cycle"] == "1.0")
        & (frame["Egg source"] == "Patient")
        & frame["Patient age at treatment"].notna()
    ]


def searches(variance: float) -> dict:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import SplineTransformer
    from sklearn.svm import LinearSVC
    from xgboost import XGBClassifier

    from imaging.clinical.outcome.lvq import LVQ

    linear, forest, svm, boosting = SETTINGS.logistic, SETTINGS.random_forest, SETTINGS.svm, SETTINGS.xgboost
    bends = [SplineTransformer(k + 2, 1, include_bias=False) if k else "passthrough" for k in linear.knots]
    return {
        "logistic": {
            "map": bends,
            "model": [LogisticRegression(solver="newton-cholesky")],
            "model__alpha": [1 / strength for strength in linear.C],
        },
        "random_forest": {
            "model": [RandomForestClassifier(random_state=0)],
            "model__min_samples_leaf": forest.leaf_share,
            "model__max_features": forest.feature_share,
            "model__n_estimators": forest.trees,
        },
        "svm": {
            "map": [Nystroem(random_state=0)],
            "map__gamma": [gamma / variance for gamma in svm.gamma],
            "map__n_components": svm.centres,
            "model": [LinearSVC(dual=False, class_weight="balanced")],
            "model__C": svm.C,
        },
        "xgboost": {
            "model": [XGBClassifier(n_jobs=1)],
            "model__max_depth": boosting.depth,
            "model__learning_rate": boosting.learning_rate,
            "model__min_child_weight": boosting.min_child_weight,
            "model__n_estimators": boosting.rounds,
        },
        # scikit-learn has no LVQ.
        "lvq": {"model": [LVQ(balanced=True, random_state=0)]}
        | {f"model__{name}": values for name, values in vars(SETTINGS.lvq).items()},
    }


def plain(table: Path, result: Path) -> None:
    from scipy.special import logit
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import GridSearchCV, StratifiedKFold
    from sklearn.pipeline import Pipeline, make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    frame = cohort(table)
    numbers = [name for name in SETTINGS.features if name not in CATEGORIES]
    columns = [frame[name].astype("category").cat.codes for name in CATEGORIES]
    columns += [frame[n].map({c: parse_amount(c).value for c in frame[n].dropna().unique()}) for n in numbers]
    x, y = np.column_stack(columns), frame[SETTINGS.target].astype(int).to_numpy()
    prepare = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), list(range(len(CATEGORIES)))),
        remainder=make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()),
    )
    pipeline = Pipeline([("prepare", prepare), ("map", "passthrough"), ("model", LogisticRegression())])
    outer, inner = (StratifiedKFold(5, shuffle=True, random_state=0) for _ in range(2))

    def fit_all(rows: np.ndarray) -> tuple[dict, str]:
        models, scores = {}, {}
        for name, grid in searches(len(numbers)).items():
            search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=inner, n_jobs=-1).fit(
                x[rows], y[rows]
            )
            models[name], scores[name] = search.best_estimator_, search.best_score_
            if name in ("svm", "lvq"):
                calibrated = CalibratedClassifierCV(models[name], cv=inner, ensemble=False, n_jobs=-1)
                models[name] = calibrated.fit(x[rows], y[rows])
        return models, max(scores, key=scores.get)

    chance = np.zeros(len(y))
    for train, test in outer.split(x, y):
        models, best = fit_all(train)
        chance[test] = {name: model.predict_proba(x[test])[:, 1] for name, model in models.items()}[best]
    fit_all(np.arange(len(y)))  # the models to keep
    slope = LogisticRegression(alpha=1e-9).fit(logit(chance.clip(1e-6, 1 - 1e-6))[:, None], y).coef_[0, 0]
    result.write_text(json.dumps([roc_auc_score(y, chance), slope]))


def measure(*words: object) -> tuple[float, float]:
    """Seconds, and the peak of the summed memory of the process and its workers in MB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
        time.sleep(0.2)
    if process.returncode:
        sys.exit(f"Failed: {words}")
    return time.perf_counter() - start, peak / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int, help="use a random sample of the cohort")
    parser.add_argument("--plain", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plain:
        return plain(options.table, options.plain)
    with tempfile.TemporaryDirectory() as name:
        folder, table = Path(name), options.table
        if options.rows:
            cohort(table).sample(options.rows, random_state=0).to_csv(table := folder / "t.csv", index=False)
        row = "{:22}{:>9.1f}{:>9.0f}{:>9.4f}{:>9.3f}"
        print(f"{'':22}{'seconds':>9}{'peak MB':>9}{'AUC':>9}{'slope':>9}")
        ours = measure("-m", "imaging", "outcome", "fit", table, "experiment=hfea", "--out", folder / "run")
        best = json.loads((folder / "run/metrics.json").read_bytes())["cross_validation"]["models"]["best"]
        scores = best["auc"]["value"], best["calibration_slope"]["value"]
        print(row.format("imaging outcome fit", *ours, *scores), flush=True)
        theirs = measure(__file__, table, "--plain", folder / "plain.json")
        print(row.format("nested GridSearchCV", *theirs, *json.loads((folder / "plain.json").read_bytes())))
        print(f"{theirs[0] / ours[0]:.1f} times as fast")


if __name__ == "__main__":
    main()
