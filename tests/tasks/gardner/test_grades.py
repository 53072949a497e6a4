import random

import pytest

from imaging.tasks.gardner.grades import CLASSES, Grade, parse_grade, parse_part

FORMS = {
    "4AB": ["4AB", "4 ab", "4A/B", "4-A-B", "4A-B+", "4+ A−B", "4(a,b)", "BL4AB", "４ＡＢ", "XB AB"],
    "1": ["1", "1.0", "EB", "early blastocyst", "1BB", "1B-B-"],
    "5??": ["5", "HB", "Hatching", "5XX"],
    "5AA": ["HB AA", "hb-aa"],
    "6B?": ["6B?", "6Bx", "hatched B?"],
    "": ["", "NA", "n/a", "-", "?"],
}


@pytest.mark.parametrize("grade", FORMS)
def test_the_forms_that_labs_type(grade):
    assert {str(parse_grade(text, {}).defined()) for text in FORMS[grade]} == {grade}


@pytest.mark.parametrize(
    "text", ["0", "7AA", "4A", "4AD", "AB", "3-4AA", "3/4", "4AB/C", "4.5", "411", "M", "EB AA", "4AB" * 999]
)
def test_what_could_be_misread_is_not_read(text):
    assert parse_grade(text, {}) is None


def test_a_labs_own_spellings():
    aliases = {"EB": "4", "D": "C", "M": "NONE", "TOP": "5AA", "1": "A"}
    found = [str(parse_grade(text, aliases)) for text in ("EB ab", "3AD", "m", "Top")]
    assert found == ["4AB", "3AC", "", "5AA"]
    assert [parse_part(part, "1", aliases) for part in CLASSES] == ["1", "A", "A"]


def test_parts_in_columns_of_their_own():
    assert [parse_part("expansion", text, {}) for text in ("4.0", "HB", "", "0", "4AB")] == [
        "4",
        "5",
        "",
        None,
        None,
    ]
    assert [parse_part("te", text, {}) for text in ("b+", "ND", "2", "A/B")] == ["B", "", None, None]


def test_decoration_never_changes_a_grade_and_noise_never_makes_one_up():
    rng = random.Random(0)
    for _ in range(2000):
        grade = Grade(*map(rng.choice, CLASSES.values()))
        text = "".join(
            rng.choice([part, part.lower()]) + rng.choice(["", "+", "-"]) + rng.choice(["", " ", "/", ", "])
            for part in grade
        )
        assert parse_grade(text, {}) == grade
        assert parse_grade(str(grade), {}) == grade.defined()
        noise = "".join(rng.choices("01234567ACD+-/ ", k=rng.randint(1, 5)))
        if found := parse_grade(noise, {}):
            assert "".join(found) == "".join(filter(str.isalnum, noise))
