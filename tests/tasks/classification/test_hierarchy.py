from pathlib import Path

import pytest

import imaging
from imaging.config.settings import TaskSettings
from imaging.data.dataset import Sample
from imaging.tasks.classification.hierarchy import Hierarchy


@pytest.fixture(scope="module")
def classes():
    return Hierarchy.of(imaging.configure().task, [])


def read(classes, column, *texts):
    return classes.read_labels(
        [Sample("", Path(), f"row {n}", {column: text}) for n, text in enumerate(texts)]
    )


GRADES = {
    "1": ["D", "d"],
    "2": ["M-A", "m-b", "M"],
    "3": ["1", "1A", "1BB", "1B-B-"],
    "4": ["2", "2AA", "2BB-", "3CC", "4C+C-", "5AD", "6DA", "6CC"],
    "5": ["3AA", "4 ab", "3A-A-", "3AC", "4CB", "5BB+", "6AA"],
}


@pytest.mark.parametrize("expected", GRADES)
def test_clinic_grades(classes, expected):
    assert read(classes, "grade", *GRADES[expected]) == ([expected] * len(GRADES[expected]), [])


@pytest.mark.parametrize("grade", ["4", "7AA", "4AE", "4A", "AB", ""])
def test_a_grade_that_names_no_class_is_a_problem(classes, grade):
    labels, problems = read(classes, "grade", grade)
    assert (labels, len(problems)) == ([""], 1)


def test_labels_in_any_spelling(classes):
    found = read(classes, "label", "3.0", "Non blastocyst", "BLASTOCYST")
    assert found == (["3", "non-blastocyst", "blastocyst"], [])


def test_a_bare_stage_among_grades_is_not_taken_for_a_class(classes):
    assert "may be class 1 or a grade of class 3" in read(classes, "label", "4AB", "1")[1][0]


def test_fine_classes_with_only_coarse_labels_are_merged(classes):
    merged = classes.learnable_from({"non-blastocyst", "3", "5"})
    assert merged.fine == ["non-blastocyst", "3", "4", "5"]
    assert read(merged, "label", "2", "4") == (["non-blastocyst", "4"], [])
    assert classes.learnable_from({"non-blastocyst", "blastocyst"}).is_flat


def test_a_coarse_label_allows_its_fine_classes(classes):
    assert classes.allowed(["blastocyst", "2"]).tolist() == [[0, 0, 1, 1, 1], [0, 1, 0, 0, 0]]


def test_a_flat_task_takes_its_classes_from_the_data():
    assert Hierarchy.of(TaskSettings(), {"10", "2", "2.0", "Good", "good"}).fine == ["2", "10", "good"]


def test_a_wrong_hierarchy_is_refused():
    with pytest.raises(imaging.UserError, match=r"(?s)positive.*twice"):
        Hierarchy.of(TaskSettings(hierarchy={"a": ["x"], "b": ["x"]}, positive="c"), [])
