import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from PIL import Image, ImageOps
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi, roiwrite
from scipy import ndimage

from imaging.data.masks import read_labels, read_mask
from imaging.data.rois import fill_polygons, write_roi
from imaging.errors import UserError

SHAPE = (60, 80)


def square(left, name):
    return ImagejRoi.frompoints([[left, 10], [left + 10, 10], [left + 10, 30], [left, 30]], name=name)


@pytest.mark.parametrize("seed", range(20))
def test_fill_takes_the_pixels_whose_centres_are_inside(seed):
    points = np.random.default_rng(seed).uniform(-5, 85, (7, 2))
    centres = np.indices(SHAPE)[::-1].reshape(2, -1).T + 0.5
    assert np.array_equal(fill_polygons([points], SHAPE).ravel(), Polygon(points).contains_points(centres))


@pytest.mark.parametrize("seed", range(20))
def test_a_written_outline_fills_to_the_same_mask(tmp_path, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 1.5)
    mask = noise > 0.03 * (seed % 4 - 1)  # with holes, pieces and pixels that touch at a corner
    if seed % 2:
        labels, _ = ndimage.label(mask, np.ones((3, 3)))
        mask = ndimage.binary_fill_holes(labels == np.bincount(labels.ravel())[1:].argmax() + 1)
    write_roi(tmp_path / "a.roi", mask)
    assert np.array_equal(read_mask(tmp_path / "a.roi", SHAPE), mask)


@pytest.mark.parametrize(("kind", "area"), [(ROI_TYPE.RECT, 40 * 30), (ROI_TYPE.OVAL, np.pi * 20 * 15)])
def test_shapes_have_their_geometric_area(tmp_path, kind, area):
    ImagejRoi(roitype=kind, left=10, top=5, right=50, bottom=35).tofile(tmp_path / "a.roi")
    assert read_mask(tmp_path / "a.roi", SHAPE).sum() == pytest.approx(area, rel=0.005)


def polygon(points, **fields):
    roi = ImagejRoi.frompoints(points)
    for name, value in ({"roitype": ROI_TYPE.POLYGON} | fields).items():
        setattr(roi, name, value)
    return roi


def composite(*path):
    segments = np.array(path, np.float32)
    return ImagejRoi(
        roitype=ROI_TYPE.RECT, right=1, bottom=1, multi_coordinates=segments, shape_roi_size=len(path)
    )


BOX = {"left": 10, "top": 5, "right": 101, "bottom": 66}
SUB_PIXEL = {
    "options": ROI_OPTIONS.SUB_PIXEL_RESOLUTION,
    "xd": 10.7,
    "yd": 5.2,
    "widthd": 90.3,
    "heightd": 60.6,
}
KNOTS = [[30, 40], [120, 30], [200, 90], [150, 160], [40, 120]]
# The pixel count and the sum of flat pixel positions that ImageJ 1.53t gives for each, in a 256×192 image.
IMAGEJ = {
    "rounded": (ImagejRoi(roitype=ROI_TYPE.RECT, rounded_rect_arc_size=70, **BOX), (4631, 41748465)),
    "oval": (ImagejRoi(roitype=ROI_TYPE.OVAL, **BOX), (4363, 39332445)),
    "sub-pixel oval": (ImagejRoi(roitype=ROI_TYPE.OVAL, **BOX, **SUB_PIXEL), (4363, 39332445)),
    "centres on the edge": (polygon([[10, 10], [50, 50], [10, 70]]), (1220, 13337430)),
    "crossed": (polygon([[10, 10], [90, 70], [90, 10], [10, 80]]), (2618, 28398346)),
    "sub-pixel polygon": (
        polygon([[10.5, 10.5], [90.25, 10.5], [60.5, 70.5], [10.5, 70.5]]),
        (3841, 37691275),
    ),
    "spline": (polygon(KNOTS, options=ROI_OPTIONS.SPLINE_FIT), (19060, 447987572)),
    "spline of three": (polygon(KNOTS[::2], options=ROI_OPTIONS.SPLINE_FIT), (14392, 305991228)),
    "curves with a hole": (
        composite(
            0, 20, 20, 3, 90, 0, 150, 60, 120, 120, 2, 40, 140, 20, 20, 4, 0, 60, 50, 1, 90, 50, 1, 80, 90, 4
        ),
        (7595, 133286370),
    ),
}


