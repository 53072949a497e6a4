import numpy as np
import openpyxl
import pytest

from imaging.errors import UserError
from imaging.studies.agreement.ratings import read_ratings
from imaging.studies.agreement.values import Coding

HEADINGS = [
    [None, "measurement1", None, "measurement2", None],
    ["oocyte", "observer1", "observer2", "observer1", "observer2"],
]


def tidy(folder, *lines, header="id;observer;repetition;value"):
    path = folder / "ratings.csv"
    path.write_text("\n".join([header, *lines]), encoding="utf-8-sig")
    return path


def with_values(folder, values):
    return tidy(folder, *(f"{index};A;1;{value}" for index, value in enumerate(values)))


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "ratings.xlsx")
    return folder / "ratings.xlsx"


def problems(path, *options):
    with pytest.raises(UserError) as caught:
        read_ratings(path, *options)
    return caught.value.problems


def test_ids_are_text_and_repetitions_are_not(tmp_path):
    [ratings], *_ = read_ratings(tidy(tmp_path, "1.10;A;1;1", "1.1;A;1.0;2", "007;A;1;3", "7;B;2;4"))
    assert (ratings.ids, ratings.repetitions) == (["7", "007", "1.1", "1.10"], ["1", "2"])
    np.testing.assert_equal(ratings.values[:, 0, 0], [np.nan, 3, 2, 1])
    assert ratings.places[0, 1, 1].endswith("ratings.csv, row 5")


def test_methods_are_kept_apart_and_repetition_is_optional(tmp_path):
    methods, *_ = read_ratings(
        tidy(tmp_path, "1;A;area;9.5", "1;A;score;3", header="ID;Observer;Method;Value")
    )
    assert [(each.method, each.values.item()) for each in methods] == [("area", 9.5), ("score", 3)]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1,5", "1,234"], [1.5, 1.234]),
        (["1.5", "1.234", "7"], [1.5, 1.234, 7]),
        (["12.345", "1.234"], [12.345, 1.234]),
        (["−3", "NA", "", "0"], [-3, np.nan, np.nan, 0]),
    ],
)
def test_numbers(tmp_path, texts, values):
    [ratings], *_ = read_ratings(with_values(tmp_path, texts))
    np.testing.assert_equal(ratings.values.ravel(), values)


@pytest.mark.parametrize(
    "texts", [["1,234", "950"], ["1.234", "950"], ["1,234", "1.5"], ["1.234", "1,5"], ["1,234", ""]]
)
def test_ambiguous_numbers_are_refused(tmp_path, texts):
    [problem] = problems(with_values(tmp_path, texts))
    assert "row 2" in problem and "Write 1234 or 1.2340" in problem


def test_all_problems_are_listed_at_once(tmp_path):
    rows = [
        "1;Ann;1;3",
        "1;Ann;1;4",
        ";Ann;1;3",
        "2;ann;1;3",
        "Mean;Ann;1;3",
        "3;Ann;1;good",
        "4;Ann;1;1e999",
    ]
    causes = ["already rated", "no id", "'ann' is 'Ann'", "summary", "'good' is not", "'1e999' is not"]
    for number, (problem, cause) in enumerate(zip(problems(tidy(tmp_path, *rows)), causes, strict=True), 3):
        assert f"ratings.csv, row {number}:" in problem and cause in problem


@pytest.mark.parametrize("other", ["zoë", "Zoë.", "Ｚoë"])
def test_one_observer_is_not_split_by_spelling(tmp_path, other):
    [problem] = problems(tidy(tmp_path, "1;Zoë;1;3", f"2;{other};1;4"))
    assert "Spell it one way" in problem


def test_accents_may_be_stored_either_way(tmp_path):
    [ratings], *_ = read_ratings(tidy(tmp_path, "é;Zoë;1;3", "e\u0301;Zoe\u0308;2;4"))
    assert ratings.values.tolist() == [[[3, 4]]]


