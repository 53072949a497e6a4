import numpy as np
import pytest

from imaging.data.images import read_image
from imaging.errors import UserError
from imaging.studies.timelapse.ocr import Box, Line, read_all_text, read_near
from imaging.studies.timelapse.timeline import look_up, search
from imaging.studies.timelapse.timestamps import find_time, find_well

EVEN = [round(1 + index / 5, 1) for index in range(700)]  # 113.0 is at 560


def lines(*texts):
    return [Line(text, Box(0, 0, 9, 9), 1.0) for text in texts]


def find(times, at=113, tolerance=None):
    return search(at, len(times), times.__getitem__, tolerance)


def changed(times, changes):
    return [changes.get(index, hours) for index, hours in enumerate(times)]


@pytest.mark.parametrize(
    ("texts", "hours"),
    [
        (["Well 10", "113.0 h"], 113),
        (["Well 10 33,5h"], 33.5),
        (["113. 25 hrs"], 113.25),
        (["11O.O hpi"], 110),
        (["113h 15m"], 113.25),
        (["113h15"], 113.25),
        (["4d 17h 30min"], 113.5),
        (["Day 5", "113:30:00"], 113.5),
        (["113:30 h"], 113.5),
        (["113.5"], 113.5),
        (["113.0 h 12"], 113),
        (["12.03.2021", "14:32", "37.0 °C", "113.0 h"], 113),
        (["12.03.2021", "37.0 °C", "50 Hz", "Well 3"], None),
        (["t2 25.3 h", "113.0 h"], None),
        (["13:7h"], None),
        (["120 9 h"], None),
    ],
)
def test_forms_of_time(texts, hours):
    stamp = find_time(lines(*texts))
    assert (stamp and stamp.hours) == hours


@pytest.mark.parametrize(
    ("text", "well"),
    [
        ("Well 10 33.0 h", "10"),
        ("WeII1", "1"),
        ("Well11", "11"),
        ("WELL: 03", "3"),
        ("Well AB-02", "AB-2"),
        ("W7", "7"),
        ("Well 33.0 h", None),
        ("Wel11 9", None),
        ("Well 1 Well 2", None),
    ],
)
def test_forms_of_well(text, well):
    found = find_well(lines(text))
    assert (found and found[0]) == well


def test_real_frames(shared):
    pytest.importorskip("rapidocr")
    for number, expected in enumerate([("10", 33.0), ("4", 36.5), ("6", 37.9), ("1", 17.4)], 1):
        pixels = read_image(shared / "timestamps" / f"Test{number}.JPG")
        found = read_all_text(pixels)
        stamp = find_time(found)
        assert (find_well(found)[0], stamp.hours) == expected
        assert find_time(read_near(pixels, stamp.line.box)).hours == stamp.hours


def test_search_finds_the_nearest_of_uneven_times_in_few_readings():
    random = np.random.default_rng(0)
    for _ in range(200):
        times = np.cumsum(random.uniform(0.1, 0.5, 700)).round(1).tolist()
        at, read = random.uniform(1, 180), []
        choice = search(
            at, 700, lambda index, read=read, times=times: read.append(index) or times[index], None
        )
        assert abs(times[choice.index] - at) == pytest.approx(min(abs(hours - at) for hours in times))
        assert len(read) < 23


def test_no_single_misread_digit_silently_picks_another_frame():
    read = []
    search(113, 700, lambda index: read.append(index) or EVEN[index], None)
    for index in read:
        text = f"{EVEN[index]:05.1f}"
        for place in (0, 1, 2, 4):
            for digit in "0123456789":
                choice = find(changed(EVEN, {index: float(text[:place] + digit + text[place + 1 :])}))
                assert choice.index == 560 or (abs(choice.index - 560) == 1 and choice.flags)


@pytest.mark.parametrize("reading", [118.0, 13.0, None])
def test_frame_without_a_sure_time_is_placed_between_its_neighbours(reading):
    choice = find(changed(EVEN, {560: reading}))
    assert (choice.index, choice.hours, choice.source) == (560, pytest.approx(113), "estimated")
    assert choice.flags


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (EVEN[:559], "ends too early, at 112.6 h"),
        (EVEN[562:], "starts too late, at 113.4 h"),
        (EVEN[:550] + EVEN[570:], "gap from 110.8 h to 115 h"),
        ([*EVEN[:510], 113.0], "digit may be misread"),
        ([*EVEN[:510], 113.0, *EVEN[600:]], "digit may be misread"),
        (changed(EVEN, dict.fromkeys(range(550, 570))), "damaged or unreadable"),
        (changed(EVEN, dict.fromkeys(range(400, 650))), "Too many frames"),
        (EVEN[::-1], "do not go forward"),
        ([10 * hours for hours in EVEN], "decimal point"),
    ],
)
def test_refusals(times, message):
    with pytest.raises(UserError, match=message):
        find(times)


def test_tolerance_and_ends():
    assert find(EVEN[:561], at=113.1).index == 560
    assert find(EVEN[:559], tolerance=0.5).hours == 112.6
    assert find([113.0]).flags == ["no other frame confirms the time"]
    assert find([None, *EVEN, None]).index == 561


def test_repeated_frames_are_not_misreadings():
    choice = find([hours for hours in EVEN for _ in range(7)])
    assert (choice.hours, choice.flags) == (113, [])


def test_clock_that_starts_again_is_not_passed_over():
    try:
        assert find(EVEN + EVEN).flags
    except UserError as error:
        assert "out of order" in str(error) or "forward" in str(error)


def test_counting():
    assert look_up(113, {i: 2 + i / 4 for i in range(700)}, "counted", None).index == 444
    with pytest.raises(UserError, match="ends too early"):
        look_up(113, {i: 2 + i / 4 for i in range(444)}, "counted", None)
