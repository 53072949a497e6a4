import shutil
import subprocess
import sys
from fractions import Fraction

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFont

from imaging.data.dataset import read_inputs
from imaging.data.images import read_image, to_grey
from imaging.errors import UserError
from imaging.studies.timelapse import ocr
from imaging.studies.timelapse.frames import frames
from imaging.studies.timelapse.video import open_video

av = pytest.importorskip("av")
pytest.importorskip("rapidocr")

UNEVEN = [111.2, 111.5, 111.7, 112.2, 112.4, 112.7, 113.1, 113.3, 113.8, 114.0, 114.3, 114.9]
SIDE = 320


def draw(number, time=None, well="Well 7", size=14, plate=True, top=False):
    """A well whose cells spell the frame's number in binary."""
    image = Image.new("L", (SIDE, SIDE), 20)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(size)
    pen.ellipse((50, 50, 270, 270), 120)
    for bit in range(8):
        pen.rectangle((80 + 20 * bit, 110, 99 + 20 * bit, 210), 200 if number >> bit & 1 else 60)
    y, edge = (8, "t") if top else (SIDE - 8, "b")
    for x, side, text in ((8, "l", well), (SIDE - 8, "r", time)):
        if text and plate:
            left, upper, right, lower = pen.textbbox((x, y), text, font, anchor=side + edge)
            pen.rectangle((left - 1, upper - 2, right + 1, lower + 2), 255)
        pen.text((x, y), text or "", 0 if plate else 255, font, anchor=side + edge)
    return np.asarray(image)


def number_of(pixels):
    return sum(int(to_grey(pixels)[160, 90 + 20 * bit] > 130) << bit for bit in range(8))


def stamped(times, form="{:.1f} h", **style):
    return [draw(number, form.format(hours), **style) for number, hours in enumerate(times)]


def write_video(path, pictures, codec="mpeg4", uneven_rate=False, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options=options)
        encoder = stream.codec_context
        encoder.width = encoder.height = SIDE
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        encoder.thread_count = 1
        for number, pixels in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(pixels, "gray")
            frame.pts, frame.time_base = number + uneven_rate * number**2 // 9, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_folder(path, pictures):
    path.mkdir(parents=True)
    for number, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(path / f"frame{number}.jpg", quality=60)
    return path


def assert_no_text(pixels):
    grey = to_grey(pixels)
    assert max(grey[:44].max(), grey[-44:].max()) < 50


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "embryo.avi", stamped(UNEVEN))


@pytest.mark.parametrize(
    ("name", "codec", "options", "style"),
    [
        ("a.avi", "mjpeg", {}, {}),
        ("a.mp4", "libx264", {"crf": "32"}, {"plate": False, "top": True, "size": 20, "form": "{:.2f} hrs"}),
    ],
)
def test_nearest_frame_is_saved_without_text(tmp_path, rows, name, codec, options, style):
    path = write_video(tmp_path / name, stamped(UNEVEN, **style), codec, **options)
    out = frames(path, out=tmp_path / "out")
    [row] = rows(out / "frames.csv")
    assert list(row)[:5] == ["video", "image", "hours", "well", "flag"]
    assert (row["hours"], row["well"], row["flag"], row["frame"]) == ("113.1", "7", "", "7")
    [sample] = read_inputs([out / "frames.csv"])
    pixels = read_image(sample.path)
    assert number_of(pixels) == 6
    assert_no_text(pixels)
    assert "113.1" in (out / "report.html").read_text(encoding="utf-8")


