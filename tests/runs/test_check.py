import shutil

import pytest
from PIL import Image

import imaging
from imaging.data.dataset import read_dataset


def problems(*arguments):
    with pytest.raises(imaging.UserError) as caught:
        imaging.check(*arguments)
    return caught.value.problems


def test_every_problem_is_listed_at_once_and_nothing_is_written(embryos, edited, tmp_path, rows):
    (tmp_path / "broken.png").write_text("no")
    shutil.copy(embryos.parent / rows(embryos)[0]["image"], tmp_path / "copy.png")
    changes = {
        10: {"image": "missing.png"},
        11: {"image": "broken.png"},
        12: {"label": "blastocist"},
        13: {"group": ""},
        20: {"fold": "0"},
        30: {"image": "copy.png"},
    }

    def change(index, row):
        label = "1" if row["label"] == "2" else row["label"]
        return (
            row
            | {"label": "2" if index == 0 else label, "group": index // 4, "fold": index // 20}
            | changes.get(index, {})
        )

    found = problems(table := edited(embryos, change))
    expected = [
        "row 12: .*missing.png does not exist",
        "row 13: .*broken.png cannot be read",
        "row 14: unknown label 'blastocist'. Did you mean 'blastocyst'",
        "row 15: 'group' is blank",
        "separates group '5'",
        "separates copies of one picture",
        "copy.png is the same picture as .* but their labels conflict",
        "Class '2' is too rare",
    ]
    assert len(found) == len(expected)
    for pattern in expected:
        with pytest.raises(imaging.UserError, match=pattern):
            imaging.cv(table, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_changed_copy_is_named_kept_with_its_original_and_never_tested(
    embryos, edited, rows, recipes, classifier_run, tmp_path
):
    first = rows(embryos)[0]
    with Image.open(embryos.parent / first["image"]) as image:
        image.transpose(Image.FLIP_LEFT_RIGHT).resize((150, 150)).save(tmp_path / "again.jpg")
    copy = {"image": "again.jpg", "label": first["label"]}
    table = edited(embryos, lambda index, row: copy if index == 40 else {key: row[key] for key in copy})
    assert "again.jpg is the same picture as" in imaging.check(table)
    run = imaging.cv(table, *recipes["head"], "split.folds=3", out=tmp_path / "run")
    splits = [list(row.values())[1:] for row in rows(run / "splits.csv")]
    assert splits[0] == splits[40]
    assert "again.jpg" not in (run / "model/README.md").read_text("utf-8")
    with pytest.raises(imaging.UserError, match="was trained on 1 of the 1 test images"):
        imaging.evaluate(classifier_run, edited(table, lambda index, row: index == 40 and row, "one.csv"))


def test_masks_are_paired_by_name_and_checked(complexes, tmp_path):
    folder = shutil.copytree(complexes.parent, tmp_path / "data")
    first, second, third = sorted((folder / "masks").iterdir())[:3]
    third.rename(third.with_name(f"{third.stem}_mask.PNG"))
    assert "16 images" in imaging.check(folder, "task=cumulus")
    Image.new("L", (40, 30)).save(first)
    second.rename(second.with_stem("stray"))
    text = "\n".join(problems(folder, "task=cumulus"))
    assert all(part in text for part in ("is 40×30", "has no mask", "stray.png has no image"))


def test_class_folders_with_or_without_a_split(embryos, rows, tmp_path):
    for index, row in enumerate(rows(embryos)):
        folder = tmp_path / ("test" if index < 10 else "train") / row["label"]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(embryos.parent / row["image"], folder)
    assert sum(sample["split"] == "test" for sample in read_dataset(tmp_path).samples) == 10
    assert "60 images: 12 of class 1" in imaging.check(tmp_path)
    assert "by image" in imaging.check(tmp_path / "train")


def test_the_wrong_task_is_named(embryos, complexes):
    assert "task=cumulus" in problems(complexes)[0]
    assert "no masks" in problems(embryos, "task=cumulus")[0]


def test_the_real_data_passes(shared):
    assert "250 images in 32 groups" in imaging.check(shared / "day5/five_class.csv")
    assert "82 of class good" in imaging.check(shared / "day5/good.csv", "task=flat")
    assert "80 with 3 masks" in imaging.check(shared / "coc/masks.csv", "task=cumulus")
