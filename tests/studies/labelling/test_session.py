import json
import random
import threading
from functools import partial
from pathlib import Path

import pytest

import imaging
from imaging import UserError
from imaging.config.settings import TaskSettings
from imaging.studies.labelling.scale import Scale


@pytest.fixture
def out(tmp_path):
    return tmp_path / "labels.csv"


@pytest.fixture
def sitting(few, out):
    """In random order, which needs no network."""
    return partial(imaging.grading_session, few, out=out, random_share=1)


def test_a_restart_goes_on_and_can_go_back(sitting, out, rows):
    with sitting() as session:
        order = list(session.samples)
        session.answer("1")
        assert rows(out) == [{"image": order[0], "label": "1", "selection": "random", "entry": "n1"}]
        session.skip()
        session.answer("2")
    with out.with_suffix(".answers.jsonl").open("a") as log:
        log.write('\n{"image": "cut sh')
    with sitting() as session:
        assert session.current == order[3]
        session.back()
        session.answer("5")
        for _ in range(3):
            session.answer("3")
        assert session.current == order[1]  # skipped in the earlier sitting
        session.back()
        session.skip()
        session.back()
        session.back()
        session.answer("")
    assert {row["image"]: row["label"] for row in rows(out)} == {
        order[k]: label for k, label in {0: "1", 2: "5", 3: "3", 5: "3"}.items()
    }
    assert {row["selection"] for row in rows(out)} == {"all"}


def test_graders_at_the_same_time_keep_their_own_answers(sitting, out, rows, tmp_path):
    given = {name: {} for name in ("unnamed", "ann", "zoë_b")}

    def grade(session):
        rng = random.Random(session.grader)
        while name := session.current:
            given[session.grader][name] = rng.choice("12345")
            session.answer(given[session.grader][name])
            if rng.random() < 0.3:
                session.back()

    with sitting() as first, sitting(grader="Ann") as ann, sitting(grader="Zoë B") as zoe:
        with pytest.raises(UserError, match="open already"), sitting(grader="ANN"):
            pass
        threads = [threading.Thread(target=grade, args=[each]) for each in (first, ann, zoe)]
        for action in ("start", "join"):
            for thread in threads:
                getattr(thread, action)()
    assert {name: {row["image"]: row[f"label_{name}"] for row in rows(out)} for name in given} == given
    tidy = tmp_path / "tidy.csv"
    lines = [f"{image},{name},label,{value}" for name in given for image, value in given[name].items()]
    tidy.write_text("\n".join(["id,observer,method,value", *lines]), "utf-8")
    found, expected = (rows(imaging.agreement(t, tmp_path / t.stem) / "kappa.csv") for t in (out, tidy))
    assert found == expected and len(found) == 3


def test_a_spreadsheets_old_copy_loses_no_answer_and_keeps_its_edits(sitting, out, rows):
    with sitting() as session:
        for label in "123":
            session.answer(label)
        header, first, second, third = out.read_text().replace(",", ";").splitlines()
        session.back()
        session.answer("4")
        session.answer("5")
        saved = [f"{header};Note", f"{first.replace(';1;', ';2;')};blurred, dark", f"{third};", ";;;;"]
        out.write_text("\r\n".join(saved), "utf-8-sig")
        session.answer("1")
    assert [row["label"] for row in rows(out)] == list("2451")
    assert rows(out)[0]["Note"] == "blurred, dark" and second.split(";")[0] not in out.read_text()


def test_a_table_that_windows_holds_open_catches_up(sitting, out, rows, monkeypatch):
    replace = Path.replace

    def held(path, target):
        if target == out:
            raise PermissionError
        return replace(path, target)

    with sitting() as session:
        session.answer("1")
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", held)
            session.answer("2")
            assert len(rows(out)) == 1 and len(rows(out.with_stem("labels.pending-1"))) == 2
    assert len(rows(out)) == 2 and not list(out.parent.glob("*pending*"))


