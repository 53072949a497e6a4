import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from imaging.data.masks import has_holes, majority, observer_problems, read_labels, read_mask
from imaging.errors import UserError

SHAPE = (120, 160)
VOC = [0, 0, 0, 128, 0, 0, 0, 128, 0]


def disc(radius, x=60, y=55, shape=SHAPE):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.hypot(columns - x, rows - y) < radius


DISC, CORE, OTHER = disc(40), disc(15), disc(14, 130, 90)
WHITE = DISC * np.uint8(255)
SOFT = cv2.GaussianBlur(WHITE, (0, 0), 1)


def indexed(indices, palette, **info):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(palette)
    image.info.update(info)
    return image


def painted(indices, *colours):
    return np.array(colours, np.uint8)[indices.astype(int)]


@pytest.fixture
def save(tmp_path):
    def write(pixels, name="m.png", **options):
        if name.endswith(".tif"):
            tifffile.imwrite(tmp_path / name, pixels, **options)
        else:
            image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
            image.save(tmp_path / name, **options)
        return tmp_path / name

    return write


INVERTING_LUT = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))
ONE_OBJECT = {
    "0 and 1": (DISC.astype(np.uint8), "m.png", {}),
    "1 and 2": (DISC + np.uint8(1), "m.png", {}),
    "2 and 1": (np.uint8(2) - DISC, "m.png", {}),
    "1 bit": (DISC, "m.png", {}),
    "16 bits": (DISC.astype(np.uint16), "m.png", {}),
    "int64": (DISC.astype(np.int64), "m.tif", {}),
    "bool": (DISC, "m.tif", {}),
    "NaN around": (np.where(DISC, 1, np.nan).astype(np.float32), "m.tif", {}),
    "probabilities": (np.abs(DISC - np.random.default_rng(0).uniform(0, 0.05, SHAPE)), "m.tif", {}),
    "inverting LUT": (WHITE, "m.tif", {"photometric": "miniswhite"}),
    "inverting colour map": (WHITE, "m.tif", {"photometric": "palette", "colormap": INVERTING_LUT}),
    "white stored as 0": (~DISC, "m.tif", {"photometric": "miniswhite"}),
    "JPEG": (WHITE, "m.jpg", {}),
    "poor JPEG": (WHITE, "m.jpg", {"quality": 40}),
    "red": (painted(DISC, (0, 0, 0), (255, 0, 0)), "m.png", {}),
    "red on white": (painted(DISC, (255, 255, 255), (255, 0, 0)), "m.png", {}),
    "black on a layer": (painted(DISC, (0, 0, 0, 0), (0, 0, 0, 255)), "m.png", {}),
    "faint on a layer": (painted(DISC, (255, 255, 255, 0), (0, 0, 255, 60)), "m.png", {}),
    "opaque": (painted(DISC, (0, 0, 0, 255), (255, 255, 255, 255)), "m.png", {}),
    "canvas with a margin": (np.dstack([WHITE, disc(100) * np.uint8(255)]), "m.png", {}),
    "palette": (indexed(DISC, VOC), "m.png", {}),
    "black palette": (indexed(DISC, [0] * 6), "m.png", {}),
    "white palette entry 0": (indexed(DISC, [255] * 3 + [0] * 3), "m.png", {}),
    "renumbered palette": (indexed(~DISC, [255] * 3 + [0] * 3), "m.png", {}),
    "transparent entry": (indexed(~DISC, VOC, transparency=1), "m.png", {}),
}


@pytest.mark.parametrize("kind", ONE_OBJECT)
def test_every_kind_of_mask_gives_the_same_pixels(save, kind):
    pixels, name, options = ONE_OBJECT[kind]
    assert np.array_equal(read_mask(save(pixels, name, **options), SHAPE), DISC)