def test_folder_of_videos_with_equal_names_and_failures(tmp_path, rows, video):
    root = tmp_path / "Día 5 (1)"
    for name in ("é/1.avi", "ñ/1.avi"):
        (root / name).parent.mkdir(parents=True)
        shutil.copy(video, root / name)
    write_folder(root / "1.10", stamped([113.0], well="Well 12"))
    write_video(root / "short.mp4", stamped([99.8, 100.0]))
    (root / "broken.mp4").write_bytes(b"not a video")
    with pytest.raises(UserError) as raised:
        frames(root, root / "é" / "1.avi", out=tmp_path / "out")
    found, skipped = rows(tmp_path / "out/frames.csv"), rows(tmp_path / "out/skipped.csv")
    assert [row["image"] for row in found] == ["images/1.10.png", "images/é/1.png", "images/ñ/1.png"]
    assert [row["well"] for row in found] == ["12", "7", "7"]
    assert "not a video" in skipped[0]["reason"]
    assert "ends too early, at 100 h" in skipped[1]["reason"]
    assert [f"{row['video']}: {row['reason']}" for row in skipped] == raised.value.problems
    assert "ends too early" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_wrong_digits_and_a_damaged_file_in_a_folder_of_frames(tmp_path, rows):
    folder = write_folder(tmp_path / "frames", stamped([*UNEVEN[:6], 118.1, *UNEVEN[7:]]))
    (folder / "frame2.jpg").write_bytes(b"")
    [row] = rows(frames(folder, out=tmp_path / "out") / "frames.csv")
    assert (row["frame"], row["hours_from"]) == ("frame6.jpg", "estimated")
    assert "118.1 h" in row["flag"]


def test_time_that_gains_a_digit(tmp_path, rows):
    path = write_video(tmp_path / "a.avi", stamped([9.4, 9.6, 9.8, 9.9, 100.0, 100.2, 100.4]))
    [row] = rows(frames(path, at=100.2, out=tmp_path / "out") / "frames.csv")
    assert (row["hours"], row["flag"]) == ("100.2", "")


def test_start_and_interval(tmp_path, rows):
    path = write_video(tmp_path / "a.mp4", [draw(number) for number in range(20)], "libx264")
    with pytest.raises(UserError, match=r"'Well 7'.*--start and --interval"):
        frames(path, out=tmp_path / "out")
    out = frames(path, start=110, interval="15 min", out=tmp_path / "out")
    [row] = rows(out / "frames.csv")
    assert (row["hours"], row["well"], row["flag"], row["hours_from"]) == ("113", "7", "", "counted")
    assert number_of(read_image(out / row["image"])) == 12
    assert_no_text(read_image(out / row["image"]))


def test_count_that_contradicts_the_text_is_flagged(tmp_path, rows, video):
    [row] = rows(frames(video, start=112, interval=0.5, out=tmp_path / "out") / "frames.csv")
    assert row["flag"] == "frame shows another time"


def test_missing_frames_are_not_counted_over(tmp_path, video):
    folder = write_folder(tmp_path / "frames", [draw(number) for number in range(8)])
    (folder / "frame2.jpg").unlink()
    (tmp_path / "cut.avi").write_bytes(video.read_bytes()[: video.stat().st_size * 3 // 4])
    for source in (folder, tmp_path / "cut.avi"):
        with pytest.raises(UserError, match="cannot be counted"):
            frames(source, start=113, interval=0.25, out=tmp_path / "out")


def test_truncated_video(tmp_path, rows):
    path = write_video(tmp_path / "a.avi", stamped(UNEVEN), "mjpeg")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match=r"ends too early.*of its 12 frames"):
        frames(path, out=tmp_path / "out")
    [row] = rows(frames(path, at=111.5, out=tmp_path / "out") / "frames.csv")
    assert row["hours"] == "111.5"
    assert "of its 12 frames" in row["flag"]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"uneven_rate": True}),
        ("a.mp4", "libx264", {"x264-params": "open-gop=1:b-adapt=0"}),
        ("a.mp4", "libx264", {"intra-refresh": "1"}),
        ("a.avi", "libx264", {}),
        ("a.avi", "mpeg4", {"bf": "2"}),
    ],
)
def test_frames_are_exact_in_any_order(tmp_path, name, codec, options):
    path = write_video(tmp_path / name, [draw(number) for number in range(40)], codec, g="12", **options)
    for index in (39, 25, 12, 11, 0):
        with open_video(path) as opened:
            assert [number_of(opened.frame(each)) for each in (index, 30, 5)] == [index, 30, 5]
            assert len(opened) == 40


