import math
import random

import numpy as np
import pytest

from imaging.clinical.cells import number_behind_date, parse_amount
from imaging.clinical.columns import read_cohort
from imaging.clinical.settings import TableSettings, listed
from imaging.errors import UserError

CYCLES = """Patient  Age;Cause - Tubal (y/n);AMH;Eggs;Outcome
18-34;1.0;1,5;7+1;None
35-37;0;NA;>5;
999;1;0,25;3;Birth
38-39;1;2;999;birth
"""


@pytest.fixture
def read(tmp_path):
    def read(text=CYCLES, names=(), **settings):
        (path := tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_cohort(path, names, TableSettings(**settings))

    return read


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *{"18-34": 26, "Between 36 and 40": 38, "1,5 – 2,5": 2, ">5": 6, "> 50": 51, ">=5": 5}.items(),
        *{"≤ 20": 20, "<0.1": 0.1, "40+": 40, "7+1": 8, "-1,5": -1.5, "1e3": 1000}.items(),
        ("Less than 30 weeks", 29),
        ("2\xa0250,5", 2250.5),
        *dict.fromkeys(["5-1", "4AB", "1e999", "3 y", "2018-01-02", "Jan-26", "nan", "inf"]).items(),
    ],
)
def test_amounts(cell, value):
    amount = parse_amount(cell)
    assert (amount and amount.value) == value


def test_any_cell_gives_a_finite_amount_or_none():
    rng = random.Random(0)
    for _ in range(20_000):
        cell = "".join(rng.choices([*"0159.,+-<>=e ≥²٣", "Jän", "to"], k=rng.randrange(7)))
        number_behind_date(cell)
        if amount := parse_amount(cell):
            assert math.isfinite(amount.value) and amount.low <= amount.high


@pytest.mark.parametrize(
    "months",
    ["Jän Feb Mär Apr Mai Jun Jul Aug Sep Okt Nov Dez", "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"],
)
def test_what_excel_made_a_date_is_restored(months):
    for month, name in enumerate(months.split(), 1):
        for part in range(13, 100):
            assert number_behind_date(f"{name}.{part}") == (pytest.approx(month + part / 100), True)
        assert number_behind_date(f"02-{name}") == (float(f"2.{month}"), month > 9)


def test_columns_are_found_as_people_type_them(read):
    cohort = read(names=["patient_age", "cause tubal y n", "Oocytes"], rename="Eggs = Oocytes")
    assert [cohort.header(name) for name in ("PATIENT AGE", "oocytes")] == ["Patient  Age", "Eggs"]
    with pytest.raises(UserError, match="Did you mean 'Outcome'"):
        read(names=["AMH", "Outcom"])
    with pytest.raises(UserError, match="could be any of"):
        read("a b,a-b\n1,2").numbers("ab")


def test_codes_apply_to_all_columns_or_to_one(read):
    np.testing.assert_equal(read(missing=999).numbers("eggs"), [8, 6, 3, np.nan])
    cohort = read(missing="patient age = 999.0", blank="outcome = None")
    np.testing.assert_equal(cohort.numbers("patient age"), [26, 36, np.nan, 38.5])
    np.testing.assert_equal(cohort.numbers("amh"), [1.5, np.nan, 0.25, 2])
    assert list(cohort.text("outcome")) == ["None", "None", "Birth", "birth"]
    with pytest.raises(UserError, match=r"'999' in row 5.*table.missing='Eggs = 999'"):
        cohort.numbers("eggs")
    assert read(not_missing="eggs = 999").numbers("eggs")[3] == 999
    assert read(missing="agee = 1").unknown_names() == ["agee"]


def test_a_code_for_unknown_cannot_pass_a_filter(read):
    with pytest.raises(UserError, match="code for unknown"):
        read(filters="eggs > 5")
    assert len(read(filters="eggs < 5")) == 1


@pytest.mark.parametrize(
    ("filters", "rows"),
    [
        ("cause_tubal_yn = 1", [2, 4, 5]),
        ("Outcome = birth|none; patient age != missing", [2, 5]),
        ("Outcome != birth", [2]),
        ("AMH = missing", [3]),
        (["patient age >= 35", "eggs > 5"], [3]),
    ],
)
def test_filters(read, filters, rows):
    cohort = read(filters=filters, missing=999)
    assert [row.number for row in cohort.rows] == rows and cohort.flow[-1][1] == len(rows)


def test_names_and_values_may_hold_an_operator(read):
    text = "Follicles >14 mm;x\n>5;1\n2;1"
    for rule in ("follicles >14 mm = >5", "follicles >14 mm > 2", "follicles >14 mm != 2"):
        assert [row.number for row in read(text, filters=rule).rows] == [2]


def test_dates_can_be_compared(read):
    assert len(read("day\n2017-12-31\n2018-01-01 08:00:00", filters="day >= 2018-01-01")) == 1


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ("patient age < 30", "'18-34' in row 2.*cuts through"),
        ("Outcome = born", "no row is left.*None"),
        ("Outcome", "not a rule"),
        ("AMH > low", "needs a number"),
    ],
)
def test_bad_filters(read, filters, message):
    with pytest.raises(UserError, match=message):
        read(filters=filters)


def test_excel_dates_are_named_and_changed_only_on_request(read):
    text = "AMH;x\nJän.26;1\n0.5;1\n01.Apr;1\n"
    with pytest.raises(UserError, match=r"'Jän.26' in row 2, '01.Apr' in row 4: 2 numbers"):
        read(text).numbers("AMH")
    for policy, expected in [("repair", [1.26, 0.5, 1.4]), ("missing", [np.nan, 0.5, np.nan])]:
        cohort = read(text, excel_dates=policy)
        np.testing.assert_equal(cohort.numbers("AMH"), expected)
        assert "Excel" in cohort.notes["AMH", "dates"]
    assert read("AMH;x\nJän.26;1").is_numeric("AMH")


def test_thousands_are_not_guessed(read):
    with pytest.raises(UserError, match="decimals or thousands"):
        read("E2;x\n1.427;1\n802;1").numbers("E2")
    assert read("E2;x\n1.427;1\n0.8;1").numbers("E2")[0] == 1.427
    assert list(read("E2;x\n1.427,5;1\n0,8;1", decimal="comma").numbers("E2")) == [1427.5, 0.8]
    with pytest.raises(UserError, match=r"'0\.8' in row 3, but"):
        read("E2;x\n1.427;1\n0.8;1", decimal="comma").numbers("E2")


def test_lists_need_no_quoting():
    assert listed("a, 010 ,no", ",") == listed("[a,010,'no']") == listed(["a", "010", "no"])


def test_the_real_tables(shared):
    kromp = read_cohort(shared / "clinical/kromp_2023.csv", ["AMH"], TableSettings(excel_dates="repair"))
    assert list(kromp.numbers("AMH")[:3]) == [1.26, 2, 10.9] and "501" in kromp.notes["AMH", "dates"]
    settings = TableSettings(blank="live birth occurrence = 0")
    hfea = read_cohort(shared / "clinical/hfea_2015_2016.zip", [], settings)
    assert (hfea.numbers("live birth occurrence") == (hfea.numbers("number of live births") > 0)).all()
    assert len(hfea) == 86_169