def test_a_broken_table_is_left_alone_and_can_be_rebuilt(sitting, out, rows):
    with sitting() as session:
        session.answer("1")
        out.write_text("my,notes\n1,2\n")
        session.answer("2")
        assert "answers are safe" in session.warning and out.read_text() == "my,notes\n1,2\n"
        out.unlink()
    assert [row["label"] for row in rows(out)] == ["1", "2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": "good,poor"}, "not among these classes: 4"),
        ({"classes": "4,NA"}, "as blank"),
        ({"classes": "a,A"}, "different classes"),
        ({"random_share": 0.5}, "was begun with --random-share 1"),
        ({"grader": "../x"}, "cannot name a column"),
        ({"out": "labels.xlsx"}, "must name a CSV"),
    ],
)
def test_options_that_would_spoil_the_table_are_refused(options, message, sitting, out):
    with sitting() as session:
        session.answer("4")
    before = out.read_bytes()
    with pytest.raises(UserError, match=message), sitting(**options):
        pass
    assert out.read_bytes() == before


def test_a_table_of_the_users_own_is_not_overwritten(sitting, out):
    out.write_text("image,label\na.png,1\n")
    with pytest.raises(UserError, match="overwritten"), sitting():
        pass


@pytest.mark.parametrize(
    ("classes", "keys"), [("good,not good", "gn"), ("0,1,2+", "012"), ("top,tip", "12"), ("1a,1b,2", "abc")]
)
def test_keys_do_not_mislead(classes, keys):
    assert "".join(each.key for each in Scale.of(TaskSettings(), classes).parts["Class"]) == keys


def test_gardner_grades_go_into_agreement_by_part(rows, tmp_path):
    grades = ["4AB,4AA", "3BB,3BB", "2,3CB", "5A?,5BC", "6CC,6CC", "4BA,"]
    lines = [f"{k}.png,{each}" for k, each in enumerate(grades)]
    (table := tmp_path / "t.csv").write_text("\n".join(["image,label_ann,label_ben", *lines]))
    found = rows(imaging.agreement(table, tmp_path / "out") / "kappa.csv")
    assert {row["method"]: row["n"] for row in found} == {"expansion": "5", "icm": "4", "te": "3"}


def test_the_random_share_is_apart_from_the_model_and_leads_cv(embryos, tiny, out, rows, tmp_path, caplog):
    truth = {Path(row["image"]).name: "ab"[int(row["label"]) > 2] for row in rows(embryos)}
    options = {"out": out, "classes": "a,b", "suggest": True, "random_share": 0.3}
    with imaging.grading_session(embryos, *tiny, **options) as session:
        shown = {}
        for count in range(40):
            session.adviser.wait()
            shown[name := session.current] = session.suggestion()
            picks = session.adviser.picks
            session.answer(truth[Path(name).name])
            assert count or session.history[-1] in picks
    table = rows(out)
    drawn = [row["image"] for row in table if row["selection"] == "random"]
    assert drawn == list(session.samples)[: len(drawn)] and 10 <= len(drawn) <= 12
    assert session.adviser.samples.keys().isdisjoint(drawn) and not any(map(shown.get, drawn))
    assert {row["image"]: row["suggested"] for row in table} == shown and any(shown.values())
    assert {"group", "input_label"} < table[0].keys()

    with caplog.at_level("INFO", "imaging"):
        run = imaging.cv(out, *tiny, "task=flat", "trainer.epochs=2", "split.folds=2", out=tmp_path / "cv")
    metrics = json.loads((run / "metrics.json").read_text())
    right = [
        row["coarse"] == row["true_class"] for row in rows(run / "predictions.csv") if row["image"] in drawn
    ]
    accuracy = metrics["random_share"]["coarse"]["accuracy"]["value"]
    assert accuracy == pytest.approx(sum(right) / len(drawn))
    headline = next(line for line in caplog.messages if "accuracy" in line)
    assert "Random share" in headline and f"{accuracy:.3f}" in headline
    assert list(run.glob("figures/random-share-*confusion*.svg"))
    assert "no fair test" in metrics["notes"][0] and "suggestion" in metrics["notes"][1]
