import base64
import json
from contextlib import suppress

import cv2
import numpy as np
import pytest
from PIL import Image
from roifile import ImagejRoi, roiwrite

from imaging.data import annotations
from imaging.data.dataset import read_dataset, read_inputs
from imaging.data.images import write_png
from imaging.data.instances import union
from imaging.data.masks import read_instances, read_mask
from imaging.data.rois import write_roi_set
from imaging.errors import UserError

SHAPE = (40, 60)
BOXES = [("cell", (2, 3, 22, 18)), ("cell", (22, 3, 30, 18)), ("fragment", (40, 25, 50, 38))]
HASH = "0123456789abcdef" * 2


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def filled(left, top, right, bottom):
    mask = np.zeros(SHAPE, bool)
    mask[top:bottom, left:right] = True
    return mask


def labelme(boxes=BOXES, **more):
    shapes = [
        {"label": name, "points": corners(*box), "shape_type": "polygon", **more} for name, box in boxes
    ]
    return {"shapes": shapes, "imageHeight": SHAPE[0], "imageWidth": SHAPE[1]}


def coco(boxes=BOXES, files=("a.png",)):
    classes = sorted({name for name, _ in boxes})
    return {
        "images": [{"id": n, "file_name": name, "height": 40, "width": 60} for n, name in enumerate(files)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes)],
        "annotations": [
            {
                "image_id": 0,
                "category_id": classes.index(name),
                "segmentation": [np.ravel(corners(*box)).tolist()],
            }
            for name, box in boxes
        ],
    }


def feature(name, *boxes, kind="annotation"):
    geometry = {"type": "Polygon", "coordinates": [corners(*box) + corners(*box)[:1] for box in boxes]}
    properties = {"objectType": kind} | ({"classification": {"name": name}} if name else {})
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def geojson(boxes=BOXES):
    return {"type": "FeatureCollection", "features": [feature(name, box) for name, box in boxes]}


def saved(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding=encoding)
    return path


@pytest.fixture
def read(tmp_path):
    names = iter(range(10_000))
    return lambda content: read_instances(saved(tmp_path / f"{next(names)}.json", content), SHAPE, "a")


def masks_of(found):
    return [union([instance], found.shape) for instance in found.objects]


def blank(path):
    write_png(path, np.zeros(SHAPE, np.uint8))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("make", [labelme, coco, geojson, lambda: geojson()["features"]])
def test_every_format_gives_the_same_touching_instances(make, encoding, tmp_path):
    found = read_instances(saved(tmp_path / "a.JSON", make(), encoding), SHAPE, "a")
    assert found.names == [name for name, _ in BOXES]
    assert np.array_equal(masks_of(found), [filled(*box) for _, box in BOXES])
    assert np.array_equal(found.label_image(), sum(n * filled(*box) for n, (_, box) in enumerate(BOXES, 1)))


def test_roi_names_lose_their_numbering(tmp_path):
    names = {
        "ICM-1": "ICM",
        "0012-0034": "",
        "0001-0020-0030-zona": "zona",
        "a-2": "",
        "pn1": "pn",
        "area": "area",
    }
    roiwrite(
        tmp_path / "RoiSet.zip", [ImagejRoi.frompoints(corners(*BOXES[0][1]), name=name) for name in names]
    )
    assert read_instances(tmp_path / "RoiSet.zip", SHAPE, "a").names == list(names.values())


def test_a_written_set_reads_back_with_its_names_and_holes(tmp_path):
    masks = {"zona": filled(2, 2, 30, 30) & ~filled(4, 4, 28, 28), "pn2": filled(9, 9, 12, 12)}
    write_roi_set(tmp_path / "set.zip", masks.items())
    found = read_instances(tmp_path / "set.zip", SHAPE)
    assert found.names == list(masks)
    assert np.array_equal(masks_of(found), list(masks.values()))


def test_a_picture_is_split_by_value_or_with_one_value_by_piece(tmp_path):
    numbers = sum(value * filled(*box) for value, (_, box) in zip((1, 2, 300), BOXES, strict=True))
    write_png(tmp_path / "numbered.png", numbers.astype(np.uint16))
    write_png(tmp_path / "binary.png", (numbers > 0).astype(np.uint8) * 255)
    numbered, binary = (read_instances(tmp_path / f"{name}.png", SHAPE) for name in ("numbered", "binary"))
    assert numbered.names == ["1", "2", "300"]
    assert np.array_equal(masks_of(numbered), [filled(*box) for _, box in BOXES])
    assert [instance.area for instance in binary.objects] == [28 * 15, 130]


