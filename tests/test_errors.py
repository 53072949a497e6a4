import pickle

from imaging.errors import RetryError, UserError


def test_a_problem_that_repeats_is_said_once():
    names = ["my images/Anna A.png", "my images/Bo.tif", *(f"images/e_{n}.png" for n in range(38))]
    missing = [f"a b.csv, row {row}: {name} does not exist. Check it." for row, name in enumerate(names, 2)]
    blank = [f"a b.csv, row {row}: '{name}' is blank." for row in (4, 5, 6) for name in ("fold", "group")]
    error = UserError(*missing, *blank, "Class '2' is too rare.")
    assert len(error.problems) == 47
    assert str(error).split("\n- ") == [
        "4 problems:",
        f"{missing[0]} This occurs 40 times: rows 2, 3, 4, 5, 6 and 35 more.",
        f"{blank[0]} This occurs 3 times: rows 4, 5, 6.",
        f"{blank[1]} This occurs 3 times: rows 4, 5, 6.",
        "Class '2' is too rare.",
    ]


def test_folding_keeps_the_values_and_the_files():
    labels = [f"t.csv, row {row}: unknown label '{label}'." for row, label in enumerate("abcda", 2)]
    labels[1] += " Did you mean 'B'?"
    assert str(UserError(*labels)).endswith("5 times: rows 2, 3, 4, 5, 6. It concerns 'a', 'b', 'c', 'd'.")
    sizes = [f"masks/{size}.png is {size}×30, unlike its image." for size in (1, 2, 3)]
    assert str(UserError(*sizes)) == f"{sizes[0]} This occurs 3 times: masks/1.png, masks/2.png, masks/3.png."


def test_different_problems_stay_apart():
    problems = [f"t.csv, row 2: a.png {text}." for text in ("is empty", "is too large", "has no mask")]
    problems += [f"Unknown key '{key}'." for key in "abcde"]
    assert str(UserError(*problems)).split("\n- ")[1:] == problems


def test_errors_cross_processes():
    assert pickle.loads(pickle.dumps(RetryError("a", may_change=["b"]))).may_change == ["b"]
