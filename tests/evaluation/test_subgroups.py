from imaging.evaluation.subgroups import subgroups


def sizes(cells):
    return {name: int(mask.sum()) for name, mask in subgroups(cells).items()}


def test_text_among_many_numbers_keeps_the_column():
    found = sizes([*map(str, range(1, 61)), "NA", "unknown", ""])
    quarters = dict.fromkeys(["1 to 15", "16 to 30", "31 to 45", "46 to 60"], 15)
    assert found == quarters | {"(not a number)": 2, "(blank)": 1}


def test_values_are_matched_without_case():
    assert sizes(["North", "north", "South", ""]) == {"North": 2, "South": 1, "(blank)": 1}


def test_constant_and_naming_columns_have_no_subgroups():
    assert not subgroups(["a"] * 5)
    assert not subgroups(list("abcde"))
    assert not subgroups([f"name {k // 2}" for k in range(100)])
