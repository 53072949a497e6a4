import random
from pathlib import Path

import pytest

from imaging.studies.timelapse.names import arrange
from imaging.studies.timelapse.sources import find_sources


def arranged(names, channel=None):
    names = random.Random(0).sample(names, len(names))
    return arrange({Path(f"{name}.jpg"): name for name in names}, channel)


def stems(series):
    return [{path.stem for path in planes} for planes in series.frames]


@pytest.mark.parametrize(
    ("form", "planes"),
    [
        ("t{0:03}_z{1}", [1, 2, 3]),
        ("z{1:02}_t{0:03}", [1, 2, 3]),
        ("embryo7T{0}Z{1}", [0, 1]),
        ("img {0} plane {1}", [1, 2]),
        ("frame-{0}_slice{1}", [1, 2]),
        ("D2024.10.20_S01055_I4778_P_WELL06_RUN{0}_F{1}", [-15, 0, 15]),
        ("F{1}_{0}", [0, 15, 30]),
        ("{0}_{1}_2BB", [-15, 0, 15]),
        ("2024-03-01_10-{0:02}-00_z{1}", [1, 2]),
        ("embryo_{0}", [0]),
        ("f{0}", [0]),
        ("slice{0}", [0]),
        ("frame.{0:04}", [0]),
    ],
)
def test_planes_are_not_times(form, planes):
    expected = [{form.format(time, plane) for plane in planes} for time in range(8, 13)]
    [series], strays = arranged([*sorted(set().union(*expected)), "overview"])
    assert stems(series) == expected
    assert (series.doubt, series.problem, series.has_gaps, strays) == ("", "", False, [Path("overview.jpg")])


@pytest.mark.parametrize(
    ("names", "hours"),
    [
        (["112.5", "112.75", "113", "113.25"], []),
        (["e_99,75h", "e_100h", "e_100,25h"], [99.75, 100, 100.25]),
        (["4d16h45m", "4d17h", "4d17h15m"], [112.75, 113, 113.25]),
        (["9_112.8hpi", "10_113.0hpi", "11_113.2hpi"], [112.8, 113, 113.2]),
    ],
)
def test_decimals_sort_as_numbers(names, hours):
    [series], _ = arranged(names)
    assert (stems(series), series.hours, series.has_gaps) == ([{name} for name in names], hours, False)


@pytest.mark.parametrize("numbers", [[1, 2, 4], [10, 20, 30, 50, 60], [1, 3, 5, 6, 8], [0.25, 0.5, 1, 1.25]])
def test_gaps(numbers):
    [series], _ = arranged([f"t{number}_z{plane}" for number in numbers for plane in (1, 2)])
    assert series.has_gaps


def test_wells_are_told_apart_and_a_channel_is_asked_for():
    names = [f"WELL0{well}_RUN{run}_ch{channel}" for well in (1, 2) for run in (1, 2) for channel in (1, 2)]
    assert all("--channel" in series.problem for series in arranged(names)[0])
    wells, others = arranged(names, "2")
    assert {series.well: stems(series) for series in wells} == {
        well: [{f"{well}_RUN1_ch2"}, {f"{well}_RUN2_ch2"}] for well in ("WELL01", "WELL02")
    }
    assert len(others) == 4
    names = [f"t{time}_{channel}" for time in (1, 2) for channel in ("BF", "GFP")]
    assert "--channel" in arranged(names)[0][0].problem
    assert stems(arranged(names, "bf")[0][0]) == [{"t1_BF"}, {"t2_BF"}]


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        (["1_1", "1_2", "2_1", "2_2"], "several counters"),
        (["1_z1", "2_z2", "3_z1", "4_z2"], "several counters"),
        (["1_t1_1", "2_t1_2", "3_t2_1", "4_t2_2"], "several counters"),
        (["3_20240301_100005", "4_20240301_100020", "3_20240301_101505"], "several counters"),
        (["A1_t1", "A1_t2", "B1_t1", "B1_t2"], "several wells or channels"),
        (["1.1", "1.2", "1.10"], "the same number"),
    ],
)
def test_ambiguous_names_say_why(names, reason):
    [series], _ = arranged(names)
    assert reason in series.problem + series.doubt


@pytest.mark.parametrize(
    ("form", "found"),
    [
        ("e/F{plane}/RUN{time}.jpg", {"e": [3, 3]}),
        ("set_F{plane}/e/RUN{time}.jpg", {"set/e": [3, 3]}),
        ("e/t{time}/z{plane}.jpg", {"e": [3, 3]}),
        ("F{time}/{plane}0.jpg", {"F1": [3], "F2": [3]}),
    ],
)
def test_folders_of_planes_or_times_are_one_recording(tmp_path, form, found):
    for path in (tmp_path / form.format(plane=plane, time=time) for plane in (-15, 0, 15) for time in (1, 2)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (tmp_path / "notes.txt").touch()
    sources, [note] = find_sources([tmp_path])
    assert {
        source.path.relative_to(tmp_path).as_posix(): list(map(len, source.series.frames))
        for source in sources
    } == found
    assert "notes.txt" in note
