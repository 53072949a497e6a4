import json

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, jaccard_score

import imaging
from imaging.data.dataset import read_dataset
from imaging.data.images import write_png
from imaging.errors import UserError
from imaging.evaluation.intervals import Jackknife
from imaging.inference.spec import ModelSpec
from imaging.inference.store import as_model
from imaging.networks.device import Device
from imaging.networks.losses import DiceCELoss
from imaging.tasks.structures.dataset import StructureFrame
from imaging.tasks.structures.decode import IGNORED, StructureSegmentation
from imaging.tasks.structures.learner import choose_size
from imaging.tasks.structures.metrics import score_case, structure_metrics
from imaging.tasks.structures.names import Structures
from imaging.tasks.structures.targets import StructureMasks

NAMES = ["zona", "ooplasm"]


def oocyte(shape=(64, 64), centre=(32, 32), radius=24, zona=5):
    """Return a label image: 1 is a ring, 2 the disc inside it."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    distance = np.hypot(y - centre[0], x - centre[1])
    return (distance < radius).astype(np.uint8) + (distance < radius - zona)


def photograph(labels):
    return np.array([220, 120, 20], np.uint8)[labels]


def spec_of(*words):
    return ModelSpec.of(imaging.configure("task=structures", *words), Structures(NAMES, {}))


@pytest.fixture
def targets(tmp_path):
    """Gives the targets of a table with a row for each dict of masks: pixels, or LabelMe circles."""

    def make(rows, *words):
        write_png(tmp_path / "image.png", photograph(oocyte()))
        lines = [",".join(["image", *rows[0]])]
        for number, row in enumerate(rows):
            cells = ["image.png"]
            for column, mask in row.items():
                cells.append(
                    "" if mask is None else f"{column}{number}.{'json' if isinstance(mask, list) else 'png'}"
                )
                if isinstance(mask, list):
                    shapes = [
                        {
                            "label": name,
                            "shape_type": "circle",
                            "points": [[32.5, 32.5], [32.5, 32.49 + radius]],
                        }
                        for name, radius in mask
                    ]
                    (tmp_path / cells[-1]).write_text(json.dumps({"shapes": shapes}))
                elif mask is not None:
                    write_png(tmp_path / cells[-1], mask.astype(np.uint8))
            lines.append(",".join(cells))
        (tmp_path / "table.csv").write_text("\n".join(lines))
        settings = imaging.configure("task=structures", *words)
        dataset = read_dataset(tmp_path / "table.csv", settings.data_options)
        return StructureMasks(ModelSpec.of(settings, StructureMasks.output(settings, dataset)), dataset)

    return make


LABELS = oocyte()


@pytest.mark.parametrize(
    ("row", "words", "names"),
    [
        ({"mask": LABELS}, [], ["label_1", "label_2"]),
        ({"mask": LABELS}, ["task.structures=[Zona,ooplasm]"], NAMES),
        ({"mask": 100 * LABELS}, ["task.structures={zona:100,ooplasm:[200,7]}"], NAMES),
        ({"mask_zona": LABELS == 1, "mask_ooplasm": 255 * (LABELS == 2)}, [], NAMES),
        ({"Zona": LABELS > 0, "Ooplasm": LABELS == 2}, ["columns.mask=[Zona,Ooplasm]"], NAMES),
        ({"mask": [("Inner part", 19), ("a zona", 24)]}, [], ["a_zona", "inner_part"]),
        ({"mask": [("ZP", 24), ("ooplasm", 19)]}, ["task.structures={zona:zp,ooplasm:ooplasm}"], NAMES),
    ],
)
def test_every_way_of_naming_gives_the_same_labels(row, words, names, targets):
    found = targets([row], *words)
    assert found.spec.output.names == names
    assert np.array_equal(found.labels(0, LABELS.shape), LABELS)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"mask": [("zona", 24), ("Zona", 19)]}, []),
        ({"mask_zona": 255 * (LABELS == 1)}, []),
        ({"mask": LABELS}, ["task.structures={zona:1,background:2}"]),
    ],
)
def test_a_ring_alone(row, words, targets):
    found = targets([row], *words)
    assert found.spec.output.names == ["zona"]
    assert np.array_equal(found.labels(0, LABELS.shape), LABELS == 1)


def test_ignored_and_absent_structures_are_kept_apart_and_reported(targets):
    for value, words in ((255, []), (9, ["task.ignore=9"])):
        painted = LABELS.copy()
        painted[20:30] = value
        found = targets([{"mask": painted}, {"mask": LABELS == 1}], *words)
        assert found.present.tolist() == [[True, True], [True, False]]
        assert np.array_equal(found.labels(0, LABELS.shape) == IGNORED, painted == value)
        assert f"labelled {value} are left out" in found.notes()[0]
        assert "label_2 in 1 image" in found.notes()[1]
    shades = targets([{"mask": np.array([0, 128, 255])[LABELS]}])
    assert shades.spec.output.names == ["label_128", "label_255"]


@pytest.mark.parametrize(
    ("row", "words", "message"),
    [
        ({"mask": LABELS}, ["task.structures=[zona]"], "label '2', which is none of the structures"),
        ({"mask": LABELS}, ["task.structures=[zona,icm]", "task.ignore=2"], "two meanings"),
        ({"mask": LABELS}, ["task.structures=zona"], "must be a list"),
        ({"mask": [("", 24), ("icm", 9)]}, [], "without a name"),
        ({"mask_anna": LABELS, "mask_ben": LABELS}, [], "each mask column is one structure"),
        ({"mask": (LABELS > 0) * np.arange(64)}, [], "use task=objects"),
    ],
)
def test_unclear_masks_are_refused(row, words, message, targets):
    with pytest.raises(UserError, match=message):
        targets([row], *words).labels(0, LABELS.shape)


def test_the_size_follows_the_thinnest_structure():
    def size(zona, most=512):
        labels = oocyte((400, 500), (200, 300), 150, zona)
        return choose_size([StructureFrame.of(photograph(labels), labels, spec)], 96, most)

    spec = spec_of()
    # The crop is 360 px wide, and a ring must be 3 px thick in it. No more than 360 px exist.
    assert [size(40), size(10), size(6), size(1), size(1, most=200)] == [96, 128, 192, 384, 192]


def test_the_loss_is_torchs_cross_entropy_and_blind_to_ignored_pixels():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(2, 3, 8, 8, generator=generator, requires_grad=True)
    labels = torch.randint(4, (2, 8, 8), generator=generator)
    shares = torch.nn.functional.one_hot(labels, 4).permute(0, 3, 1, 2)[:, :3].float()
    expected = torch.nn.functional.cross_entropy(logits, labels, ignore_index=3)
    assert DiceCELoss(0, 1)(logits, shares).item() == pytest.approx(expected.item())
    DiceCELoss()(logits, shares).backward()
    assert torch.equal(logits.grad.abs().sum(1) == 0, labels == 3)
    assert DiceCELoss()(50 * shares, shares).item() == pytest.approx(0, abs=1e-6)


def test_scores_are_scikit_learns_on_the_pixels_that_are_not_ignored():
    rng = np.random.default_rng(0)
    found, truth = (
        rng.choice(values, (30, 30)).astype(np.uint8) for values in ([0, 1, 2], [0, 1, 2, IGNORED])
    )
    case, used = score_case(found, truth, NAMES), truth != IGNORED
    for key, score in (("dice", f1_score), ("iou", jaccard_score)):
        expected = score(truth[used], found[used], labels=[1, 2], average=None)
        assert [case[f"{name}_{key}"] for name in NAMES] == pytest.approx(expected)
        assert case[key] == pytest.approx(expected.mean())


def test_an_absent_structure_earns_nothing_and_costs_if_found():
    ring = (LABELS == 1).astype(np.uint8)
    pairs = [(ring, ring), (LABELS, ring), (ring, LABELS), (oocyte(zona=7), LABELS)]
    metrics = structure_metrics([score_case(*pair, NAMES) for pair in pairs], NAMES, Jackknife(np.arange(4)))
    ooplasm = metrics["structures"]["ooplasm"]
    assert ooplasm["dice"]["value"] == pytest.approx(2 * 17**2 / (17**2 + 19**2) / 3, abs=0.005)
    assert [(ooplasm[key]["count"], ooplasm[key]["total"]) for key in ("missed", "found_where_absent")] == [
        (1, 2)
    ] * 2
    assert metrics["structures"]["zona"]["thickness_error_px"]["value"] == pytest.approx(2 / 4, abs=0.05)


@pytest.fixture(scope="module")
def perfect():
    """A model that reads labels from grey levels, so that any error is the pipeline's."""

    class Levels(torch.nn.Module):
        normalise = torch.nn.Identity()

        def forward(self, pixels):
            return torch.cat([*(-(pixels - level).abs() for level in (220, 120, 20)), 170 - pixels], 1) / 10

    spec = spec_of("model.test_views=2")
    spec.calibration = {"size": 128, "elongation_limit": 1.3, "small_piece_ooplasm": 0.3, "shown_ooplasm": 1}
    return as_model(spec, spec.parts.pipeline([(spec, Levels())]), Device())


