import numpy as np
import pytest

import imaging
from imaging.clinical.outcome.images import PREFIX
from imaging.clinical.outcome.leaks import screen
from imaging.clinical.outcome.settings import OutcomeSettings
from imaging.clinical.outcome.study import read_study
from imaging.config.compose import compose_settings
from imaging.data.synthetic import write_embryos
from imaging.data.tables import write_table
from imaging.errors import UserError

Y = "Live birth"


def study(path, *words):
    return read_study(path, compose_settings(OutcomeSettings, [f"target={Y}", *words]))


def test_by_default_all_columns_but_ids_are_features(table):
    def extra(i, _):
        return {"CycleID": i % 50, "Nr": i + 7, "File": f"e{i}", "Body mass index": i % 9, "Site": 1, "X": ""}

    found = study(table(extra))
    assert [each.name for each in found.inputs] == [
        "Age",
        "AMH <i>$x$",
        "Cause",
        "Past cycles",
        "Body mass index",
    ]
    assert (*found.grouping.columns, found.age, found.inputs[3].choices) == (
        "patient",
        0,
        {"0": 0, "1-2": 1.5, ">2": 3},
    )


@pytest.mark.parametrize(
    "leak",
    [
        lambda i, y: y * (1 + i % 2),
        lambda i, y: 2500 + i if y else "",  # only by being there
        lambda i, y: "heartbeat" if y or i % 9 == 0 else "none",
        lambda i, y: 5 + y if i % 3 or y else 6,  # rules a birth out, but not in
        lambda i, y: i % 100 + 0.5 if y else 500 * (-1) ** i + i,  # not monotone
    ],
)
def test_a_column_that_gives_away_the_outcome_stops_the_run_by_name(table, leak):
    path = table(lambda i, row: {"Later": leak(i, row[Y])})
    with pytest.raises(UserError, match="'Later' all but gives away"):
        study(path)
    assert any("'Later' may have been" in note for note in study(path, "allow=later").notes)
    with pytest.raises(UserError, match="Excluding these is not enough"):
        study(path, "exclude=later")
    assert len(study(path, "features=Age, Cause").inputs) == 2


def test_a_rate_that_tapers_off_to_nothing_is_no_leak():
    def suspicion(events):
        y = np.concatenate([np.arange(300) < count for count in events]).astype(int)
        return screen(np.arange(5.0).repeat(300), y, ordered=True)[1]

    assert not suspicion([130, 110, 80, 20, 0]) and suspicion([0, 100, 100, 110, 100])


def test_age_is_not_suspected_of_following_the_outcome(table):
    path = table(lambda i, row: {Y: row[Y] * (row["Age"] < 38), "Later": row["Age"]}, count=1500)
    assert [note[:7] for note in study(path).notes if "after the outcome" in note] == ["'Later'"]


