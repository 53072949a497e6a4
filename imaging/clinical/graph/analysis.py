"""`imaging graph`: from a table to a run folder."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from imaging.clinical.extra import require
from imaging.clinical.graph.settings import GraphSettings
from imaging.clinical.settings import listed
from imaging.data.tables import write_table
from imaging.errors import UserError
from imaging.evaluation.report import write_report
from imaging.files import PathLike, write_json, write_text
from imaging.runs.outputs import choose_output, claim_output

log = logging.getLogger(__name__)


def analyse(
    data: PathLike,
    settings: GraphSettings,
    columns: str | Sequence[str] | None = None,
    out: PathLike | None = None,
) -> Path:
    """Run the analyses that the settings ask for, and return the folder with the results.

    Args:
        data: The clinical table.
        settings: As docs/graph.md lists them.
        columns: The graph's variables, as a list or "A,B,C". They override `settings.columns`.
        out: A new or empty folder. By default one is made in runs/.
    """
    require("networkx", "imaging graph")
    from imaging.clinical.graph.methods import graph_methods
    from imaging.clinical.graph.reading import SampleReader
    from imaging.clinical.graph.report import findings, sections
    from imaging.clinical.graph.study import run_study

    settings.validate()
    chosen = settings.columns if columns is None else columns if isinstance(columns, str) else list(columns)
    names = listed(chosen, ",") or [name for tier in settings.tier_names() for name in tier]
    if len(names) < 2 and not (settings.transfer.heartbeats or (settings.eggs.count and not names)):
        raise UserError("A graph needs two or more columns. Name them with --columns A,B,C.")
    data, settings, folder = Path(data), replace(settings, columns=names), choose_output(out, "graph")
    source = SampleReader(data, settings)
    study = run_study(source, settings)
    provenance = {
        "data": str(data),
        "data_sha256": hashlib.sha256(data.read_bytes()).hexdigest(),
        "versions": {name: version(name) for name in ("imaging", "numpy", "scipy")},
    }
    report = sections(study)
    with claim_output(folder):
        write_text(folder / "config.yaml", settings.as_yaml(provenance=provenance))
        if study.graph:
            write_table(folder / "independencies.csv", study.independencies)
        if study.edges:
            write_table(folder / "edges.csv", study.edges)
        elif study.graph:
            write_text(folder / "edges.csv", "from,to,oriented,disputed,given,r,p,n,u_shaped\n")
        write_json(folder / "metrics.json", study.metrics)
        write_report(folder / "report.html", f"Dependency graph: {data.name}", report, graph_methods(study))
    for text in [source.grouping, *findings(study)]:
        log.info(text)
    for text in study.warnings:
        log.warning(text)
    log.info("Report: %s", folder / "report.html")
    return folder
