"""Agreement between and within observers, from a table of their ratings."""

import logging
from pathlib import Path
from typing import Any

from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.icc import band
from imaging.evaluation.report import write_report
from imaging.files import PathLike, write_json
from imaging.runs.outputs import choose_output, claim_output
from imaging.studies.agreement.ratings import Ratings, read_ratings
from imaging.studies.agreement.report import (
    agreement_sections,
    describe,
    gap_warnings,
    influence_warnings,
    influential_values,
)
from imaging.studies.agreement.statistics import (
    OVERALL,
    OVERALL_INTERVAL,
    Comparison,
    compare_observers,
    distribution,
)

log = logging.getLogger(__name__)


def agreement(table: PathLike, out: PathLike | None = None) -> Path:
    """Writes agreement.csv, metrics.json and report.html, and returns their folder."""
    table, folder = Path(table), choose_output(out, "agreement")
    methods, passed_over = read_ratings(table)
    studies = [(ratings, compare_observers(ratings)) for ratings in methods]
    rows = [_row(ratings.method, each) for ratings, comparisons in studies for each in comparisons]
    if not any(row["n"] > 1 for row in rows):
        raise UserError(
            f"{table} has nothing to compare. It needs two or more ids, each rated by all observers of a "
            "repetition or in all repetitions of an observer. Check that they use the same ids."
        )
    warnings = [
        text for check in (influence_warnings, gap_warnings) for study in studies for text in check(*study)
    ] + passed_over
    metrics = {
        "table": str(table),
        "methods": {ratings.method: _metrics(ratings, comparisons) for ratings, comparisons in studies},
        "overall_interval": OVERALL_INTERVAL,
        "warnings": warnings,
    }
    with claim_output(folder):
        write_table(folder / "agreement.csv", rows)
        write_json(folder / "metrics.json", metrics)
        sections = agreement_sections(studies, warnings)
        write_report(folder / "report.html", f"Observer agreement: {table.name}", sections)
    for ratings, comparisons in studies:
        log.info("ICC of %s:", ratings.method)
        for each in comparisons:
            size = "mean; span of the intervals above" if each.name == OVERALL else f"n = {each.icc.n}"
            log.info("  %-7s %-13s %s (%s)", each.kind, each.name, describe(each.icc), size)
    for text in warnings:
        log.warning(text)
    log.info("Report: %s", folder / "report.html")
    return folder


def _row(method: str, comparison: Comparison) -> dict[str, Any]:
    icc = comparison.icc
    return {
        "method": method,
        "comparison": comparison.name,
        "icc": icc.value,
        "ci_low": icc.ci_low,
        "ci_high": icc.ci_high,
        "n": icc.n,
        "band": band(icc.value),
        "kind": comparison.kind,
        "interval": "span of the repetitions' intervals" if comparison.name == OVERALL else "95%",
        "icc_without_influential": comparison.icc_without.value if comparison.icc_without else None,
    }


def _metrics(ratings: Ratings, comparisons: list[Comparison]) -> dict[str, Any]:
    return {
        "comparisons": [_row(ratings.method, each) for each in comparisons],
        "distribution": distribution(ratings.values),
        "distribution_by_observer": {
            name: distribution(ratings.values[:, index]) for index, name in enumerate(ratings.observers)
        },
        "influential_values": influential_values(ratings, comparisons),
    }
