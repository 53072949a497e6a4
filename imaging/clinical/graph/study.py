"""Runs the analyses that the settings ask for, and gathers their results."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from imaging.clinical.graph import checks, eggs
from imaging.clinical.graph.dags import count_dags, pattern
from imaging.clinical.graph.independence import Hypothesis, IndependenceTester
from imaging.clinical.graph.reading import SampleReader
from imaging.clinical.graph.regression import Regression
from imaging.clinical.graph.sample import MIN_ROWS, Sample, sample_clusters
from imaging.clinical.graph.search import SearchResult, detectable_correlation, find_graphs
from imaging.clinical.graph.settings import GraphSettings
from imaging.clinical.graph.transfers import Terms, Transfers, compare_inputs, predict_twins
from imaging.clinical.settings import listed
from imaging.errors import some

log = logging.getLogger(__name__)
Rows = list[dict[str, Any]]


@dataclass
class Study:
    """The results of one run."""

    settings: GraphSettings
    grouping: str  # a sentence on which column names the patients
    metrics: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    independencies: Rows = field(default_factory=list)
    edges: Rows = field(default_factory=list)
    # What the figures need besides; None where that analysis was not asked for.
    graph: tuple[IndependenceTester, SearchResult] | None = None
    ranks: checks.Ranks | None = None
    implantation: Regression | None = None
    maturation: eggs.Maturation | None = None
    hormones: list[eggs.Hormone] = field(default_factory=list)


def run_study(source: SampleReader, settings: GraphSettings) -> Study:
    """Return the results of every analysis that the settings ask for."""
    study, alpha = Study(settings, source.grouping), settings.independence.alpha
    # All is read first, so that a mistake shows before the long steps.
    sample = source.graph_sample() if len(listed(settings.columns, ",")) > 1 else None
    transfers = source.transfers() if settings.transfer.heartbeats else None
    matured = source.maturation_sample() if settings.eggs.mature else None
    levels = [source.hormone_sample(name) for name in listed(settings.eggs.hormones, ",")]
    if sample:
        _add_graph(study, sample)
    if transfers:
        _add_transfers(study, transfers, source.cohort.spelt(str(settings.transfer.heartbeats)))
    if matured:
        study.maturation = eggs.maturation(matured, alpha)
        study.metrics["maturation"] = study.maturation.metrics
    if levels:
        study.hormones = [eggs.hormone(each, settings.eggs.trim, alpha) for each in levels]
        study.metrics["hormones"] = {each.sample.names[1]: each.metrics for each in study.hormones}
    study.warnings += source.notes
    study.metrics |= {"rows": source.cohort.flow, "group": source.group, "warnings": study.warnings}
    return study


def _add_graph(study: Study, sample: Sample) -> None:
    log.info("Testing %d variables on %s rows.", len(sample.names), f"{len(sample.values):,}")
    tester, names = IndependenceTester(sample, study.settings.independence), sample.names
    graphs = find_graphs(tester)
    study.graph = tester, graphs

    def spelled(hypothesis: Hypothesis) -> dict[str, Any]:
        a, b, given = hypothesis
        recorded = "+".join(sample.names_of(node for node in (a, b, *given) if node in sample.indicators))
        row = {"a": names[a], "b": names[b], "given": "+".join(sample.names_of(given))}
        result = tester.test(*hypothesis)
        return (
            row
            | {key: getattr(result, key, None) for key in ("r", "p", "n", "independent")}
            | {"recorded": recorded, "u_shaped": bool(result and result.u_shaped)}
        )

    def first_by_pair(tests: list[Hypothesis]) -> Rows:
        return [spelled(each) for each in {each[:2]: each for each in tests[::-1]}.values()]

    conflicts = set(graphs.conflicts)
    errors = [each.se for each in graphs.results.values() if each.independent]
    rows = {
        each: spelled(each) | {"separated": each in graphs.implied, "conflict": each in conflicts}
        for each in sorted(graphs.results, key=lambda each: (each.a, each.b, len(each.given)))
    }
    study.independencies = list(rows.values())
    edges = [
        {
            "from": names[edge.source],
            "to": names[edge.target],
            "oriented": edge.oriented,
            "disputed": edge.disputed,
        }
        | {key: spelled(edge.hypothesis).get(key) for key in ("given", "r", "p", "n", "u_shaped")}
        for edge in graphs.edges
    ]
    study.edges += edges
    study.metrics["graph"] = {
        "variables": names,
        "n": len(sample.values),
        "fits": not conflicts,
        "graphs": {
            "all": count_dags(len(names)),
            "matching": 0 if conflicts else graphs.count_without_tiers,
            "within_tiers": 0 if conflicts else graphs.count,
        },
        "edges": edges,
        "edges_of_other_graphs": [sample.names_of(pair) for pair in graphs.rival_edges],
        "missing_edges": [spelled(each) for each in graphs.missing_edges()],
        "conflicts": first_by_pair(graphs.conflicts),
        "unresolved": first_by_pair(graphs.unresolved),
        "detectable_r": detectable_correlation(float(np.median(errors)), tester.settings.alpha)
        if errors
        else None,
    }
    for key, text in {
        "conflicts": "No graph fits every test. These pairs contradict the closest",
        "unresolved": "The rows are too few to settle the edge, or its absence, between",
    }.items():
        if pairs := some(f"{row['a']} and {row['b']}" for row in study.metrics["graph"][key]):
            study.warnings.append(f"{text}: {pairs}.")
    if not study.settings.tiers and any(edge.oriented for edge in graphs.edges):
        study.warnings.append("No tiers were given, so an arrow can run against time. Add tiers='A,B; C'.")
    if graphs.truncated:
        study.warnings.append(
            "Too many graphs tie to follow them all, so directions may look surer than they are. Give tiers."
        )
    _add_checks(study, sample, graphs, rows)


def _add_checks(
    study: Study, sample: Sample, graphs: SearchResult, rows: dict[Hypothesis, dict[str, Any]]
) -> None:
    """Repeat the search on the training rows, so that the test rows have chosen nothing."""
    settings, rng = study.settings.checks, np.random.default_rng(study.settings.seed)
    held = sample_clusters(sample.clusters, settings.test_fraction, rng)
    train, test = sample.take(~held), sample.take(held)
    tester = IndependenceTester(train, study.settings.independence)
    if len(np.unique(test.clusters)) < MIN_ROWS or not all(
        tester.can_fit(node, train.recorded([node])) for node in range(len(train.names))
    ):
        study.warnings.append(
            f"No check on held-out rows was made: it needs {MIN_ROWS} rows or groups in each part, and "
            "values that vary."
        )
        return
    trained = find_graphs(tester)
    for hypothesis, row in rows.items():
        for part, result in zip(
            checks.PARTS, (tester.test(*hypothesis), tester.held_out(hypothesis, test)), strict=True
        ):
            row |= {f"r_{part}": result and result.r, f"p_{part}": result and result.p}
    whole, again = pattern(graphs.dag), pattern(trained.dag)
    if settings.sets:
        study.ranks = checks.rank_p_values(tester, trained.dag, test, settings, rng)
    study.metrics["checks"] = {
        "n_train": len(train.values),
        "n_test": len(test.values),
        "same_graph": whole == again,
        "edges_only_on_all_rows": sorted(map(sample.names_of, whole[0] - again[0])),
        "edges_only_on_training_rows": sorted(map(sample.names_of, again[0] - whole[0])),
        "variance_explained": checks.variance_explained(tester, trained.dag, test),
        "ranks": study.ranks and study.ranks.summary(),
    }
    if whole != again:
        study.warnings.append(
            "The training rows alone give another graph, so this one is not stable. The checks are of that "
            "other graph."
        )


def _add_transfers(study: Study, transfers: Transfers, outcome: str) -> None:
    log.info("Fitting implantation in %s transfers.", f"{len(transfers.embryos):,}")
    settings = study.settings
    terms = Terms(settings.transfer.cycle_term, settings.transfer.twinning)
    if terms.cycle and transfers.embryos.max() == 1:
        terms = terms._replace(cycle=False)
        study.warnings.append(
            "The cycle term is left out: single transfers cannot tell it from the embryo's own chance."
        )
    study.implantation, found = compare_inputs(transfers, terms)
    held = sample_clusters(
        transfers.clusters, settings.checks.test_fraction, np.random.default_rng(settings.seed)
    )
    twins = predict_twins(transfers.take(~held), transfers.take(held))
    study.metrics["transfer"] = {"outcome": outcome, **found, "held_out_twins": twins}
    study.edges += [
        {"from": each["input"], "to": outcome, "oriented": True, "disputed": each["log_bayes_factor"] < 1}
        | {
            "n": found["cycles"],
            "logit_per_sd": each["logit_per_sd"]["value"],
            "log_bayes_factor": each["log_bayes_factor"],
        }
        for each in found["inputs"]
        if each["order"]
    ]
    if not terms.twinning and (more := found["more_heartbeats_than_embryos"]):
        study.warnings.append(
            f"Without the twinning term, {more:,} counts of heartbeats were capped at the number of embryos."
        )
