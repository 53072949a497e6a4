"""The errors that a user can mend, and the wording of their messages."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

MIN_REPEATS = 3  # fewer are listed one by one
MAX_VARIANTS = 3  # of one problem with different quoted values, listed apart

_PLACE = re.compile(r"(?P<table>.+?), row (?P<row>\d+)|(?P<file>((?!: )[^\n])*?\.[a-zA-Z]\w{1,3})(?=[:,]? )")
_QUOTED = re.compile(r"(?<!\w)'.*?'(?!\w)")
# A leading file name, which may hold spaces; a suggestion; brackets; any word with a slash, dot or digit.
_DETAILS = re.compile(r"^.*?\.[a-zA-Z]\w{1,3}\b|Did you mean \?|\(.*?\)|(?<!\S)\S*([/\\\d]|\.\w)\S*")
_OUT_OF_MEMORY = re.compile(
    "out of memory|can't allocate memory|not enough memory|ALLOC(ATION)?_FAILED|Invalid buffer size"  # torch
    "|Failed to allocate|bad.alloc"  # OpenCV and ONNX Runtime
)


class UserError(Exception):
    """One or more mistakes in the input. The command line prints them and exits with status 2.

    `problems` lists every one. As text, a problem that repeats is said once, with its count and first rows.
    """

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        lines = summarise_problems(self.problems)
        return lines[0] if len(lines) == 1 else "\n- ".join([f"{len(lines)} problems:", *lines])


class RetryError(UserError):
    """Stops a run with advice to change a setting, as when memory runs out.

    The same command continues the run. One that differs only in settings whose names start with any of
    `may_change` starts afresh in the same output folder.
    """

    def __init__(self, *problems: str, may_change: Sequence[str] = ()) -> None:
        super().__init__(*problems)
        self.may_change = list(may_change)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether a library's error says that a GPU or the CPU has run out of memory."""
    return (
        isinstance(error, MemoryError)
        or type(error).__name__ == "OutOfMemoryError"  # torch's, which must not be imported here
        or (not isinstance(error, UserError) and bool(_OUT_OF_MEMORY.search(str(error))))
    )


def summarise_problems(problems: Iterable[str]) -> list[str]:
    """Return the problems, with those that differ only in their row, file or values folded into one."""
    kinds: defaultdict[object, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for problem in dict.fromkeys(problems):
        if place := _PLACE.match(problem):
            rest = problem[place.end() :]
            words = _DETAILS.sub("", _QUOTED.sub("", rest)).split()
            kinds[place["table"], *words][" ".join(_QUOTED.findall(rest)[:1])].append(problem)
        else:
            kinds[problem][""].append(problem)
    lines = []
    for variants in kinds.values():
        if len(variants) <= MAX_VARIANTS:
            lines += [line for repeats in variants.values() for line in _fold(repeats)]
        else:
            (line,) = _fold([problem for repeats in variants.values() for problem in repeats])
            lines.append(f"{line} It concerns {some(variants, 12)}.")
    return lines


def _fold(repeats: list[str]) -> list[str]:
    if len(repeats) < MIN_REPEATS:
        return repeats
    places = [place for place in map(_PLACE.match, repeats) if place]
    if places[0]["row"]:
        where = "rows " + some(sorted({int(place["row"]) for place in places}))
    else:
        where = some(dict.fromkeys(place["file"] for place in places))
    return [f"{repeats[0]} This occurs {len(repeats):,} times: {where}."]


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the nearest choice, or an empty string."""
    return "".join(f" Did you mean '{match}'?" for match in get_close_matches(word, list(choices), n=1))


def some(names: Iterable[object], most: int = 5) -> str:
    """Return the first few names, and how many more there are."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