@pytest.mark.parametrize(
    "soft",
    [
        SOFT,
        cv2.GaussianBlur(WHITE, (0, 0), 3),
        cv2.resize(WHITE, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
        cv2.resize(SOFT, None, fx=6, fy=6, interpolation=cv2.INTER_NEAREST),
        cv2.resize(SOFT, None, fx=6, fy=6),
    ],
    ids=["anti-aliased", "feathered", "five shades", "enlarged in blocks", "enlarged"],
)
def test_soft_edges_are_cut_at_half(save, soft):
    as_layer = np.dstack([np.zeros_like(soft), soft])
    shuffled = indexed((soft * np.uint8(7)), np.repeat(np.arange(256) * 183 % 256, 3).tolist())  # 7 × 183 = 1
    for pixels in (soft, soft * np.uint16(257), as_layer, shuffled):
        assert np.array_equal(read_mask(save(pixels)), soft > 127)


def test_jpeg_noise_is_not_a_label_in_colour_or_after_conversion(save):
    converted = np.asarray(Image.open(save(WHITE, "m.jpg")))
    assert np.array_equal(read_mask(save(converted)), DISC)
    red = read_mask(save(painted(DISC, (0, 0, 0), (255, 0, 0)), "red.jpg"))
    assert np.count_nonzero(red ^ DISC) < 0.01 * DISC.sum()


NESTED, APART, RIM = DISC + CORE * 1, DISC + OTHER * 2, DISC + disc(39) * 1
TWO_LABELS = {
    "1 and 255": (painted(NESTED, 0, 1, 255), NESTED, ["1", "255"]),
    "1 and 2": (painted(NESTED, 0, 1, 2), NESTED, ["1", "2"]),
    "254 and 255": (painted(APART, 0, 254, 255), APART, ["254", "255"]),
    "a thin rim": (painted(RIM, 0, 128, 255), RIM, ["128", "255"]),
    "16 bits": (np.array([0, 1, 65535], np.uint16)[APART], APART, ["1", "65535"]),
    "palette": (indexed(APART, VOC), APART, ["1", "2"]),
    "one display colour": (indexed(NESTED, [0] * 3 + [255] * 6), NESTED, ["1", "2"]),
    "equally bright": (painted(APART, (0, 0, 0), (0, 130, 0), (255, 0, 0)), APART, ["#008200", "#ff0000"]),
    "layer": (painted(APART, (9, 9, 9, 0), (0, 0, 0, 255), (255, 0, 0, 255)), APART, ["#000000", "#ff0000"]),
}


@pytest.mark.parametrize("kind", TWO_LABELS)
def test_labels_are_read_apart_and_named_where_one_is_expected(save, kind):
    pixels, expected, names = TWO_LABELS[kind]
    labels = read_labels(path := save(pixels))
    assert labels.names == names
    assert np.array_equal(labels.image, expected)
    with pytest.raises(
        UserError, match=rf"2 labels: {names[0]} \({np.sum(expected == 1):,} px\), {names[1]}"
    ):
        read_mask(path)


COLOURS = ((0, 0, 0), (0, 200, 0), (255, 0, 0))


@pytest.mark.parametrize(
    ("name", "colours"), [("m.png", (0, 128, 255)), ("m.jpg", (0, 128, 255)), ("m.png", COLOURS)]
)
def test_labels_with_soft_edges_get_no_halo_of_another(save, name, colours):
    truth = OTHER + DISC * 2
    labels = read_labels(save(cv2.GaussianBlur(painted(truth, *colours), (0, 0), 0.7), name))
    assert len(labels.names) == 2
    assert np.count_nonzero(labels.image != truth) < 0.01 * np.count_nonzero(truth)


@pytest.mark.parametrize(("name", "faint"), [("m.png", 1), ("m.png", 20), ("m.jpg", 20), ("m.jpg", 128)])
def test_a_faint_label_around_a_soft_one_is_not_dropped(save, name, faint):
    core = cv2.GaussianBlur(CORE * np.uint8(255), (0, 0), 1)
    with pytest.raises(UserError, match=r"labels|not a mask"):
        read_mask(save(np.maximum(core, DISC * np.uint8(faint)), name))


def test_a_thin_label_in_a_jpeg_is_not_a_soft_edge(save):
    with pytest.raises(UserError, match="labels"):
        read_mask(save(painted(DISC + disc(37) * 1, 0, 100, 200), "m.jpg"))


def test_colours_in_a_jpeg_are_not_merged(save):
    with pytest.raises(UserError, match="labels"):
        read_mask(save(painted(APART, *COLOURS), "m.jpg"))


def test_hundreds_of_numbered_objects_stay_apart(save):
    numbers = np.pad(np.arange(1, 301, dtype=np.uint16).reshape(15, 20).repeat(6, 0).repeat(6, 1), 5)
    assert np.array_equal(read_labels(save(numbers)).image, numbers)


@pytest.mark.parametrize("mask", [disc(70, 0, 0), disc(92, 80, 60), disc(95, 80, 80), disc(0)])
def test_an_object_may_touch_or_fill_the_border(save, mask):
    assert np.array_equal(read_mask(save(mask)), mask)
    if mask.any():
        assert np.array_equal(read_mask(save(mask + np.uint8(1))), mask)


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (~WHITE, "inverted"),
        (~SOFT, "inverted"),
        (~disc(70, 0, 0), "inverted"),
        (~disc(92, 80, 60), "inverted"),
        (np.full(SHAPE, 255, np.uint8), "inverted"),
        (WHITE[:100], "160×100, but its image is 160×120"),
        (np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8), "not a mask"),
        ((DISC * np.random.default_rng(0).integers(60, 256, SHAPE)).astype(np.uint8), "not a mask"),
    ],
)
def test_wrong_masks_are_errors(save, pixels, message):
    with pytest.raises(UserError, match=message):
        read_mask(save(pixels), SHAPE)


