"""The files beside a report: panels, PDFs and tables."""

import base64
import re
import zlib
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

import imaging
from imaging.cli.main import main
from imaging.data.tables import read_table
from imaging.evaluation.curves import line_style
from imaging.evaluation.panels import panels
from imaging.evaluation.report import Grid, Section, literal, new_figure, write_report

ODD = "_<b>$5 & \x07more"


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def write(folder):
    figure, (left, right) = new_figure(2)
    left.plot([1, 2], [0.01, 1], "o--", label=literal(ODD))
    left.set(title="../Día 5", yscale="log")
    right.imshow(np.eye(2))
    right.plot([0, 1], label="Other")
    right.set_title("Heat")
    figure.legend()
    grids = [Grid(["Name", "Value"], [["=1+1", -2], ["007", "a, b"]]), Grid([], [["Split", "5 folds"]])]
    write_report(folder / "report.html", "Title", [Section("Results", [figure, *grids])])
    return folder


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    before, folder = dict(matplotlib.rcParams.copy()), write(tmp_path_factory.mktemp("report"))
    assert main(["figures", str(folder)]) == 0
    assert dict(matplotlib.rcParams.copy()) == before
    return folder


def test_every_link_has_its_file_and_every_file_its_link(report):
    links = re.findall(r'href="(.*?)"', (report / "report.html").read_text("utf-8"))
    files = {path.relative_to(report).as_posix() for path in report.rglob("*.*")} - {"report.html"}
    panel_files = {f"figures/results-{name}.{kind}" for name in ("dia-5", "heat") for kind in ("svg", "pdf")}
    assert set(links) == files == panel_files | {"methods.md", "tables/results.csv", "tables/results-2.csv"}


def test_a_panel_has_its_own_text_and_key_at_a_columns_width(report):
    left, right = ((report / f"figures/results-{name}.svg").read_bytes() for name in ("dia-5", "heat"))
    assert "_<b>$5 & more" in map(str.strip, texts(left)) and {"Heat", "Other"}.isdisjoint(texts(left))
    assert {"Heat", "Other"} <= set(texts(right))
    assert ElementTree.fromstring(left).get("width") == "89mm"


def test_a_pdf_has_the_svgs_size_and_places_and_embeds_truetype(report):
    pdf, svg = ((report / f"figures/results-heat.{kind}").read_bytes() for kind in ("pdf", "svg"))
    width, height = map(float, re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", pdf).groups())
    assert width == pytest.approx(89 / 25.4 * 72)
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"/Subtype /Image" in pdf
    page = zlib.decompress(pdf.partition(b"stream\n")[2], bufsize=1).decode("latin-1")
    x, y = map(float, re.search(rb'd="M (\S+) (\S+) \n[^>]*stroke: #0072b2', svg).groups())
    starts = np.array(re.findall(r"(\S+) (\S+) m\s", page), float)
    assert np.abs(starts - [0.8 * x, height - 0.8 * y]).sum(1).min() < 0.01


def test_a_second_run_gives_the_same_bytes(report, tmp_path):
    imaging.figures(write(tmp_path))
    for path in report.rglob("*.*"):
        assert path.read_bytes() == (tmp_path / path.relative_to(report)).read_bytes(), path.name
        assert b"Date" not in path.read_bytes()


def test_a_tables_text_stays_text(report):
    assert (report / "tables/results.csv").read_text() == 'Name,Value\n\'=1+1,-2\n007,"a, b"\n'
    assert read_table(report / "tables/results.csv", ["name"]).rows[0]["name"] == "=1+1"
    assert (report / "tables/results-2.csv").read_text() == "Split,5 folds\n"


def test_figures_needs_only_the_report_and_keeps_edited_files(report, tmp_path):
    (tmp_path / "report.html").write_bytes((report / "report.html").read_bytes())
    (tmp_path / "figures").mkdir()
    edited = [tmp_path / "figures" / name for name in ("results-heat.svg", "results-dia-5.pdf")]
    for path in edited:
        path.write_text("edited")
    assert imaging.figures(tmp_path / "report.html") == tmp_path / "figures"
    assert [path.read_text() for path in edited] == ["edited"] * 2
    for name in ("figures/results-heat.pdf", "figures/results-dia-5.svg"):
        assert (tmp_path / name).read_bytes() == (report / name).read_bytes()


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (None, "has no report.html"),
        ('<img src="data:image/png;base64,">', "earlier release"),
        (f'data-figure="a" src="data:image/svg+xml;base64,{base64.b64encode(b"<svg").decode()}"', "damaged"),
    ],
)
def test_figures_says_why_it_cannot_work(tmp_path, page, message):
    if page:
        (tmp_path / "report.html").write_text(page)
    with pytest.raises(imaging.UserError, match=message):
        imaging.figures(tmp_path)
    assert not list(tmp_path.rglob("*.pdf"))


def test_text_that_the_font_lacks_stays_in_the_svg_and_stops_only_its_own_pdf(tmp_path):
    figure, axes = new_figure(2)
    for axis, title in zip(axes, ("胚", "Embryo"), strict=True):
        axis.set_title(title)
    write_report(tmp_path / "report.html", "Title", [Section("A", [figure])])
    assert "胚" in texts((tmp_path / "figures/a.svg").read_bytes())
    with pytest.raises(imaging.UserError, match=r"a\.svg has no PDF.*font"):
        imaging.figures(tmp_path)
    assert [path.name for path in tmp_path.rglob("*.pdf")] == ["a-embryo.pdf"]


def test_a_shared_key_is_repeated_and_a_hidden_plot_dropped():
    figure, (first, second, hidden) = new_figure(3, width=7)
    first.plot(*np.random.default_rng(0).random((2, 6000)), ".", label="Shared")
    second.plot([0, 1])
    hidden.set_visible(False)
    figure.legend()
    found = list(panels(figure))
    assert [("Shared" in texts(each.svg), each.width_mm) for each in found] == [(True, 140)] * 2
    assert found[0].svg.count("<use") < 100  # its dots are a bitmap


def test_a_plot_stays_with_its_colour_bar():
    figure, (axis,) = new_figure()
    figure.colorbar(axis.imshow(np.eye(2)), label="Share")
    (panel,) = panels(figure)
    assert "Share" in texts(panel.svg) and panel.svg.count("<image") == 2


@pytest.mark.parametrize("count", [2, 5, 8])
def test_no_curve_can_cover_one_under_it(count):
    styles = [line_style(index, count) for index in range(count)]
    assert (np.diff([each["lw"] for each in styles]) < 0).all()
    assert len({each["color"] for each in styles}) == count