@pytest.mark.parametrize("kind", IMAGEJ)
def test_outlines_are_filled_as_imagej_fills_them(tmp_path, kind):
    roi, expected = IMAGEJ[kind]
    roi.tofile(tmp_path / "a.roi")
    positions = np.flatnonzero(read_mask(tmp_path / "a.roi", (192, 256)))
    assert (len(positions), positions.sum()) == pytest.approx(expected, rel=1e-3 * roi.composite)


@pytest.mark.parametrize("subtype", [ROI_SUBTYPE.ELLIPSE, ROI_SUBTYPE.ROTATED_RECT])
def test_ellipses_and_rotated_rectangles_are_filled_from_their_vertices(tmp_path, subtype):
    corners = [[40.0, 10], [70, 40], [55, 55], [25, 25]]
    polygon(corners, roitype=ROI_TYPE.FREEHAND, subtype=subtype).tofile(tmp_path / "a.roi")
    assert read_mask(tmp_path / "a.roi", SHAPE).sum() == 900


@pytest.mark.parametrize(
    ("roi", "name"),
    [
        (polygon(KNOTS, roitype=ROI_TYPE.POLYLINE), "a segmented line"),
        (polygon(KNOTS, roitype=ROI_TYPE.FREELINE), "a freehand line"),
        (polygon(KNOTS, roitype=ROI_TYPE.POINT), "a point selection"),
        (polygon(KNOTS[:3], roitype=ROI_TYPE.ANGLE), "an angle"),
        (ImagejRoi(roitype=ROI_TYPE.LINE, subtype=ROI_SUBTYPE.ARROW, x2=9), "an arrow"),
        (ImagejRoi(roitype=ROI_TYPE.RECT, subtype=ROI_SUBTYPE.TEXT, text="a", **BOX), "text"),
        (composite(0, 5, 5, 3, 9, 9), "not a readable"),
    ],
)
def test_outlines_without_an_area_are_refused_by_name(tmp_path, roi, name):
    roi.tofile(tmp_path / "a.roi")
    with pytest.raises(UserError, match=f"is {name}"):
        read_mask(tmp_path / "a.roi", (192, 256))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_outlines_lie_on_the_stored_pixels_of_a_tagged_image(tmp_path, orientation):
    stored, exif = np.zeros(SHAPE, np.uint8), Image.Exif()
    stored[10:30, 5:15], exif[274] = 255, orientation
    Image.fromarray(stored).save(image := tmp_path / "a.png", exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(image))) > 0
    square(5, "a").tofile(tmp_path / "a.roi")
    assert np.array_equal(read_mask(tmp_path / "a.roi", shown.shape, image=image), shown)
    write_roi(tmp_path / "b.roi", shown, image)
    assert np.array_equal(read_mask(tmp_path / "b.roi", SHAPE), stored > 0)


def test_named_structures_are_labels_and_are_never_joined(tmp_path):
    roiwrite(apart := tmp_path / "apart.zip", [square(5, "ICM"), square(40, "TE")])
    with pytest.raises(UserError, match=r"several labels \(ICM, TE\)"):
        read_mask(apart, SHAPE)
    whole = ImagejRoi(roitype=ROI_TYPE.RECT, right=30, bottom=40, name="cumulus")
    roiwrite(nested := tmp_path / "nested.zip", [square(5, "oocyte"), whole])
    image, names = read_labels(nested, SHAPE)
    assert (names, np.bincount(image.ravel())[1:].tolist()) == (["oocyte", "cumulus"], [200, 1000])


def test_a_set_is_joined_for_one_image_and_matched_by_name_for_several(tmp_path):
    roiwrite(path := tmp_path / "RoiSet.zip", [square(5, "1.1"), square(40, "1.10")])
    assert read_mask(path, SHAPE, "other").sum() == 400
    assert np.flatnonzero(read_mask(path, SHAPE, "1.10", shared=True).any(0)).tolist() == list(range(40, 50))
    with pytest.raises(UserError, match="several images"):
        read_mask(path, SHAPE, "other", shared=True)


def test_wrong_outlines_are_errors(tmp_path):
    square(500, "a").tofile(tmp_path / "far.roi")
    ImagejRoi(roitype=ROI_TYPE.LINE, x2=9, y2=9).tofile(tmp_path / "line.roi")
    roiwrite(tmp_path / "twice.zip", [square(5, "a"), square(7, "b")])
    with pytest.raises(UserError, match="on top of each other"):
        read_mask(tmp_path / "twice.zip", SHAPE)
    (tmp_path / "junk.roi").write_bytes(b"Iout")
    for name, message in {"far.roi": "outside", "line.roi": "line", "junk.roi": "not a readable"}.items():
        with pytest.raises(UserError, match=message):
            read_mask(tmp_path / name, SHAPE)
