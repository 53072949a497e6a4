"""The words and tables of a graph report."""

import math
from collections.abc import Iterator
from typing import Any

from imaging.clinical.graph import figures
from imaging.clinical.graph.checks import topological_order
from imaging.clinical.graph.eggs import MIN_VARIANCE_ROWS
from imaging.clinical.graph.independence import IndependenceTester
from imaging.clinical.graph.search import SearchResult
from imaging.clinical.graph.study import Rows, Study
from imaging.evaluation.report import Grid, Section, counted, number, with_interval

MOST_PANELS = 20
TEST_HEADER = ["Pair", "Given", "r", "P", "Rows", "Independent"]


def findings(study: Study) -> Iterator[str]:
    """Yield a sentence or two for each analysis."""
    if graph := study.metrics.get("graph"):
        counts, edges = graph["graphs"], graph["edges"]
        if graph["fits"]:
            within = f" With the tiers: {counts['within_tiers']:,}." if study.settings.tiers else ""
            every = f"Possible graphs of {len(graph['variables'])} variables: {counts['all']:,}."
            yield f"{every} Matching the tests: {counts['matching']:,}.{within}"
        else:
            yield "No graph fits the independencies found; this is the closest."
        yield f"Edges: {'; '.join(map(_edge, edges)) or 'none'}."
        if weakest := graph["detectable_r"]:
            weakest = min(max(weakest, study.settings.independence.threshold), 1)
            yield f"With {graph['n']:,} rows, an edge weaker than about r = {weakest:.2f} can be missed."
    if transfer := study.metrics.get("transfer"):
        needed = ", ".join(each["input"] for each in transfer["inputs"] if each["order"]) or "no input"
        twins = [row for row in transfer["held_out_twins"] if row["embryos"] == "all"]
        forecasts = ", ".join(f"{row['expected']:,.0f} ({row['model']})" for row in twins)
        yield f"Implantation depends on {needed}."
        if cycle := transfer["chances"].get("cycle"):
            verdict = "There is a cycle effect" if transfer["cycle_effect"] else "No cycle effect is shown"
            yield f"{verdict}: the chance that a cycle lets embryos implant is {with_interval(cycle)}."
        yield f"Held-out twins: {twins[0]['observed']:,}; forecast {forecasts}."
    if mature := study.metrics.get("maturation"):
        verdict = "vary more" if mature["wider_than_binomial"] else "are not shown to vary more"
        yield (
            f"Mature eggs {verdict} than a binomial allows: dispersion "
            f"{with_interval(mature['dispersion'], 2)}, P {_p(mature['p'])}."
        )
    shapes = {"linear": "is consistent with a line", "curved": "is curved", "unclear": "may be curved"}
    for name, each in study.metrics.get("hormones", {}).items():
        mean, variance = (shapes[each[moment]["shape"]] for moment in ("mean", "variance"))
        yield f"Against the egg count, the mean of {name} {mean}, and its variance {variance}."


def sections(study: Study) -> list[Section]:
    """Return the sections of report.html."""
    found = [Section("Findings", [*findings(study)])]
    if study.warnings:
        found.append(Section("Warnings", [*study.warnings]))
    if study.graph:
        found.append(_graph(study, *study.graph))
    if "checks" in study.metrics:
        found.append(_checks(study))
    if study.implantation:
        found.append(_transfers(study))
    if study.maturation:
        metrics = study.maturation.metrics
        share, given = metrics["fraction_against_eggs"], ", ".join(metrics["orders"])
        text = (
            f"In {counted(metrics['n'], 'row')}, {metrics['mature_fraction']:.1%} of eggs are mature. "
            "Dispersion is the variance of the mature count over that of a binomial, whose chance "
            + (f"may depend on {given}" if given else "is the same in every row")
            + f". Share mature against egg count: r = {number(share['r'])} (P {_p(share['p'])})."
        )
        found.append(Section("Maturation", [text, figures.maturation_figure(study.maturation)]))
    if study.hormones:
        found.append(_hormones(study))
    if study.graph:
        found += _plots(*study.graph)
    flow = Grid(["Step", "Rows left"], [(step, f"{rows:,}") for step, rows in study.metrics["rows"]])
    return [*found, Section("Rows", [flow, study.grouping])]


