import csv
import json
import subprocess
import sys
import weakref
import zipfile
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

from imaging.data import labels
from imaging.data.images import read_image, write_png
from imaging.data.rois import write_roi
from imaging.data.synthetic import draw_complex
from imaging.errors import UserError
from imaging.studies.expansion import measuring, outlines, pairs
from imaging.studies.expansion import study as workflow
from imaging.studies.expansion.study import expansion


def disc(radius, x=160, shape=(240, 320)):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.hypot(columns - x, rows - shape[0] / 2) < radius


def photo(mask):
    return np.where(mask, 40, 215).astype(np.uint8)


def write(folder, **named):
    for name, both in named.items():
        for time, pixels in zip(("before", "after"), both, strict=True):
            write_png(
                folder / time / f"{name}.png", pixels * np.uint8(255) if pixels.dtype == bool else pixels
            )
    return folder


def rows_of(folder):
    with (folder / "expansion.csv").open(encoding="utf-8") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


@pytest.fixture
def model(dark_finder, tmp_path, monkeypatch):
    dark_finder.spec.write(tmp_path / "model")
    monkeypatch.setattr(workflow, "open_model", lambda *_: dark_finder)
    return tmp_path / "model"


def test_drawn_complexes_of_known_area_without_torch(tmp_path):
    drawn = [draw_complex(np.random.default_rng(1), (384, 512), radius)[1] for radius in (0.1, 0.15)]
    write(tmp_path, grown=drawn, shrunk=drawn[::-1], empty=[disc(0), disc(0)])
    script = "import imaging, sys; imaging.expansion(None, *sys.argv[1:]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, tmp_path, tmp_path / "out"], check=True)
    rows = rows_of(tmp_path / "out")
    assert list(rows["grown"])[:5] == ["id", "area_before", "area_after", "expansion_percent", "flag"]
    assert int(rows["grown"]["area_before"]) == drawn[0].sum()
    assert float(rows["grown"]["expansion_percent"]) == pytest.approx(125, abs=1)
    assert float(rows["shrunk"]["expansion_percent"]) == pytest.approx(-55.6, abs=0.5)
    assert rows["empty"]["flag"] == "no complex found (before); no complex found (after)"
    assert np.array_equal(read_image(tmp_path / "out" / rows["grown"]["mask_after"]), drawn[1] * 255)


def test_a_model_measures_and_its_flags_name_the_image(tmp_path, model):
    before = photo(disc(40))
    write(
        tmp_path,
        good=[before, photo(disc(60, 200))],
        lost=[before, photo(disc(0))],
        cut=[photo(disc(50, 20)), before],
        mask=[before, disc(50)],
    )
    rows = rows_of(expansion(model, tmp_path, tmp_path / "out"))
    assert (float(rows["good"]["expansion_percent"]), rows["good"]["flag"]) == (pytest.approx(125, abs=2), "")
    assert list(rows["lost"].values())[2:5] == ["", "", "no complex found (after)"]
    assert rows["cut"]["flag"] == "cut by the frame's edge (before)"
    assert "image looks like a mask (after)" in rows["mask"]["flag"]


def test_a_table_with_pixel_sizes_outlines_and_treatments(tmp_path, model, monkeypatch):
    write(tmp_path, a=[photo(disc(40)), photo(disc(30, 80, (120, 160)))])
    write(tmp_path, **{name: [photo(disc(40)), photo(disc(60))] for name in "bc"})
    with zipfile.ZipFile(tmp_path / "RoiSet.zip", "w") as archive:
        for name, radius in (("b", 80), ("c", 50)):
            write_roi(tmp_path / "one.roi", disc(radius))
            archive.write(tmp_path / "one.roi", f"{name}.roi")
    write_roi(tmp_path / "zona.roi", disc(20))
    write_png(tmp_path / "zona.png", disc(20) * np.uint8(255))
    (tmp_path / "pairs.csv").write_text(
        "id,before,after,before_um_per_px,after_um_per_px,after_mask,before_zona,after_zona,Medium,flag\n"
        "007,before/a.png,after/a.png,2,4,,,,<FSH>,mine\n"
        "1.10,before/b.png,after/b.png,,,RoiSet.zip,zona.roi,zona.png,<FSH>,\n"
        "1.1,before/c.png,after/c.png,,,RoiSet.zip,,,$control$,\n"
    )
    decoded = Counter()
    for module, name in ((pairs, "read_image"), (labels, "read_stored")):
        read = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda path, *rest, read=read: decoded.update([path]) or read(path, *rest)
        )
    out = expansion(model, tmp_path / "pairs.csv", tmp_path / "out")
    assert list(decoded.values()) == [1] * 7
    rows = rows_of(out)
    percents = {name: float(row["expansion_percent"]) for name, row in rows.items()}
    assert percents == pytest.approx({"007": 125, "1.10": 300, "1.1": 56.25}, rel=0.02)
    assert float(rows["007"]["area_after_um2"]) == pytest.approx(np.pi * 120**2, rel=0.01)
    assert (rows["007"]["input_flag"], rows["007"]["flag"], rows["1.1"]["area_after_um2"]) == ("mine", "", "")
    assert float(rows["1.10"]["distance_expansion_percent"]) == pytest.approx(200, rel=0.02)
    assert (rows["1.10"]["outline_before"], rows["1.10"]["outline_after"]) == ("model", "given")
    group = json.loads((out / "metrics.json").read_bytes())["by"]["Medium"]["<FSH>"]
    assert group["expansion_percent"]["all"]["median"] == pytest.approx(212.5, rel=0.02)
    assert "&lt;FSH&gt;" in (out / "report.html").read_text(encoding="utf-8")