def test_a_workbook_with_a_sheet_for_each_method(tmp_path):
    area = [["My study"], *HEADINGS, ["1.1", 1.234, 2, 3, 4], [], ["1.10", 5, "#DIV/0!", 7]]
    [ratings], warnings, *_ = read_ratings(workbook(tmp_path, Notes=[["In duplicate"]], Area=area))
    assert (ratings.method, ratings.ids, ratings.observers) == ("Area", ["1.1", "1.10"], ["1", "2"])
    np.testing.assert_equal(ratings.values, [[[1.234, 3], [2, 4]], [[5, 7], [np.nan, np.nan]]])
    assert "'Notes' was not read" in warnings[0]
    assert "sheet 'Area', row 6, column 3: '#DIV/0!'" in warnings[1]


def test_an_extra_column_is_not_taken_for_an_observer(tmp_path):
    rows = [HEADINGS[0], [*HEADINGS[1], "mean"], ["a", 1, 2, 3, 4, 2.5]]
    [problem] = problems(workbook(tmp_path, Area=rows))
    assert "row 2, column 6: 'mean'" in problem


def test_a_tidy_workbook(tmp_path):
    [ratings], *_ = read_ratings(workbook(tmp_path, Data=[["id", "observer", "value"], ["a", "A", 2]]))
    assert ratings.values.item() == 2


@pytest.mark.parametrize(
    ("texts", "coding", "values"),
    [
        (["A", "c", "B", ""], {}, [1, 3, 2, np.nan]),
        (["A", "C", "nd"], {"missing": "ND"}, [1, 3, np.nan]),
        (["yes", "no", "Yes"], {}, [2, 1, 2]),
        (["Good", "poor", "fair"], {"grades": "poor, fair, good"}, [3, 1, 2]),
        (["2", "7.5", "9.0"], {"grades": "A,B", "missing": ["value=9"]}, [2, 7.5, np.nan]),
    ],
)
def test_grades_and_declared_codes(tmp_path, texts, coding, values):
    [ratings], *_ = read_ratings(with_values(tmp_path, texts), Coding(**coding))
    np.testing.assert_equal(ratings.values.ravel(), values)


@pytest.mark.parametrize(
    ("texts", "coding", "cause"),
    [
        (["A", "B", "X"], {}, "row 4: 'X' is not among"),
        (["A", "B", "9"], {}, "row 4: '9' is not among"),
        (["good", "poor", "fair"], {}, "order is not known"),
        (["1", "2"], {"missing": "icm=3"}, "names the method 'icm'"),
    ],
)
def test_unclear_grades_are_refused(tmp_path, texts, coding, cause):
    [problem] = problems(with_values(tmp_path, texts), Coding(**coding))
    assert cause in problem


@pytest.mark.parametrize("code", [9, 99, -1])
def test_a_code_for_unknown_stops_the_run_until_declared(tmp_path, code):
    path = with_values(tmp_path, [0, 1, 2, 3, 4] * 10 + [code] * 3)
    [problem] = problems(path)
    assert "row 52" in problem and f"--missing={code}" in problem
    assert np.isnan(read_ratings(path, Coding(missing=code)).methods[0].values).sum() == 3
    assert code in read_ratings(path, Coding(not_missing=code)).methods[0].values


def test_patients_group_the_subjects_and_observers_groups_do_not(tmp_path):
    header = "id;observer;value;PatientID;group"
    rows = ["a;A;1;007;junior", "a;B;1;;senior", "b;A;2;7;junior", "c;A;2;8;junior"]
    found = read_ratings(tidy(tmp_path, *rows, header=header))
    assert (found.methods[0].groups.tolist(), found.group_columns) == ([0, 0, 1], ["PatientID"])
    assert not read_ratings(tmp_path / "ratings.csv", group="none").group_columns
    clash, blank = problems(tidy(tmp_path, *rows, "c;B;2;9;", "d;A;1;;", header=header))
    assert "id c has another 'PatientID'" in clash and "row 7: 'PatientID' is empty" in blank
