"""Every way of storing one drawn picture gives that picture, or a refusal that says what to do."""

from contextlib import suppress

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from imaging.data.folders import passed_over_note, scan_folder
from imaging.data.images import image_info, open_stack, read_image, read_stored, resolve_pixel_size
from imaging.errors import UserError

RNG = np.random.default_rng(0)
RADIUS = np.hypot(*np.ogrid[-48:48, -60:68])
TEXTURE = cv2.GaussianBlur(RNG.normal(0, 60, RADIUS.shape), (0, 0), 1.5)
SCENE = np.where(RADIUS < 30, 110 + TEXTURE, 215) + RNG.normal(0, 2, RADIUS.shape)
GREY = np.rint(SCENE).astype(np.uint8)
COLOUR = np.dstack([GREY, GREY - 10, GREY - 30])
DEEP = np.rint(SCENE * 16).astype(np.uint16)
STAIN = (np.where(RADIUS < 12, 150, 8) + RNG.normal(0, 1.5, RADIUS.shape)).astype(np.uint8)
BLURRED = cv2.GaussianBlur(GREY, (0, 0), 2)


@pytest.fixture
def tif(tmp_path):
    def write(pixels, axes=None, metadata=None, **options):
        if axes:
            metadata = {"axes": axes, **(metadata or {})}
        tifffile.imwrite(tmp_path / "a.tif", np.asarray(pixels), metadata=metadata or {}, **options)
        return tmp_path / "a.tif"

    return write


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd"])
@pytest.mark.parametrize("layout", [{}, {"tile": (32, 32)}, {"byteorder": ">"}, {"bigtiff": True}])
def test_tiff_layout_does_not_matter(tif, compression, layout):
    options = {"compression": compression, **layout}
    assert np.array_equal(read_image(tif(GREY, **options)), GREY)
    for colour in (COLOUR, COLOUR.astype(np.uint16) * 257):
        assert np.array_equal(read_image(tif(colour, photometric="rgb", **options)), COLOUR)
        planar = tif(np.moveaxis(colour, 2, 0), photometric="rgb", planarconfig="separate", **options)
        assert np.array_equal(read_image(planar), COLOUR)


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [(mode, "a.tif", {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "LAB")]
    + [(mode, "a.png", {}) for mode in ("1", "LA", "P", "RGBA")]
    + [(mode, "a.tif", {"compression": "jpeg"}) for mode in ("L", "RGB", "YCbCr")]
    + [("1", "a.tif", {"compression": "group4"}), ("CMYK", "a.jpg", {}), ("P", "a.gif", {})]
    + [("RGB", f"a.{suffix}", {}) for suffix in ("jfif", "webp", "jp2", "ppm", "tga", "pcx", "bmp")],
)
def test_eight_bit_files_read_as_pillow_shows_them(tmp_path, mode, name, options):
    Image.fromarray(COLOUR).convert(mode).save(path := tmp_path / name, **options)
    with Image.open(path) as image:
        shown = np.asarray(image.convert("L" if mode in ("1", "L", "LA") else "RGB"))
    assert np.array_equal(read_image(path), shown)
    assert scan_folder(tmp_path).files == [path]


