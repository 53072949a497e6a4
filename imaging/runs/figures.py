"""Writes a report's figures as PDFs. It is a command of its own, since it would slow every other."""

import base64
import logging
import re
from pathlib import Path

from imaging.errors import UserError
from imaging.evaluation.report import counted
from imaging.files import PathLike, write_bytes

log = logging.getLogger(__name__)
STORED_PANEL = re.compile(rb'data-figure="([a-z0-9-]+)" src="data:image/svg\+xml;base64,([^"]*)"')


def figures(run: PathLike) -> Path:
    """Write each panel of a report as figures/NAME.pdf, beside its SVG, and return that folder.

    `run` is a folder with a report.html, or that file. Nothing else is read. A file that exists is kept,
    since it may have been edited.
    """
    from imaging.evaluation.pdf import svg_to_pdf  # imports Matplotlib

    report = Path(run) if Path(run).is_file() else Path(run, "report.html")
    if not report.is_file():
        raise UserError(f"{run} has no report.html. Give the --out folder of a command that has finished.")
    page, folder = report.read_bytes(), report.parent / "figures"
    if not (stored := STORED_PANEL.findall(page)):
        older = " It is from an earlier release: run its command again." * (b"data:image/png" in page)
        raise UserError(f"{report} has no plot to write as a PDF.{older}")
    problems, written = [], 0
    for name, encoded in stored:
        svg, pdf = (folder / f"{name.decode()}.{suffix}" for suffix in ("svg", "pdf"))
        try:
            content = base64.b64decode(encoded)
            if not svg.exists():
                write_bytes(svg, content)
            if not pdf.exists():
                write_bytes(pdf, svg_to_pdf(content))
                written += 1
        except ValueError as error:
            problems.append(f"{svg.name} has no PDF, as {error}. Save one from an editor such as Inkscape.")
    kept = len(stored) - written - len(problems)
    log.info("%s written%s: %s", counted(written, "PDF"), f", {kept} kept" * bool(kept), folder)
    if problems:
        raise UserError(*problems)
    return folder