def test_calibrated_files_and_rings_give_the_true_expansion(tmp_path):
    for time, radius, px_per_um in (("before", 30, 2), ("after", 45, 1.5)):
        (tmp_path / time).mkdir()
        ring = disc(radius * px_per_um) & ~disc(radius * px_per_um / 3)
        tags = {"imagej": True, "resolution": (px_per_um, px_per_um), "metadata": {"unit": "um"}}
        tifffile.imwrite(tmp_path / time / "a.tif", ring * np.uint8(255), **tags)
    row = rows_of(expansion(None, tmp_path, tmp_path / "out"))["a"]
    assert float(row["expansion_percent"]) == pytest.approx(125, abs=1)
    assert float(row["area_before_um2"]) == pytest.approx(np.pi * (30**2 - 10**2), rel=0.005)
    with pytest.raises(UserError, match=r"states 0\.6667 µm per pixel, but 0\.5 was given"):
        expansion(None, tmp_path, tmp_path / "other", um_per_px=0.5)


def test_the_options_give_the_pixel_size_and_the_channel(tmp_path, model):
    for time, radius in (("before", 40), ("after", 60)):
        (tmp_path / time).mkdir()
        channels = np.stack([photo(disc(50)), photo(disc(radius))])
        tifffile.imwrite(tmp_path / time / "a.tif", channels, imagej=True, metadata={"axes": "CYX"})
    row = rows_of(expansion(model, tmp_path, tmp_path / "out", um_per_px=2, channel="2"))["a"]
    assert float(row["expansion_percent"]) == pytest.approx(125, abs=2)
    assert float(row["area_before_um2"]) == 4 * int(row["area_before"])


def test_all_problems_come_at_once_and_nothing_is_left(tmp_path):
    photograph = draw_complex(np.random.default_rng(0), (240, 320))[0]
    write(tmp_path, a=[disc(20), disc(30)], copy=[disc(20)] * 2, photo=[disc(20), photograph])
    write(tmp_path, broken=[disc(20), disc(30)], size=[disc(20), disc(20, shape=(200, 300))])
    (tmp_path / "after" / "broken.png").write_text("no")
    write_png(tmp_path / "before" / "lone.png", photograph)
    with pytest.raises(UserError, match="Without a MODEL") as raised:
        expansion(None, tmp_path, tmp_path / "out")
    expected = ["no partner", "cannot be read", "300×200", "same picture", "not a mask"]
    assert all(text in problem for text, problem in zip(expected, raised.value.problems, strict=True))
    assert not (tmp_path / "out").exists()


def test_a_problem_found_late_leaves_no_results(tmp_path):
    write(tmp_path, **{f"p{i}": [disc(20), disc(30)] for i in range(8)}, z=[disc(20)] * 2)
    with pytest.raises(UserError, match="same picture"):
        expansion(None, tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_classifier_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workflow, "read_spec", lambda _: SimpleNamespace(kind="classification"))
    with pytest.raises(UserError, match="is a classifier"):
        expansion(tmp_path, tmp_path, tmp_path / "out")


def test_pictures_are_capped_flagged_first_and_frames_are_let_go(tmp_path, monkeypatch):
    write(tmp_path, **{f"p{i}": [disc(20), disc(30)] for i in range(40)}, z=[disc(20), disc(30, 5)])
    frames, alive, flags = [], [], outlines.mask_flags

    def watch(mask):
        frames.append(weakref.ref(mask))
        alive.append(sum(frame() is not None for frame in frames))
        return flags(mask)

    monkeypatch.setattr(outlines, "mask_flags", watch)
    monkeypatch.setattr(measuring, "SHOWN", 2)
    report = (expansion(None, tmp_path, tmp_path / "out") / "report.html").read_text(encoding="utf-8")
    assert [part.partition(":")[0] for part in report.split("<figcaption>")[1:]] == ["z", "p0"]
    assert "2 of 41 pairs" in report
    assert max(alive) < 41


def test_treatment_effects_are_written_and_reported(tmp_path):
    lines = ["id,before,after,Group,dish"]
    for number, radius in enumerate([39, 40, 41, 59, 60, 61]):
        write(tmp_path, **{str(number): [disc(30), disc(radius)]})
        lines += [f"{number},before/{number},after/{number},{'=FSH' if radius > 50 else 'none'},{number}"]
    (tmp_path / "pairs.csv").write_text("\n".join(lines))
    out = expansion(None, tmp_path / "pairs.csv", tmp_path / "out", control="none")
    (row,) = csv.DictReader((out / "effects.csv").read_text(encoding="utf-8").splitlines())
    assert (row["treatment"], float(row["ratio"])) == ("'=FSH", pytest.approx(2.25, rel=0.01))
    assert float(row["ci_low"]) < 2.25 < float(row["ci_high"]) and float(row["p_adjusted"]) < 0.001
    assert json.loads((out / "metrics.json").read_bytes())["effects"][0]["units"] == 3
    assert "Treatment effects" in (out / "report.html").read_text(encoding="utf-8")
