"""Finds the images on which runs can be compared, and refuses runs that cannot be."""

from collections.abc import Iterator

from imaging.errors import UserError, some
from imaging.studies.comparison.runs import Run

SAME_DATA = "Score both models on one table with imaging evaluate, and compare those folders."


def common_images(runs: list[Run]) -> list[str]:
    """Return the images that all runs scored. Only validation sets may differ, never test sets."""
    first = runs[0]
    if problems := [problem for run in runs[1:] if (problem := next(_mismatches(first, run), None))]:
        raise UserError(*problems[:5], *[f"And {len(problems) - 5} more runs."] * (len(problems) > 5))
    if images := sorted(set(first.rows).intersection(*(run.rows for run in runs))):
        return images
    raise UserError(
        f"{some(run.folder for run in runs)} have no validation image in common. "
        "Compare trials with the same data and split.* settings."
    )


def _mismatches(first: Run, second: Run) -> Iterator[str]:
    """Each check counts on those before it."""
    pair, both = (first, second), f"{first.folder} and {second.folder}"
    if len(set(tasks := [f"{run.metrics['task']} ({run.metrics['kind']})" for run in pair])) > 1:
        yield f"{both} are of different tasks: {tasks[0]} and {tasks[1]}. Compare each task's runs apart."
    validated = [run.folder for run in pair if run.scored_on == "validation"]
    if len(validated) == 1:
        yield (
            f"Of {both}, only {validated[0]} was scored on validation images, whose figures cannot stand "
            "beside test figures. Compare that sweep alone, or repeat it with sweep.pick=false."
        )
    if not validated and (odd := sorted(first.rows.keys() ^ second.rows.keys())):
        yield (
            f"{both} were scored on different images: only one of them has {some(odd, 3)}. "
            f"Runs match if their data, its path and their split.* settings do. {SAME_DATA}"
        )
    if not (images := sorted(first.rows.keys() & second.rows.keys())):
        return
    ours, theirs = (run.scorecard(images) for run in pair)
    if (ours.classes, list(ours.measures)) != (theirs.classes, list(theirs.measures)):
        yield (
            f"{both} have different classes, or only one orders them: {ours.classes}; and {theirs.classes}. "
            "Compare runs with the same task.* settings."
        )
    if odd := [
        f"{image} ({a} or {b})"
        for image, a, b in zip(images, ours.truth, theirs.truth, strict=True)
        if a != b
    ]:
        yield f"{both} have different labels: {some(odd, 3)}. {SAME_DATA}"
    units = {(first.rows[image]["unit"], second.rows[image]["unit"]) for image in images}
    if any(len(set(side)) < len(units) for side in zip(*units, strict=True)):
        yield f"{both} put the images in different groups. {SAME_DATA}"
    if odd := [
        image for image in images if first.rows[image]["fingerprint"] != second.rows[image]["fingerprint"]
    ]:
        yield f"{both} have different pictures under the same names: {some(odd, 3)}. {SAME_DATA}"