def test_run_lengths_plain_and_compressed(read):
    y, x = np.ogrid[:40, :60]
    ring = (np.hypot(x - 30, y - 20) < 9) & (np.hypot(x - 30, y - 20) > 4)
    plain = np.diff(np.r_[0, np.flatnonzero(np.diff(ring.T.ravel())) + 1, ring.size]).tolist()
    from_pycocotools = "Pl09n02N2N2NIYO0f0N^O0b0O@0`00@0`0OB0>1@0`00@0`01^O0b02ZO0g072N2N2Nii0"
    for counts in (plain, from_pycocotools):
        content = coco(BOXES[:1])
        content["annotations"][0] |= {"segmentation": {"size": SHAPE, "counts": counts}, "iscrowd": 1}
        assert np.array_equal(masks_of(read(content)), [ring])


def test_regions_to_ignore(read):
    crowd, last = coco(), filled(*BOXES[2][1])
    crowd["annotations"][2]["iscrowd"] = 1
    named = [
        make([*BOXES[:2], (name, BOXES[2][1])])
        for make, name in ((labelme, "__ignore__"), (geojson, "Ignore*"))
    ]
    for found in map(read, [crowd, *named]):
        assert found.names == ["cell", "cell"]
        assert np.array_equal(found.ignore_mask(), last)
    crowd["annotations"][2]["attributes"] = {}
    assert len(read(crowd).objects) == 3
    for region in (feature("Region*", (0, 0, 35, 40)), feature("", (0, 0, 35, 40))):
        found = read([region, feature("", BOXES[0][1], kind="detection")])
        assert len(found.objects) == 1
        assert np.array_equal(found.ignore_mask(), filled(35, 0, 60, 40))


def test_holes_pieces_and_labelme_shapes(read):
    ring = filled(2, 2, 30, 30) & ~filled(8, 8, 20, 20)
    assert np.array_equal(masks_of(read(feature("zona", (2, 2, 30, 30), (8, 8, 20, 20)))), [ring])
    assert np.array_equal(
        masks_of(read(labelme([("zona", (2, 2, 30, 30)), ("_background_", (8, 8, 20, 20))]))), [ring]
    )
    assert [instance.area for instance in read(labelme(group_id=0)).objects] == [28 * 15, 130]
    png = base64.b64encode(cv2.imencode(".png", ring[2:30, 2:30].astype(np.uint8))[1]).decode()
    shapes = [
        {"shape_type": "mask", "points": [[2, 2], [29, 29]], "mask": png},
        {"shape_type": "rectangle", "points": [[22, 18], [2, 3]]},
        {"shape_type": "circle", "points": [[30, 20], [39, 32]]},
    ]
    mask, rectangle, circle = masks_of(read({"shapes": [{"label": "a", **shape} for shape in shapes]}))
    y, x = np.ogrid[:40, :60]
    assert np.array_equal(mask, ring)
    assert np.array_equal(rectangle, filled(2, 3, 22, 18))
    assert np.array_equal(circle, np.hypot(x + 0.5 - 30, y + 0.5 - 20) < 15)


def test_random_polygons_hold_the_pixels_whose_centres_are_inside(read):
    from matplotlib.path import Path

    rng, centres = np.random.default_rng(0), np.argwhere(np.ones(SHAPE))[:, ::-1] + 0.5
    for _ in range(20):
        points = rng.uniform(-3, [63, 43], (3, 2))
        found = read({"shapes": [{"label": "a", "points": points.tolist()}]})
        assert np.array_equal(union(found.objects, SHAPE).ravel(), Path(points).contains_points(centres))


@pytest.mark.parametrize(("make", "stored"), [(labelme, False), (geojson, True), (coco, True), (coco, False)])
@pytest.mark.parametrize("orientation", [3, 6])
def test_outlines_lie_on_an_image_with_an_orientation_tag(make, stored, orientation, tmp_path):
    drawn, turns = filled(*BOXES[0][1]), {3: 2, 6: -1}[orientation]
    expected = np.rot90(drawn, turns) if stored else drawn
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(np.rot90(expected, -turns).astype(np.uint8) * 200).save(tmp_path / "a.jpg", exif=exif)
    path = saved(tmp_path / "a.json", make(BOXES[:1]))
    assert np.array_equal(read_mask(path, expected.shape, image=tmp_path / "a.jpg"), expected)