def test_damaged_frames_are_not_painted_over(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", [draw(number) for number in range(30)], g="10", sc_threshold="1000000"
    )
    with av.open(str(path)) as container:
        packet = list(container.demux())[14]
    content = bytearray(path.read_bytes())
    content[packet.pos + 20 : packet.pos + packet.size] = bytes(packet.size - 20)
    path.write_bytes(content)
    with open_video(path) as opened:
        assert [index for index in range(30) if opened.frame(index) is None] == list(range(14, 20))
    with pytest.raises(UserError, match="is damaged"):
        frames(path, at=16, start=0, interval=1, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 0}, "Give both"),
        ({"start": 0, "interval": 15}, "15min or 15h"),
        ({"start": 0, "interval": 0}, "--interval is '0'"),
        ({"start": 0, "interval": "min"}, "--interval is 'min'"),
        ({"at": float("nan")}, "--at is nan"),
        ({"tolerance": -1}, "--tolerance is -1"),
        ({"at": "26,x"}, "--at is .26,x."),
        ({"at": "113,5"}, "113.5 or 5,113"),
        ({"start": 0, "times": "t.csv"}, "either"),
    ],
)
def test_bad_options(tmp_path, video, options, message):
    with pytest.raises(UserError, match=message):
        frames(video, out=tmp_path / "out", **options)


def test_missing_input_and_missing_extra(tmp_path, video, monkeypatch):
    with pytest.raises(UserError, match=r"(?s)does not exist.*holds no"):
        frames(tmp_path / "none.avi", tmp_path, out=tmp_path / "out")
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    with pytest.raises(UserError, match="pip install"):
        frames(video, out=tmp_path / "out")


def test_slow_libraries_are_not_imported(tmp_path, video):
    script = (
        "import sys, imaging; imaging.frames(sys.argv[1], out=sys.argv[2]);"
        "assert not {'torch', 'matplotlib', 'scipy', 'hydra'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, video, tmp_path / "out"], check=True)


def test_real_frame_loses_its_labels_and_nothing_else(tmp_path, rows, shared):
    path = shared / "timestamps" / "Test3.JPG"  # its debris reads as "ao"
    out = frames(path, at=37.9, out=tmp_path / "out")
    [row] = rows(out / "frames.csv")
    assert (row["hours"], row["well"]) == ("37.9", "6")
    cleaned = read_image(out / row["image"])
    assert cleaned[470:].max() < 40
    assert np.array_equal(cleaned[:455], read_image(path)[:455])


def test_name_and_lone_number_are_erased_too(tmp_path, rows):
    image = Image.fromarray(draw(0, "113.0 h", well="7"))
    ImageDraw.Draw(image).text((8, 8), "Jane Doe 12.03.1988", 255, ImageFont.load_default(14))
    image.save(tmp_path / "a.png")
    out = frames(tmp_path / "a.png", out=tmp_path / "out")
    assert_no_text(read_image(out / "images/a.png"))
    assert "Jane Doe" not in (out / "report.html").read_text("utf-8") + (out / "frames.csv").read_text(
        "utf-8"
    )


@pytest.fixture
def no_text(monkeypatch):
    """Spares the time of looking for text where none is drawn."""
    monkeypatch.setattr(ocr, "_read", lambda *_: [])


def plain(number, blur=0):
    pixels = draw(number, well=None)
    return cv2.GaussianBlur(pixels, (0, 0), blur) if blur else pixels


def taken(out, rows):
    return [
        (row["frame"], row["hours"], number_of(read_image(out / row["image"])))
        for row in rows(out / "frames.csv")
    ]


@pytest.mark.parametrize("form", ["t{:03}_z{}.png", "z{1}/t{0:03}.png"])
def test_sharpest_plane_of_the_counted_time(tmp_path, rows, no_text, caplog, form):
    for time in range(1, 13):
        for plane, blur in enumerate((3, 0, 2), 1):
            path = tmp_path / "in" / form.format(time, plane)
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), plain(time, blur))
    (tmp_path / "in/log.txt").touch()
    out = frames(tmp_path / "in", start=104, interval="1h", out=tmp_path / "out")
    assert taken(out, rows) == [(form.format(10, 2), "113", 10)]
    assert "log.txt" in caplog.text
    assert "log.txt" in (out / "report.html").read_text("utf-8")