def test_postscript_is_not_read(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png", "EPS")
    with pytest.raises(UserError, match="not a PNG"):
        read_image(tmp_path / "a.png")


def test_min_is_white_is_shown_inverted_and_stored_as_it_is(tif):
    path = tif(255 - GREY, photometric="miniswhite")
    assert np.array_equal(read_image(path), GREY)
    stored = read_stored(path)
    assert stored.min_is_white and np.array_equal(stored.values, [255 - GREY])
    clean = read_image(tif(DEEP))
    for inverted in (4095 - DEEP, -DEEP.astype(np.float32)):
        assert cv2.absdiff(read_image(tif(inverted, photometric="miniswhite")), clean).max() <= 1


def test_stored_values_keep_indices_palette_and_alpha(tmp_path, tif):
    labels = (RADIUS < 30).astype(np.uint8) + (RADIUS < 10)
    image = Image.fromarray(labels)
    image.putpalette([9, 9, 9, 200, 0, 0, 0, 200, 0])
    for name in ("p.tif", "p.png"):
        image.save(tmp_path / name, transparency=0)
        stored = read_stored(tmp_path / name)
        assert np.array_equal(stored.values, [labels]) and stored.palette[1].tolist() == [200, 0, 0]
    assert np.array_equal(stored.alpha, [255 * (labels > 0)])
    assert np.array_equal(read_stored(tif(labels.astype(np.int64) * 70_000)).values[0] / 70_000, labels)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg"])
def test_orientation_is_that_of_pillow(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(COLOUR).save(path := tmp_path / name, exif=exif)
    with path.open("rb") as file, Image.open(file) as image:
        shown = np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(read_image(path), shown)
    assert (image_info(path).shape, image_info(path).orientation) == (shown.shape[:2], orientation)


def test_previews_and_pyramid_levels_are_passed_over(tmp_path):
    for number, (pages, options) in enumerate(
        [
            ([GREY, COLOUR[::4, ::4]], {}),
            ([COLOUR[::4, ::4], GREY], {"metadata": None}),
            ([GREY, GREY[::2, ::2], GREY[::4, ::4]], {"metadata": None, "tile": (16, 16)}),
        ]
    ):
        with tifffile.TiffWriter(path := tmp_path / f"{number}.tif") as writer:
            for page in pages:
                writer.write(page, **options)
        assert np.array_equal(read_image(path), GREY) and image_info(path).flags == []
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(GREY, subifds=1)
        writer.write(GREY[::2, ::2], subfiletype=1)
    assert np.array_equal(read_image(path), GREY)


def test_pages_written_one_by_one_are_a_stack_but_ome_positions_are_not(tmp_path):
    for ome in (False, True):
        with tifffile.TiffWriter(tmp_path / f"{ome}.tif", ome=ome) as writer:
            for page in (BLURRED, GREY, BLURRED):
                writer.write(page)
    assert np.array_equal(read_image(tmp_path / "False.tif"), GREY)
    with pytest.raises(UserError, match="3 separate images"):
        read_image(tmp_path / "True.tif")


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {}])
def test_channels_planes_and_times_are_told_apart(tif, kind):
    kind = {"photometric": "minisblack", **kind}
    moment = [[STAIN, BLURRED], [STAIN, GREY], [STAIN, BLURRED]]
    path = tif(moment, "ZCYX", **kind)
    assert np.array_equal(read_image(path), GREY) and np.array_equal(read_image(path, "1"), STAIN)
    assert image_info(path).flags == ["sharpest of several planes", "several channels"]
    path = tif([moment, np.flip(moment, -1)], "TZCYX", **kind)
    with pytest.raises(UserError, match="imaging frames"):
        read_image(path)
    with open_stack(path) as stack:
        assert (stack.times, stack.planes) == (2, 3) and np.array_equal(stack.read(1), GREY[:, ::-1])


def test_other_orders_of_axes(tif):
    by_channel = [[STAIN, STAIN], [BLURRED, GREY]]
    assert np.array_equal(read_image(tif(by_channel, "CZYX", ome=True)), GREY)
    samples = tif(np.dstack([STAIN, GREY]), photometric="minisblack", planarconfig="contig", extrasamples=[0])
    assert np.array_equal(read_image(samples), GREY)
    assert np.array_equal(read_image(tif([STAIN, GREY])), GREY)
    with pytest.raises(UserError, match="axes"):
        read_image(tif(by_channel))


def test_an_unclear_channel_is_asked_for(tif):
    for channels in (
        [GREY, GREY[::-1]],
        [STAIN, STAIN[::-1]],
        [STAIN, RNG.poisson(9, GREY.shape).astype("u1")],
    ):
        with pytest.raises(UserError, match="--channel"):
            read_image(tif(channels, "CYX", imagej=True))
    with pytest.raises(UserError, match="--channel"):
        read_image(tif([BLURRED, GREY, BLURRED], "CYX", imagej=True))
    with pytest.raises(UserError, match="1 to 2"):
        read_image(tif([GREY, STAIN], "CYX", imagej=True), "3")