@pytest.mark.parametrize("make", [labelme, coco, geojson])
def test_one_object_serves_as_a_mask_and_several_do_not(make, tmp_path):
    assert np.array_equal(
        read_mask(saved(tmp_path / "1.json", make(BOXES[:1])), SHAPE, "a"), filled(*BOXES[0][1])
    )
    with pytest.raises(UserError, match=r"2 objects \(cell\)"):
        read_mask(saved(tmp_path / "2.json", make(BOXES[:2])), SHAPE, "a")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (labelme() | {"imageWidth": 120}, "drawn on a 120×40 image"),
        (labelme(shape_type="linestrip"), "has no area"),
        (geojson([("cell", (0, 0, 90, 20))]), "reaches outside"),
        (labelme([("cell", (0.1, 0.1, 0.4, 0.4))]), "enclose no pixel"),
        (coco(files=["b.png"]), "does not list a.png"),
        (coco(files=["a.png", "A.png"]), "more than once"),
        (coco() | {"annotations": [{"image_id": 0, "segmentation": []}]}, "box without an outline"),
        (coco() | {"annotations": [{"image_id": 7}]}, "does not list"),
        (
            coco() | {"images": [{"id": 0, "file_name": "a.png", "height": 9e8, "width": 9e8}]},
            "but a.png is 60×40",
        ),
        ({"version": 1}, "not a LabelMe, COCO or GeoJSON"),
    ],
)
def test_refusals_name_the_cause(content, message, read):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_file_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(annotations, "MAX_BYTES", 100)
    with pytest.raises(UserError, match="the limit"):
        read(coco())


@pytest.mark.parametrize("make", [labelme, coco, geojson])
def test_damage_anywhere_gives_a_user_error_or_a_result(make, read):
    def places(node):
        keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
        return [place for key in keys for place in [(node, key), *places(node[key])]]

    rng, survived = np.random.default_rng(0), 0
    for _ in range(150):
        content = make()
        node, key = (found := places(content))[rng.integers(len(found))]
        node[key] = [None, [], {}, "x", -1, 1e300, float("nan"), [[]]][rng.integers(8)]
        with suppress(UserError):
            survived += len(read(content).objects) <= 3
    assert 0 < survived < 150


def test_a_coco_file_is_a_data_set_whose_augmented_copies_share_a_group(tmp_path):
    names = [f"dish1_jpg.rf.{HASH}.png", f"dish1_jpg.rf.{HASH[::-1]}.png", f"dish2_jpg.rf.{HASH}.png"]
    images = [blank(tmp_path / "pictures" / name) for name in names]
    path = saved(tmp_path / "annotations/all.json", coco(files=names))
    for dataset in (read_dataset(path), read_dataset(tmp_path)):
        assert [(sample.path, sample.masks) for sample in dataset] == [
            (image, {"mask": path}) for image in images
        ]
        assert dataset.grouping.groups.tolist() == [0, 0, 1]
        assert "taken as empty: 2" in dataset.file_notes[0]
    assert len(read_inputs([path])) == 3


def test_namesakes_in_a_coco_file_are_told_apart_by_folder(tmp_path):
    path = saved(tmp_path / "all.json", coco(files=["day1\\a.png", "day2/a.png"]))
    images = [blank(tmp_path / day / "a.png") for day in ("day1", "day2")]
    assert [len(read_instances(path, SHAPE, image=image).objects) for image in images] == [3, 0]


@pytest.mark.parametrize("make", [coco, labelme])
def test_split_folders_give_the_split(make, tmp_path):
    for side in ("train", "test"):
        (
            blank(tmp_path / side / "a.png"),
            saved(tmp_path / side / ("_all.json" if make is coco else "a.json"), make()),
        )
    dataset = read_dataset(tmp_path)
    assert [(sample["split"], sample.masks["mask"].parent.name) for sample in dataset] == [
        ("test",) * 2,
        ("train",) * 2,
    ]
    assert not dataset.problems


def test_a_folder_names_its_damaged_or_ambiguous_outlines(tmp_path):
    blank(tmp_path / "a.png")
    (tmp_path / "a.json").write_text(json.dumps(labelme())[:-9])
    with pytest.raises(UserError, match=r"a\.json is not a readable file of outlines"):
        read_dataset(tmp_path)
    saved(tmp_path / "a.json", labelme()), saved(tmp_path / "a.geojson", geojson())
    dataset = read_dataset(tmp_path)
    assert "cannot be paired" in dataset.problems[0]
    assert not dataset[0].masks


def test_json_beside_images_changes_no_other_layout(tmp_path):
    for name in ("good", "poor"):
        blank(tmp_path / "classes" / name / "a.png"), saved(tmp_path / "classes" / name / "a.json", labelme())
    assert [sample["label"] for sample in read_dataset(tmp_path / "classes")] == ["good", "poor"]
    blank(tmp_path / "pairs/images/a.png")
    outlines = saved(tmp_path / "pairs/masks/a.geojson", geojson())
    assert read_dataset(tmp_path / "pairs")[0].masks == {"mask": outlines}
    picture = blank(tmp_path / "pairs/masks/a.png")
    assert read_dataset(tmp_path / "pairs")[0].masks == {"mask": picture}


@pytest.mark.parametrize(("source", "count"), [("fly/_annotations.coco.json", 1903), ("cleavage", 41)])
def test_the_real_sets_are_read_whole(source, count, shared):
    from imaging.data.images import image_info

    found = [
        read_instances(s.masks["mask"], image_info(s.path).shape, image=s.path)
        for s in read_dataset(shared / source)
    ]
    assert sum(len(each.objects) for each in found) == count