def test_a_thin_ring_survives_in_a_large_frame(perfect):
    labels = oocyte((1200, 1600), (900, 300), 70, 4)
    result = perfect.predict(photograph(labels))
    case = score_case(result.labels, labels, NAMES)
    assert case["zona_dice"] > 0.93
    assert abs(case["zona_thickness_error_px"]) < 0.2
    assert result.zona().sum() == result.area_px == pytest.approx(np.pi * 70**2, rel=0.01)
    assert not result.flags


@pytest.mark.parametrize(
    ("centres", "flag"),
    [
        ([], "no object found"),
        ([(100, 60), (100, 220)], "more than one object"),
        ([(100, 100), (100, 158)], "unusually long"),
        ([(25, 100)], "cut by the frame's edge"),
    ],
)
def test_flags(centres, flag, perfect):
    labels = np.max([np.zeros((200, 300), np.uint8), *(oocyte((200, 300), each, 30) for each in centres)], 0)
    assert perfect.predict(photograph(labels)).flags == [flag]


def test_a_trace_of_a_structure_is_not_reported(perfect):
    labels = oocyte((100, 100), (50, 50), 40, 36)
    result = perfect.predict(photograph(labels))
    assert np.unique(result.labels[40:60, 40:60]).tolist() == [1]
    assert result.flags == ["lacks a usual structure"]


def test_a_broken_zona_is_closed():
    broken = (LABELS == 1).astype(np.uint8)
    broken[30:34, :32] = 0
    zona = StructureSegmentation(broken, NAMES, 64, 64, []).zona()
    assert zona.sum() == pytest.approx((LABELS > 0).sum(), rel=0.02)
    assert StructureSegmentation(broken, ["icm", "te"], 64, 64, []).zona() is None