def test_channels_by_name(tif):
    names = ["tdTomato", "TL Brightfield"]
    for options in (
        {"ome": True, "metadata": {"Channel": {"Name": names}}},
        {"imagej": True, "metadata": {"Labels": names}},
    ):
        path = tif([GREY[::-1], GREY], "CYX", **options)
        assert np.array_equal(read_image(path), GREY)
        assert np.array_equal(read_image(path, "TDTOMATO"), GREY[::-1])
        with pytest.raises(UserError, match=r"1 \(tdTomato\), 2 \(TL"):
            read_image(path, "DAPI")


def test_a_composite_of_red_green_and_blue_is_a_colour_image(tif):
    path = tif(np.moveaxis(COLOUR, 2, 0), "CYX", {"mode": "composite"}, imagej=True)
    assert np.array_equal(read_image(path), COLOUR)


@pytest.mark.parametrize(
    ("axes", "options", "interval"),
    [
        ("TYX", {"imagej": True, "metadata": {"finterval": 10, "tunit": "min"}}, 600),
        ("TYX", {"imagej": True, "truncate": True}, None),
        ("TYX", {"ome": True, "metadata": {"TimeIncrement": 900}}, 900),
        ("ZYX", {"imagej": True}, None),
        (None, {}, None),
    ],
)
def test_a_long_time_stack_is_read_on_demand(tif, axes, options, interval):
    frames = [np.roll(GREY, time)[:20, :20] for time in range(120)]
    with open_stack(tif(frames, axes, **options)) as stack:
        assert (stack.times, stack.interval) == (120, interval)
        assert np.array_equal(stack.read(113), frames[113])


def test_an_animation_is_a_time_series(tmp_path):
    Image.fromarray(GREY).save(
        path := tmp_path / "a.png", append_images=[Image.fromarray(STAIN)], save_all=True
    )
    with pytest.raises(UserError, match="imaging frames"):
        read_image(path)
    with open_stack(path) as stack:
        assert np.array_equal(stack.read(1), STAIN)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}, {"compression": "zlib"}])
def test_a_truncated_hyperstack_never_gives_other_pixels(tif, options):
    crop = np.s_[..., 10:40, 30:60]
    path = tif(np.array([[BLURRED, STAIN], [GREY, STAIN]])[crop], "ZCYX", **options)
    content = path.read_bytes()
    for length in range(len(content), 0, -53):
        path.write_bytes(content[:length])
        with suppress(UserError):
            assert np.array_equal(read_image(path, "1"), GREY[crop])


def overlay(value, text=False):
    pixels, ink = DEEP.astype(float), np.zeros(DEEP.shape, np.uint8)
    if text:
        cv2.putText(ink, "50 um", (70, 90), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255, 1, cv2.LINE_AA)
    else:
        ink[-10:] = 255
    return np.rint(pixels + (value - pixels) * (ink / 255)).astype(np.uint16), ink == 0


def defects(*values):
    pixels = DEEP.copy()
    pixels.flat[np.arange(30) * 401] = np.resize(values, 30)
    return pixels, ...


DEEP_FORMS = {
    "offset": (DEEP + 20_000, ...),
    "gain": (DEEP * 15, ...),
    "signed": ((DEEP.astype(int) - 32768).astype(np.int16), ...),
    "32-bit": (DEEP.astype(np.uint32) * 100_000, ...),
    "z-scored": (((DEEP - DEEP.mean()) / DEEP.std()).astype(np.float32), ...),
    "tiny floats": (DEEP * 1e-9, ...),
    "half floats": ((DEEP / 4095).astype(np.float16), ...),
    "NaN border": (np.where(RADIUS < 66, DEEP, np.nan), ...),
    "hot pixels": defects(65535, 30_000, 9000),
    "dead pixels": defects(0),
    "white bar": overlay(65535),
    "12-bit white bar": overlay(4095),
    "black bar": overlay(0),
    "text": overlay(65535, text=True),
}


@pytest.mark.parametrize("form", DEEP_FORMS)
def test_range_and_defects_do_not_change_a_deep_image(tif, form):
    clean = read_image(tif(DEEP)).astype(int)
    pixels, outside_overlay = DEEP_FORMS[form]
    difference = np.abs(read_image(tif(pixels)) - clean)[outside_overlay]
    assert difference.mean() < (0.3 if outside_overlay is ... else 2) and difference.max() < 30