def _graph(study: Study, tester: IndependenceTester, graphs: SearchResult) -> Section:
    sample, metrics, rule = tester.sample, study.metrics["graph"], tester.settings
    tiers = {
        sample.names[node]: None if node in sample.indicators.values() else sample.tiers[node]
        for node in topological_order(graphs.dag, sample)
    }
    edges, transfer = metrics["edges"], study.metrics.get("transfer")
    key = (
        "r is the correlation given the variables in the table below. A line without a head can point "
        "either way. A test or an equally good graph speaks against a disputed edge. An arrow is a cause "
        "only if no common cause is left out."
    )
    if any(row["u_shaped"] for row in edges):
        key += " The r of a U-shaped edge is with one variable's square; it is negative for an inverted U."
    if transfer and all(each["input"] in tiers for each in transfer["inputs"]):
        tiers[transfer["outcome"]], edges = max(sample.tiers) + 1, study.edges
        key += " Log odds are the transfer model's, for one standard deviation of the input."
    section = Section("The graph" if metrics["fits"] else "The closest graph, which does not fit")
    section.parts += [figures.graph_figure(tiers, edges), key]
    if metrics["edges"]:
        rows = [[_edge(row), *_test(row)] for row in metrics["edges"]]
        section.parts.append(Grid(["Edge", *TEST_HEADER[1:-1]], rows))
    if rivals := metrics["edges_of_other_graphs"]:
        section.parts.append(
            f"Equally good graphs have these edges in place of some above: {_pairs(rivals)}."
        )
    texts = {
        "conflicts": "These tests contradict it: the ends of an edge are independent, or a pair that it "
        "separates is not. A common cause that is left out, effects that cancel or a wrong tier can do that.",
        "unresolved": "These tests speak against it, but the rows are too few to tell a misfit from a weak "
        "or nearly cancelled dependence.",
        "missing_edges": f"Pairs without an edge. Independent means P ≥ {rule.alpha:g} or |r| < "
        f"{rule.threshold:g}. A “no” counts against the graph only if it survives Bonferroni's correction. "
        "independencies.csv has every test.",
    }
    for name, text in texts.items():
        section.parts += [text, _tests(metrics[name])] if metrics[name] else []
    return section


def _checks(study: Study) -> Section:
    checks = study.metrics["checks"]
    text = f"The search was repeated on {checks['n_train']:,} rows, with {checks['n_test']:,} held out. "
    text += (
        "It gave the same graph."
        if checks["same_graph"]
        else "It gave another graph, which is the one checked here. "
        f"Edges lost: {_pairs(checks['edges_only_on_all_rows'])}. "
        f"Edges gained: {_pairs(checks['edges_only_on_training_rows'])}. Directions may differ too."
    )
    header = ["Variable", "Held-out rows", "R² from its parents", "R² from all before it", "Gain"]
    rows = [
        [row["variable"], f"{row['n']:,}", *(number(row[key]) for key in ("graph", "full", "gain"))]
        for row in checks["variance_explained"]
    ]
    section = Section("Model checks", [text, Grid(header, rows)])
    if study.ranks:
        ranks = checks["ranks"]
        shares = [
            [name.capitalize(), *map(number, each.values())] for name, each in ranks["share_as_small"].items()
        ]
        section.parts += [
            "The plots show the sorted P-values of independencies that the graph predicts "
            f"({ranks['independencies']}), on {ranks['rows']:,} rows, beside those of {ranks['sets']:,} "
            "simulated sets. The table has the share of sets with P-values "
            "as small as the data's; near zero, it speaks against that graph. Only the test rows had no "
            "part in choosing it.",
            figures.rank_figure(study.ranks),
            Grid(["Simulated graph", "Training rows", "Test rows"], shares),
        ]
    elif study.settings.checks.sets:
        section.parts.append(
            "There is no rank plot, as the graph predicts no independence that both parts can test."
        )
    return section


