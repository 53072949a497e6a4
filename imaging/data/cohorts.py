"""Sorts a data set's images into patients, and each patient's into embryos."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from imaging.data.patients import EMBRYO, column_kind, connect_rows, letters, normalise_id
from imaging.data.samples import Dataset
from imaging.data.tables import column_key

_ID = "(id|no|nr|num|number|code|name)?"
# Matched against a header's letters and digits.
WELL = re.compile(rf"well{_ID}")
COHORT = re.compile(rf"(cycle|treatment|retrieval|dish|slide){_ID}")
PLANE = re.compile(rf"(focal|focus|z)?(plane|slice){_ID}|z|focus|focaldepth")


@dataclass
class Cohorts:
    """The outcome of `find_cohorts`."""

    column: str  # the header that names the patients
    # By patient as first written, her embryos, each as the indices of its images. Empty if they are unknown.
    embryos: dict[str, list[list[int]]] = field(default_factory=dict)
    embryo_column: str = ""
    note: str = ""  # on how embryos were told apart, or why they cannot be


def find_cohorts(
    dataset: Dataset, embryo_column: str | None = None, originals: np.ndarray | None = None
) -> Cohorts | None:
    """Return each patient's embryos, or None if no column names patients. A blank patient is left out.

    Args:
        dataset: The images.
        embryo_column: Names each image's embryo. By default it is found by its header.
        originals: Shape (images,), equal for copies of one picture.
    """
    grouping = dataset.grouping
    named = [header for header in [*grouping.columns, *grouping.ignored] if column_kind(header) == "patient"]
    others = [header for header in grouping.columns if not EMBRYO.fullmatch(letters(header))]
    if not (column := next(iter(named + others), None)):
        return None

    def ids(header: str) -> list[str]:
        return [normalise_id(sample[column_key(header)]) for sample in dataset]

    def matching(pattern: re.Pattern) -> list[str]:
        headers = (header for key, header in dataset.headers.items() if key not in dataset.targets)
        return [header for header in headers if pattern.fullmatch(letters(header))]

    patients = ids(column)
    candidates = matching(EMBRYO) + matching(WELL)
    embryo = embryo_column or next(iter(candidates), "")
    if not embryo and (planes := [header for header in matching(PLANE) if len(set(ids(header))) > 1]):
        # As where `group` ties an embryo's planes together.
        fits = (
            h
            for h in grouping.columns
            if len({*zip(patients, ids(h), ids(planes[0]), strict=True)}) == len(dataset)
        )
        if not (embryo := next(fits, "")):
            note = (
                f"'{planes[0]}' names focal planes, but no column names their embryo. Add a column 'embryo'."
            )
            return Cohorts(column, note=note)
    links = [] if originals is None else [list(map(str, originals))]
    if embryo:  # embryos are often numbered within each patient and cycle
        keys = zip(ids(embryo), patients, *map(ids, matching(COHORT)), strict=True)
        links.append([key[0] and repr(key) for key in keys])
        note = f"Images with the same '{embryo}' are one embryo, with their mean score."
    else:
        note = "Each image counts as an embryo. If some show the same one, name it in a column 'embryo'."
    found: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    written: dict[str, str] = {}
    for index, (patient, number) in enumerate(zip(patients, connect_rows(links, len(dataset)), strict=True)):
        if patient:
            found[written.setdefault(patient, dataset[index][column_key(column)])][number].append(index)
    return Cohorts(column, {name: list(each.values()) for name, each in found.items()}, embryo, note)
