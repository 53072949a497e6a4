from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from imaging.data import images
from imaging.data.folders import distinct_names, list_files
from imaging.data.images import fingerprint, read_image, to_grey
from imaging.errors import UserError

GREY = np.random.default_rng(0).integers(0, 256, (40, 60), np.uint8)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("a.PNG", Image.fromarray(GREY)),
        ("a.bmp", Image.fromarray(GREY).convert("RGB")),
        ("rgba.png", Image.fromarray(GREY).convert("RGBA")),
        ("palette.png", Image.fromarray(GREY).convert("P")),
        ("16.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("12.tif", Image.fromarray(np.rint(GREY / 255 * 4095).astype(np.uint16))),
        ("float.tif", Image.fromarray(GREY.astype(np.float32) / 255)),
    ],
)
def test_every_format_gives_the_same_pixels(tmp_path, name, image):
    image.save(tmp_path / name)
    assert np.array_equal(to_grey(read_image(tmp_path / name)), GREY)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_twelve_bit_colour_keeps_its_depth(tmp_path, name):
    colour = np.dstack([GREY, GREY // 2, GREY // 3])
    cv2.imwrite(str(tmp_path / name), np.rint(colour[..., ::-1] / 255 * 4095).astype(np.uint16))
    assert np.array_equal(read_image(tmp_path / name), colour)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_exif_rotation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / name, exif=exif)
    assert np.array_equal(read_image(tmp_path / name), GREY)


def test_unusable_images_are_errors(tmp_path, monkeypatch):
    image = Image.fromarray(GREY)
    image.save(tmp_path / "video.tif", save_all=True, append_images=[image] * 100)
    image.save(tmp_path / "album.tif", save_all=True, append_images=[image.resize((50, 50))])
    image.save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:-400])
    (tmp_path / "text.png").write_text("hello")
    for name, message in {
        "video.tif": "over 100 pages",
        "album.tif": "different sizes",
        "cut.jpg": "truncated",
        "text.png": "not a PNG",
        "no.png": "exist",
    }.items():
        with pytest.raises(UserError, match=message):
            read_image(tmp_path / name)
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(UserError, match="limit"):
        read_image(tmp_path / "whole.jpg")


@pytest.mark.parametrize("form", ["grey", "12-bit", "12-bit colour"])
def test_a_stack_gives_its_sharpest_plane(tmp_path, form):
    planes = [
        cv2.GaussianBlur(GREY, (0, 0), 2),
        cv2.GaussianBlur(GREY, (0, 0), 1),
        GREY,
        cv2.blur(GREY, (3, 3)),
    ]
    if form != "grey":
        planes = [np.rint(plane / 255 * 4095).astype(np.uint16) for plane in planes]
    cv2.imwritemulti(
        str(path := tmp_path / "a.tif"), [np.dstack([p] * 3) if "colour" in form else p for p in planes]
    )
    assert np.array_equal(to_grey(read_image(path)), GREY)
    assert images.image_info(path).flags == ["sharpest of several planes"]


@pytest.mark.filterwarnings("ignore")  # as outside the tests
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif", "stack.tif", "stack-lzw.tif"])
def test_a_truncated_file_never_gives_other_pixels(tmp_path, name):
    path, blurred = tmp_path / name, Image.fromarray(cv2.blur(GREY, (5, 5)))
    if "stack" in name:
        compression = "tiff_lzw" if "lzw" in name else None
        blurred.save(
            path, save_all=True, append_images=[blurred, Image.fromarray(GREY)], compression=compression
        )
    else:
        Image.fromarray(GREY).save(path)
    whole, content = read_image(path), path.read_bytes()
    for length in range(0, len(content), 11):
        path.write_bytes(content[:length])
        with suppress(UserError):
            assert np.array_equal(read_image(path), whole)


def test_fingerprint_ignores_flips_and_turns_but_not_a_pixel():
    changed = GREY.copy()
    changed[3, 4] ^= 1
    copies = [GREY, GREY[::-1], np.rot90(GREY), np.dstack([GREY] * 3)]
    assert {fingerprint(copy) for copy in copies} == {fingerprint(GREY)} != {fingerprint(changed)}


def test_listing_skips_hidden_files_and_sorts_naturally(tmp_path):
    for name in ("10.png", "2.JPG", "._2.JPG", "Thumbs.db"):
        (tmp_path / name).touch()
    assert [path.name for path in list_files(tmp_path)] == ["2.JPG", "10.png"]


def test_output_names_never_collide():
    paths = map(Path, ["d/a/1.1.png", "d/b/1.1.png", "d/b/1.1.jpg", "d/b/1.1.jpg", "d/../d/b/1.10.png"])
    assert distinct_names(list(paths)) == ["a/1.1", "b/1.1", "b/1.1.jpg", "b/1.1-2", "b/1.10"]
