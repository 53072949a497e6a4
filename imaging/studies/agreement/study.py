"""Agreement between and within observers, from a table of their ratings."""

import logging
from pathlib import Path
from typing import Any

from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.icc import band
from imaging.evaluation.intervals import Estimate
from imaging.evaluation.report import write_report
from imaging.files import PathLike, write_json
from imaging.runs.outputs import choose_output, claim_output
from imaging.studies.agreement.methods import agreement_methods
from imaging.studies.agreement.ratings import Ratings, read_ratings
from imaging.studies.agreement.report import (
    agreement_sections,
    gap_warnings,
    influence_warnings,
    influential_values,
    reversal_warnings,
    summary_lines,
)
from imaging.studies.agreement.statistics import (
    OVERALL,
    OVERALL_INTERVAL,
    Comparison,
    compare_observers,
    distribution,
)
from imaging.studies.agreement.values import Coding, Option

log = logging.getLogger(__name__)


def agreement(
    table: PathLike,
    out: PathLike | None = None,
    *,
    missing: Option = None,
    not_missing: Option = None,
    grades: Option = None,
    group: str | None = None,
) -> Path:
    """Measure agreement between and within observers, and return the folder with the results.

    Args:
        table: The ratings, laid out as docs/agreement.md says.
        out: A new or empty folder. By default one is made in runs/.
        missing: Codes for unknown, such as "9,ND", or "icm=3" for one method. It may be a list of such.
        not_missing: True ratings that look like such codes.
        grades: Grades in order, such as "poor,fair,good". The letters A to F need none.
        group: The column of patients or donors, if it is not found by its name; "none" for no grouping.
    """
    table, folder = Path(table), choose_output(out, "agreement")
    study = read_ratings(table, Coding(missing, not_missing, grades), group)
    results = [(ratings, compare_observers(ratings)) for ratings in study.methods]
    if not any(each.icc.n > 1 for _, comparisons in results for each in comparisons):
        raise UserError(
            f"{table} has nothing to compare. It needs two or more ids, each rated by two observers in a "
            "repetition or in two repetitions of an observer. Check that they use the same ids."
        )
    warnings = [
        text
        for check in (influence_warnings, reversal_warnings, gap_warnings)
        for each in results
        for text in check(*each)
    ] + study.warnings
    methods = {ratings.method: _metrics(ratings, comparisons) for ratings, comparisons in results}
    metrics = {
        "table": str(table),
        "methods": methods,
        "group_columns": study.group_columns,
        "overall_interval": OVERALL_INTERVAL,
        "warnings": warnings,
    }
    with claim_output(folder):
        for file, key in {
            "agreement": "comparisons",
            "kappa": "kappa",
            "bland_altman": "bland_altman",
        }.items():
            if rows := [row for each in methods.values() for row in each.get(key, [])]:
                write_table(folder / f"{file}.csv", rows)
        write_json(folder / "metrics.json", metrics)
        sections = agreement_sections(results, study.grouping, warnings)
        write_report(
            folder / "report.html", f"Observer agreement: {table.name}", sections, agreement_methods(results)
        )
    log.info(study.grouping)
    for ratings, comparisons in results:
        log.info("Agreement on %s, with robust 95%% intervals:", ratings.method)
        for line in (line for each in comparisons for line in summary_lines(each)):
            log.info(line)
    for text in warnings:
        log.warning(text)
    log.info("Report: %s", folder / "report.html")
    return folder


def _columns(estimates: dict[str, Estimate]) -> dict[str, float]:
    return {
        name if key == "value" else f"{name}_{key}": value
        for name, estimate in estimates.items()
        for key, value in estimate.items()
    }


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
        "robust_ci_low": comparison.robust["ci_low"],
        "robust_ci_high": comparison.robust["ci_high"],
        "no_robust_interval": comparison.no_interval,
    } | _columns(comparison.coefficients)


def _metrics(ratings: Ratings, comparisons: list[Comparison]) -> dict[str, Any]:
    pairs = [
        {"method": ratings.method, "kind": each.kind, "comparison": each.name}
        | {"first": pair.first, "second": pair.second, "n": len(pair.rows), **_columns(pair.estimates)}
        for each in comparisons
        for pair in each.pairs
    ]
    return {
        "comparisons": [_row(ratings.method, each) for each in comparisons],
        "kappa" if ratings.levels else "bland_altman": pairs,
        "grades": list(ratings.levels.values()),
        "distribution": distribution(ratings.values),
        "distribution_by_observer": {
            name: distribution(ratings.values[:, index]) for index, name in enumerate(ratings.observers)
        },
        "influential_values": influential_values(ratings, comparisons),
    }