def test_sharpest_of_the_frames_that_show_one_time(tmp_path, rows):
    pictures = stamped([113.0] * 3)
    for index in (0, 2):
        pictures[index] = np.vstack(
            [cv2.GaussianBlur(pictures[index][:280], (0, 0), 4), pictures[index][280:]]
        )
    assert taken(frames(write_folder(tmp_path / "in", pictures), out=tmp_path / "out"), rows)[0][2] == 1


def test_time_stacks(tmp_path, rows, no_text):
    (tmp_path / "in").mkdir()
    stack = np.array([[plain(time, 3), plain(time)] for time in range(6)])
    tifffile.imwrite(tmp_path / "in/a.tif", stack, imagej=True, metadata={"axes": "TZYX", "finterval": 3600})
    tifffile.imwrite(tmp_path / "in/well2.tif", stack[:, 1], metadata=None)
    out = frames(tmp_path / "in", start=109, interval="1h", out=tmp_path / "both")
    assert taken(out, rows) == [("5", "113", 4)] * 2
    assert taken(frames(tmp_path / "in/a.tif", start=110, out=tmp_path / "stated"), rows) == [("4", "113", 3)]
    out = frames(tmp_path / "in/a.tif", start=112, interval="30min", out=tmp_path / "other")
    assert rows(out / "frames.csv")[0]["flag"] == "file states an interval of 60 min"


@pytest.mark.parametrize("at", ["26,44, 113", [113, 26, 44.0, 26], np.array([26, 44, 113])])
def test_several_hours(tmp_path, rows, no_text, at):
    folder = write_folder(tmp_path / "in", map(plain, range(12)))
    with pytest.raises(UserError, match="ends too early"):
        frames(folder, at=at, start=24, interval=2, out=tmp_path / "out")
    assert taken(tmp_path / "out", rows) == [("frame1.jpg", "26", 1), ("frame10.jpg", "44", 10)]
    assert [(row["image"], row["at"], row["group"]) for row in rows(tmp_path / "out/frames.csv")] == [
        (f"images/in_{hour}h.png", hour, folder.as_posix()) for hour in ("26", "44")
    ]
    assert [row["at"] for row in rows(tmp_path / "out/skipped.csv")] == ["113"]


def test_hours_in_the_names(tmp_path, rows, no_text):
    (tmp_path / "in").mkdir()
    for number, hours in enumerate(["112.5", "112.75", "113.1", "113.25"]):
        cv2.imwrite(str(tmp_path / f"in/e1_{hours}h.png"), plain(number))
    assert taken(frames(tmp_path / "in", out=tmp_path / "out"), rows) == [("e1_113.1h.png", "113.1", 2)]


@pytest.mark.parametrize(
    ("table", "result"),
    [
        ("frame,hours\n1,110\n2,111\n3,112.9\n4,114", 2),
        ("Frame index;Time (h)\n0;110\n1;112,9\n2;113,5 h\n3;114", 1),
        ("image,hours\nin/FRAME3.jpg,112.9\nframe0,100\nother/frame1.jpg,113", 3),
        ("video,frame,hours\nother,frame1,113\nin,frame0,110\nin,frame2,112.9\nin,frame3,", 2),
        ("video,frame,hours\nother,1,113", "no rows for it"),
        ("frame,hours\n1,110\n2,111\n5,113", "has 4 frames"),
        ("frame,hours\n1,110\n2,113", "by file name"),
        ("frame,hours\n1,110\n2,113\n3,112\n4,114", "goes back"),
        ("frame,hours\n1,6780", "row 2"),
        ("frame,hours\n1,110\n1,113", "a second time"),
    ],
)
def test_table_of_times(tmp_path, rows, no_text, table, result):
    folder = write_folder(tmp_path / "in", map(plain, range(4)))
    (tmp_path / "times.csv").write_text(table)
    options = {"times": tmp_path / "times.csv", "out": tmp_path / "out"}
    if isinstance(result, str):
        with pytest.raises(UserError, match=result):
            frames(folder, **options)
    else:
        assert taken(frames(folder, **options), rows) == [(f"frame{result}.jpg", "112.9", result)]