def test_a_stack_is_refused_unless_its_planes_are_equal(save):
    assert np.array_equal(read_mask(save(np.stack([WHITE] * 2), "m.tif")), DISC)
    with pytest.raises(UserError, match="stack of several masks"):
        read_mask(save(np.stack([WHITE, WHITE[::-1]]), "m.tif"))


def outline(thickness, line=cv2.LINE_8):
    contours = cv2.findContours(WHITE, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return cv2.drawContours(np.zeros_like(WHITE), contours, -1, 255, thickness, line)


@pytest.mark.parametrize("line", [cv2.LINE_4, cv2.LINE_8, cv2.LINE_AA])
def test_a_closed_hairline_is_filled(save, line):
    assert np.count_nonzero(read_mask(save(outline(1, line))) ^ DISC) < 0.02 * DISC.sum()
    assert np.array_equal(read_mask(save(DISC & ~disc(39) | OTHER)), DISC | OTHER)


@pytest.mark.parametrize(
    "pixels",
    [
        outline(2),
        outline(3),
        outline(1) * ~disc(5, 100),
        outline(1) * (np.arange(160) % 6 > 1),
        outline(2, cv2.LINE_AA),
    ],
)
def test_thick_or_open_outlines_are_named(save, pixels):
    with pytest.raises(UserError, match="unfilled outline"):
        read_mask(save(pixels))


@pytest.mark.parametrize("ring", [DISC & ~CORE, DISC & ~disc(33), disc(20) & ~disc(15.5)])
def test_a_ring_keeps_its_hole(save, ring):
    assert np.array_equal(read_mask(save(ring)), ring)
    assert has_holes(ring)


def test_a_thresholded_texture_is_not_an_outline(save):
    speckled = DISC & (np.random.default_rng(0).random(SHAPE) > 0.25)
    assert np.array_equal(read_mask(save(speckled)), speckled)


def test_an_outer_edge_may_be_drawn_with_any_pen(save):
    assert np.array_equal(read_mask(save(DISC & ~disc(37)), filled=True), DISC)


@pytest.mark.parametrize("mask", [DISC, DISC & ~disc(2), DISC & ~disc(20, 90), DISC | OTHER, disc(0)])
def test_specks_and_bays_are_not_holes(mask):
    assert not has_holes(mask)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mask_fits_a_tagged_image_whether_or_not_its_program_turned_it(save, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    stored = disc(20, 30, 45, (120, 120))
    image = save(painted(stored, 200, 60), "image.png", exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(image))) < 100
    for drawn in (stored, shown):
        assert np.array_equal(read_mask(save(drawn), shown.shape, image=image), shown)


def test_a_mask_that_fits_a_tagged_image_both_ways_is_refused(save):
    image = save(painted(OTHER | OTHER[::-1, ::-1], 200, 60), "a.tif", extratags=[(274, "H", 1, 3)])
    with pytest.raises(UserError, match="orientation tag"):
        read_mask(save(OTHER), SHAPE, image=image)


def test_observers_must_outline_one_object():
    assert observer_problems({"a": DISC, "b": disc(34, 65)}) == []
    assert observer_problems({"a": disc(0), "b": disc(0)}) == []
    for other in (OTHER, CORE, DISC & ~disc(35)):
        (problem,) = observer_problems({"a": DISC, "b": other})
        assert "a and b barely overlap" in problem
    (problem,) = observer_problems({"a": DISC, "b": disc(0)})
    assert "mask of b is empty" in problem


def test_majority():
    votes = [np.array(bits, bool) for bits in ([1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0])]
    assert majority(votes).tolist() == [True, True, False, False]
