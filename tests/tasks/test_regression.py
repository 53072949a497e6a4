import json

import cv2
import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

import imaging
from imaging.data.images import read_image, write_png
from imaging.data.synthetic import write_embryos
from imaging.tasks.regression.conformal import conformal_margin

QUICK = ["task=regression", "columns.label=diameter", "split.folds=2", "trainer.epochs=6", "augment.views=1"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Look-alike embryos at several magnifications, so that only the crop's size tells the diameter."""
    folder, rng = tmp_path_factory.mktemp("sizes"), np.random.default_rng(0)
    write_embryos(folder, 48, size=128)
    lines = ["image,diameter,patient"]
    for index, path in enumerate(sorted(folder.glob("images/*"))):
        side = int(rng.integers(48, 128))
        write_png(path, cv2.resize(read_image(path), (side, side), interpolation=cv2.INTER_AREA))
        lines.append(f"images/{path.name},{1.5 * side},p{index // 2}")
    (folder / "t.csv").write_text("\n".join(lines))
    return folder / "t.csv"


@pytest.fixture(scope="module")
def words(recipes):
    return [word for word in recipes["head"] if not word.startswith(("trainer.epochs", "augment"))] + [
        *QUICK,
        "um_per_px=2",
    ]


@pytest.fixture(scope="module")
def run(table, words, tmp_path_factory):
    return imaging.cv(table, *words, "keep_folds=true", out=tmp_path_factory.mktemp("regression"))


@pytest.fixture(scope="module")
def column(rows):
    return lambda folder, name="prediction": np.array(
        [float(row[name]) for row in rows(folder / "predictions.csv")]
    )


def test_a_diameter_is_learnt_and_scored_as_scikit_learn_does(run, column):
    metrics, pair = json.loads((run / "metrics.json").read_text()), (column(run, "diameter"), column(run))
    for key, reference in {
        "mae": mean_absolute_error,
        "rmse": root_mean_squared_error,
        "r2": r2_score,
    }.items():
        assert metrics[key]["value"] == pytest.approx(reference(*pair))
    differences = pair[1] - pair[0]
    assert metrics["upper_limit"]["value"] == pytest.approx(
        differences.mean() + 1.96 * differences.std(ddof=1)
    )
    inside = (column(run, "prediction_low") <= pair[0]) & (pair[0] <= column(run, "prediction_high"))
    assert metrics["coverage"]["value"] == pytest.approx(inside.mean())
    assert metrics["r2"]["value"] > 0.5
    assert inside.mean() > 0.8
    assert metrics["ranking"]["concordance"]["value"] > 0.7


def test_unit_origin_and_decimal_commas_change_nothing(run, table, words, edited, column, tmp_path):
    def change(_, row):
        return row | {"diameter": f"{float(row['diameter']) / 100 + 1e6:.4f}".replace(".", ",")}

    other = imaging.cv(edited(table, change), *words, out=tmp_path / "run")
    for name in ("prediction", "prediction_high"):
        np.testing.assert_allclose((column(other, name) - 1e6) * 100, column(run, name), atol=0.1)


def test_test_labels_leave_no_trace(table, words, rows, edited, column, tmp_path):
    words, found = [word for word in words if "folds" not in word], []
    # Both of their embryos stay in the top third, so the splits do not change.
    third = np.quantile([float(row["diameter"]) for row in rows(table)], 0.7)
    large = {row["patient"] for row in rows(table)} - {
        row["patient"] for row in rows(table) if float(row["diameter"]) < third
    }
    for factor in (1, 50):

        def change(_, row, factor=factor):
            held_out = {"split": "test", "diameter": float(row["diameter"]) * factor}
            return row | {"split": "train"} | (held_out if row["patient"] in large else {})

        found.append(imaging.train(edited(table, change), *words, out=tmp_path / str(factor)))
    assert column(found[0], "prediction_low").tolist() == column(found[1], "prediction_low").tolist()


def test_a_model_in_micrometres_follows_the_pixel_size(run, table, rows, column, tmp_path):
    image = sorted(table.parent.glob("images/*"))[:6]
    found = {
        scale: imaging.predict(run, *image, um_per_px=scale, out=tmp_path / str(scale))
        for scale in (None, 2, 2.2, 20)
    }
    assert column(found[None]).tolist() == column(found[2]).tolist()
    assert np.median(column(found[2.2]) / column(found[2])) == pytest.approx(1.1, abs=0.04)
    for scale, flag in ((None, "pixel size assumed"), (20, "unusual size")):
        assert all(flag in row["flag"] for row in rows(found[scale] / "predictions.csv"))


def test_an_ensemble_averages_its_members_and_exports(run, table, tmp_path):
    image = read_image(next(table.parent.glob("images/*")))
    members = [imaging.open_model(fold).predict(image).value for fold in run.glob("folds/*")]
    joined = imaging.ensemble(run, out=tmp_path / "joined")
    assert imaging.open_model(imaging.export(joined)).predict(image).value == pytest.approx(
        np.mean(members), abs=0.02
    )


def test_a_fine_tuned_sweep_is_compared_and_explained(table, recipes, rows, tmp_path):
    words = [*recipes["finetune"], *QUICK[:3], "+loss_fn._target_=torch.nn.L1Loss", "seed=0,1"]
    sweep = imaging.cv(table, *words, multirun=True, out=tmp_path / "sweep")
    assert len(rows(sweep / "ranking.csv")) == 48
    assert len(rows(imaging.compare(sweep, out=tmp_path / "compared") / "leaderboard.csv")) == 1
    explained = imaging.explain(sweep, next(table.parent.glob("images/*")), out=tmp_path / "explained")
    assert rows(explained / "features.csv")[0]["prediction"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("", "blank"),
        ("120 µm", "plain number"),
        ("9999", "code for unknown"),
        ("1,250", "thousands"),
        ("1e999", "plain number"),
    ],
)
def test_a_cell_that_is_no_clear_number_is_named(table, edited, cell, message):
    data = edited(table, lambda index, row: row | ({"diameter": cell} if index == 3 else {}))
    with pytest.raises(imaging.UserError, match=f"5.*{message}"):
        imaging.check(data, *QUICK[:2])
    if cell == "9999":
        assert "No problems" in imaging.check(data, *QUICK[:2], "task.not_missing=[9999]")


def test_the_margin_is_split_conformal_and_weighs_groups_alike():
    errors = np.random.default_rng(0).normal(size=999)
    assert conformal_margin(errors, np.arange(999)) == np.sort(abs(errors))[899]
    assert (
        conformal_margin(np.r_[errors, np.zeros(5000)], np.arange(5999).clip(max=999))
        == np.sort(abs(errors))[899]
    )
    assert conformal_margin(errors, np.arange(999) % 3) > norm.ppf(0.95)