def test_deep_images_keep_a_natural_black_level(tif):
    scaled = read_image(tif(DEEP))
    assert np.abs(scaled / scaled.mean() - GREY / GREY.mean()).mean() < 0.05
    well = np.where(RADIUS < 46, DEEP, RNG.poisson(100, DEEP.shape)).astype(np.uint16)
    assert np.median(read_image(tif(well))[RADIUS > 50]) < 3


def test_a_blank_deep_frame_stays_flat(tif):
    blank = RNG.normal(3000, 10, DEEP.shape) - RADIUS
    for pixels in (blank.astype(np.uint16), blank - 3000, 0 * blank, 0 * blank - 1):
        assert read_image(tif(pixels)).std() < 3
    with pytest.raises(UserError, match="no pixel is a number"):
        read_image(tif(blank * np.nan))


@pytest.mark.parametrize(
    ("options", "um_per_px"),
    [
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}, 0.5),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "\\u00B5m"}}, 0.5),
        ({"imagej": True, "resolution": (2000, 2000), "metadata": {"unit": "mm"}}, 0.5),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}}, 0.5),
        ({"ome": True, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"}}, 0.5),
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, 0.5),
        ({"resolution": (50_800, 50_800), "resolutionunit": "inch"}, 0.5),
        ({"imagej": True, "resolution": (1, 4), "metadata": {"unit": "micron"}}, 0.5),
        ({}, None),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "pixel"}}, None),
        ({"imagej": True, "resolution": (72, 72), "metadata": {"unit": "inch"}}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 264.58}}, None),
        *[
            ({"resolution": (dpi, dpi), "resolutionunit": "inch"}, None)
            for dpi in (1, 72, 96, 300, 1200, 2400)
        ],
    ],
)
def test_pixel_size(tif, options, um_per_px):
    info = image_info(tif(GREY, **options))
    assert info.um_per_px == pytest.approx(um_per_px)
    assert info.flags == (["pixels are not square"] if options.get("resolution") == (1, 4) else [])


def test_a_given_pixel_size_must_agree_with_the_file(tif):
    assert resolve_pixel_size(tif(GREY), 2) == 2
    path = tif(GREY, imagej=True, resolution=(1.5, 1.5), metadata={"unit": "um"})
    assert resolve_pixel_size(path, None) == pytest.approx(2 / 3) and resolve_pixel_size(path, 0.67) == 0.67
    with pytest.raises(UserError, match=r"0.6667 µm per pixel, but 1.5 was given.*pixels per µm"):
        resolve_pixel_size(path, 1.5)


def test_a_very_long_image_is_refused(tif):
    with pytest.raises(UserError, match="20,000 pixels on a side"):
        read_image(tif(np.zeros((16, 20_001), np.uint8)))


def test_a_listing_names_what_it_passes_over(tmp_path):
    (tmp_path / "day").mkdir()
    for name in ("a.JFIF", "day/b.czi", "c.heic", ".DS_Store", "Thumbs.db"):
        (tmp_path / name).touch()
    (tmp_path / "day/loop").symlink_to(tmp_path)
    files, passed_over = scan_folder(tmp_path)
    assert files == [tmp_path / "a.JFIF"]
    assert passed_over_note(passed_over, tmp_path).endswith("were passed over: c.heic, day/b.czi.")


def test_a_file_of_an_ome_set_stands_for_its_own_planes(tmp_path):
    files = "".join(
        f'<TiffData FirstT="{time}" IFD="0" PlaneCount="1"><UUID FileName="{time}.tif">urn:uuid:{time}</UUID>'
        "</TiffData>"
        for time in (0, 1)
    )
    for time, pixels in enumerate([STAIN, GREY]):
        description = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{time}"><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint8" '
            f'SizeX="128" SizeY="96" SizeZ="1" SizeC="1" SizeT="2">{files}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{time}.tif", pixels, description=description, metadata=None)
    assert np.array_equal(read_image(tmp_path / "0.tif"), STAIN)
    assert np.array_equal(read_image(tmp_path / "1.tif"), GREY)
    (tmp_path / "0.tif").unlink()
    assert np.array_equal(read_image(tmp_path / "1.tif"), GREY)