@pytest.mark.parametrize("group", [lambda i: i % 23, lambda i: ["agonist", "antagonist"][i // 2 % 2]])
def test_a_group_column_does_not_override_the_patient(table, group):
    path = table(lambda i, _: {"Group": group(i)})
    path.write_text(path.read_text().replace("patient", "PatientID"))
    found = study(path)
    assert found.grouping.columns == ["PatientID"] and (found.pool.groups == np.arange(240) // 2).all()
    assert found.inputs[-1].name == "Group"


def test_without_a_patient_column_rows_that_repeat_beyond_chance_are_one_patient(table):
    def patients(path, *words):
        return len(set(study(path, *words).pool.groups))

    path = table(lambda i, _: {"Age": 25 + i // 2 % 19, "AMH <i>$x$": i // 2 / 20, "Year": 2017 + i % 2})
    path.write_text(path.read_text().replace("patient", "Akte"))
    repeated = "features=Age, AMH <i>$x$"
    assert patients(path, repeated) == 120 and "120 patients" in study(path, repeated).notes[0]
    assert patients(path, repeated, "group=none") == patients(path, "features=Age, Cause") == 240
    assert len(study(path, repeated, "test.rows=Year = 2018").test.y) == 120


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        (lambda i, r: {Y: r[Y] or ""}, [], "table.blank='Live birth = 0'"),
        (lambda i, r: {Y: r[Y] + 1}, [], r"row \d+: 'Live birth' is '2'.*positive"),
        (lambda i, r: {Y: int(i < 8)}, [], "only 4 patients"),
        (lambda i, r: {"Age": "3l"} if i == 5 else {}, [], "'3l' in row 7.*categorical"),
        (lambda i, r: {"Age": f"{r['Age']} y"}, [], "Write plain numbers"),
        (lambda i, r: {"Age": 998 + i % 2} if i < 6 else {}, [], r"table.missing='Age = 998\|999'"),
        (lambda i, r: {Y: 9} if i < 6 else {}, ["positive=>0"], "table.missing='Live birth = 9'"),
        (lambda i, r: {Y: -1} if i < 6 else {}, ["positive=1"], "table.missing='Live birth = -1'"),
        (lambda i, r: {Y: -1} if i % 3 else {}, ["positive=1"], "table.missing='Live birth = -1'"),
        (lambda i, r: {Y: 9} if i % 3 else {}, ["positive=>0"], "table.missing='Live birth = 9'"),
        (lambda i, r: {"Age": 999} if i == 239 else {}, ["test.rows=patient > 100"], "'Age = 999'"),
        (lambda i, r: {}, ["subgroups=Clinic"], "no column 'Clinic'"),
        (lambda i, r: {"Age": "Jän.26"}, [], "Excel turned into dates"),
        (lambda i, r: {"patient": ""} if i == 3 else {}, [], "row 5: 'patient' is blank"),
        (lambda i, r: {"fold": i % 3}, [], "row 3: 'fold' puts patient '000' in a second"),
        (lambda i, r: {"Year": 2017 + (i > 180)}, ["test.rows=Year > 2017"], "patients 090 are in both"),
        (lambda i, r: {}, ["test.rows=Age > 90"], "has 0 of 240 rows"),
        (lambda i, r: {}, ["features=Age, live birth"], "is the outcome"),
        (lambda i, r: {}, ["features=Age, Causes"], "Did you mean 'Cause'"),
        (lambda i, r: {}, ["table.missing=Agee = 0"], "no column 'Agee'"),
        (lambda i, r: {}, ["table.rename=Cause = Age"], "could be any of"),
        (lambda i, r: {}, ["group=patient", "group_pattern=("], "not a regular expression"),
        (lambda i, r: {}, ["models=forest"], "Choose from"),
        (lambda i, r: {}, ["svm.C=[0]"], "svm.C is"),
        (lambda i, r: {}, ["lvq.variant=[]"], "one or more of: lvq1"),
        (lambda i, r: {}, ["test.fraction=0.3", "test.rows=Age > 40"], "Give one of"),
    ],
)
def test_mistakes_are_named(table, change, words, message):
    with pytest.raises(UserError, match=message):
        study(table(change), *words)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["No", "YES"], []),
        (["", "1.0"], [f"table.blank={Y} = 0"]),
        (["0", ">3"], ["positive=>0"]),
        (["1", "2"], ["positive=2"]),
    ],
)
def test_outcomes_as_clinics_code_them(table, cells, words):
    assert (study(table(lambda i, row: {Y: cells[row[Y]]}), *words).pool.y == study(table()).pool.y).all()


def test_a_later_year_as_the_test_set_shares_no_patient(table):
    path = table(lambda i, _: {"Year": 2017 + (i > 180)})
    found = study(path, "test.rows=Year = 2018", "test.shared_patients=drop")
    assert (len(found.training.y), len(found.test.y), len(found.inputs)) == (180, 59, 4)


def test_another_clinic_as_the_test_set(table):
    other = table(lambda i, row: {"Age": row["Age"] + 30 * (i < 3)}, seed=1, count=60)
    other.write_text(other.read_text().replace("Age", "Alter"))
    words = [f"test.table={other}", "test.shared_patients=distinct", "table.rename=Alter = Age"]
    found = study(path := table(), *words)
    assert found.inputs[0].high == 44 and any("3 test rows are outside" in note for note in found.notes)
    with pytest.raises(UserError, match="is the training table"):
        study(path, f"test.table={path}")


def test_image_predictions_are_joined_by_id(table, tmp_path):
    path = table(lambda i, _: {"image": f"{i}.png"})
    predictions = [{"image": f"day5\\{i}.png", "p_good": i / 1000 if i else None} for i in range(200)]
    write_table(tmp_path / "predictions.csv", predictions[::-1])
    found = study(path, f"images.table={tmp_path}")
    assert found.image_columns == [f"{PREFIX}p_good"]
    assert found.pool.values[:, -1] == pytest.approx(np.arange(1, 200) / 1000)
    write_table(tmp_path / "predictions.csv", [*predictions, {"image": "day6/1.png", "p_good": 0.5}])
    with pytest.raises(UserError, match=r"row 3: '1\.png' matches rows 3, 202"):
        study(path, f"images.table={tmp_path}")
    assert study(path, f"images.table={tmp_path}", "images.combine=max").pool.values[0, -1] == 0.5
    with pytest.raises(UserError, match=r"images\.id and images\.key"):
        study(path, f"images.table={tmp_path}", "images.id=Cause")


def test_blank_classes_of_an_image_model_lose_no_row(table, tmp_path):
    predictions = [{"image": f"{i}.png", "p_unseen": None, "p_good": i / 1000} for i in range(240)]
    write_table(tmp_path / "predictions.csv", predictions)
    found = study(table(lambda i, _: {"image": f"{i}.png"}), f"images.table={tmp_path}")
    assert found.image_columns == [f"{PREFIX}p_good"] and len(found.pool.y) == 240


def test_a_classifiers_run_is_joined(table, classifier_run, rows):
    scored = rows(classifier_run / "predictions.csv")
    path = table(lambda i, _: {"image": scored[i % len(scored)]["image"]})
    found = study(path, f"images.table={classifier_run}")
    column = found.image_columns[-1].removeprefix(PREFIX)
    expected = [float(row[column]) for row in scored]
    assert found.pool.values[: len(scored), -1] == pytest.approx(expected, abs=1e-7)


def test_predictions_on_the_image_models_own_training_images_are_refused(
    table, classifier_run, embryos, rows, tmp_path
):
    images = sorted(embryos.parent.glob("images/*"))[:2]
    images += sorted(write_embryos(tmp_path / "new", 6, seed=1, size=64).parent.glob("images/*"))[2:]
    predicted = imaging.predict(classifier_run, *images, out=tmp_path / "predicted")
    assert [row["training_image"] for row in rows(predicted / "predictions.csv")] == ["yes"] * 2 + [""] * 4
    with pytest.raises(UserError, match=r"trained on the images of .*embryo_0000\.png.*imaging cv"):
        study(table(lambda i, _: {"image": images[i % 6].name}), f"images.table={predicted}")
    found = study(table(lambda i, _: {"image": images[2 + i % 4].name}), f"images.table={predicted}")
    assert found.image_columns


def test_the_shipped_hfea_cohort(shared):
    settings = compose_settings(OutcomeSettings, ["experiment=hfea"])
    found = read_study(shared / "clinical/hfea_2017_2018.csv.gz", settings)
    assert (len(found.pool.y), round(found.pool.y.mean(), 3), found.age) == (83_473, 0.263, 0)
    assert not np.isnan(found.pool.values[:, 3:5]).any()  # a first-time patient has had 0 pregnancies