def _transfers(study: Study) -> Section:
    metrics = study.metrics["transfer"]
    text = f"{counted(metrics['cycles'], 'transfer')} of {counted(metrics['embryos'], 'embryo')}; "
    text += f"{metrics['more_heartbeats_than_embryos']:,} have more heartbeats than embryos."
    if twinning := metrics["chances"].get("twinning"):
        text += f" The chance that an implanted embryo gives two heartbeats is {with_interval(twinning)}."
    if metrics["design_effect"] > 1:
        text += (
            f" A patient's cycles are related, so the evidence is divided by {metrics['design_effect']:.2f}."
        )
    section = Section("Implantation", [text])
    if study.implantation and metrics["inputs"]:
        header = [
            "Input",
            "Order",
            "Log Bayes factor, with against without",
            "Log odds for one SD, as a line",
        ]
        rows = [
            [
                row["input"],
                row["order"],
                number(row["log_bayes_factor"], 1),
                with_interval(row["logit_per_sd"]),
            ]
            for row in metrics["inputs"]
        ]
        condition = ", in a receptive cycle: one that lets it implant" if metrics["cycle_effect"] else ""
        section.parts += [
            Grid(header, rows),
            "A log Bayes factor above 3 is strong evidence for the input, and one below −3 against. The "
            f"curves are for one embryo, with the other inputs at their medians{condition}.",
            figures.implantation_figure(
                study.implantation, [row["input"] for row in metrics["inputs"]], metrics["cycle_effect"]
            ),
        ]
    header = ["Embryos", "Model", "Transfers", "Twins seen", "Forecast ± SD", "Brier score"]
    twins = sorted(metrics["held_out_twins"], key=lambda row: (row["embryos"] != "all", row["embryos"]))
    cells = [
        "{embryos}",
        "{model}",
        "{cycles:,}",
        "{observed:,}",
        "{expected:,.1f} ± {sd:.1f}",
        "{brier:.5f}",
    ]
    rows = [[cell.format(**row) for cell in cells] for row in twins]
    section.parts += [
        "Held-out transfers with exactly two heartbeats. Each model was chosen and fitted without them.",
        Grid(header, rows),
    ]
    return section


def _hormones(study: Study) -> Section:
    rows = [
        [name, moment, f"{each['n']:,}", *_line(line)]
        for name, each in study.metrics["hormones"].items()
        for moment, line in (("mean", each["mean"]), ("variance", each["variance"]))
    ]
    text = (
        "If each follicle makes its share alone, the mean and the variance are both lines through zero. "
        "Few rows can hide a curve, above all in the variance, whose line has no intervals below "
        f"{MIN_VARIANCE_ROWS} rows."
    )
    header = ["Hormone", "Moment", "Rows", "Slope", "Intercept", "P of a quadratic term", "Order by evidence"]
    return Section("Hormones", [text, Grid(header, rows), *map(figures.hormone_figure, study.hormones)])


def _plots(tester: IndependenceTester, graphs: SearchResult) -> Iterator[Section]:
    edges = [(edge.source, edge.target, edge.hypothesis) for edge in graphs.edges if edge.result]
    text = (
        "Both variables are residuals after regression on those given. The line is fitted by least squares."
    )
    for title, asked in {
        "edges": edges,
        "pairs without an edge": [(each.a, each.b, each) for each in graphs.missing_edges()],
    }.items():
        if asked:
            more = f" The first {MOST_PANELS} of {len(asked)} are shown." if asked[MOST_PANELS:] else ""
            figure = figures.residual_figure(tester, asked[:MOST_PANELS])
            yield Section(f"Residuals of {title}", [text + more, figure])
    if edges:
        figure = figures.curve_figure(tester, [each[:2] for each in edges[:MOST_PANELS]])
        yield Section("Regressions", ["The best polynomial for each edge's two variables alone.", figure])


def _edge(row: dict[str, Any]) -> str:
    edge = f"{row['from']} {'→' if row['oriented'] else '—'} {row['to']}"
    notes = [text for key, text in (("u_shaped", "U-shaped"), ("disputed", "disputed")) if row[key]]
    return f"{edge} ({', '.join(notes)})" if notes else edge


def _test(row: dict[str, Any]) -> list[str]:
    return [row["given"] or "nothing", number(row["r"]), _p(row["p"]), f"{row['n'] or 0:,}"]


def _tests(rows: Rows) -> Grid:
    return Grid(
        TEST_HEADER,
        [[f"{row['a']}, {row['b']}", *_test(row), "yes" if row["independent"] else "no"] for row in rows],
    )


def _pairs(pairs: list[list[str]]) -> str:
    return "; ".join(map(" — ".join, pairs)) or "none"


def _p(p: float | None) -> str:
    return "–" if p is None else "< 1e-300" if p < 1e-300 else f"{p:.2g}"


def _line(line: dict[str, Any]) -> Iterator[object]:
    for estimate in (line["slope"], line["intercept"]):
        width = estimate["ci_high"] - estimate["ci_low"]
        width = abs(estimate["value"]) if math.isnan(width) else width
        yield with_interval(estimate, 0 if width > 20 else 2 if width > 0.2 else 4)
    yield from (_p(line["p_curved"]), line.get("order", ""))
