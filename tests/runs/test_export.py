import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import imaging
from imaging.data.images import read_image
from imaging.inference import onnx_file
from imaging.inference.store import load_pipeline
from imaging.tasks.segmentation.metrics import dice

ROOT = Path(__file__).parents[2]


def test_the_lines_in_the_docs_work(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for task, name, image in (("blastocyst", "classifier", "embryo"), ("cumulus", "segmenter", "complex")):
        shutil.copytree(demo / task / "train", name)
        shutil.copy(demo / task / "model.onnx", f"{name}.onnx")
        shutil.copy(demo / task / f"new-data/images/{image}_0002.png", f"{image}.png")
    blocks, found = (
        re.findall("```python\n(.*?)```", (ROOT / "docs/models.md").read_text("utf-8"), re.DOTALL),
        {},
    )
    for block in blocks:
        assert "imaging" not in block
        exec(block, found)
    expected = imaging.open_model("classifier").predict("embryo.png").probabilities
    assert found["probabilities"]["blastocyst"] == pytest.approx(expected["blastocyst"], abs=1e-3)
    assert dice(found["mask"], imaging.open_model("segmenter").predict("complex.png").mask) > 0.999
    classifier, segmenter = (
        load_pipeline(Path(name, "model")).members[0] for name in ("classifier", "segmenter")
    )
    images = torch.randn(1, 3, 64, 64)
    assert torch.allclose(found["backbone"](images), classifier.backbone(images))
    assert torch.allclose(found["unet"](images), segmenter.unet(images))


@pytest.mark.parametrize("task", ["blastocyst", "cumulus"])
def test_an_export_predicts_without_torch_and_names_no_file(task, demo, tmp_path, rows):
    script = "import sys; from imaging.cli.main import main; assert main(sys.argv[1:]) == 0; "
    script += "assert not {'torch', 'lightning', 'hydra'} & set(sys.modules)"
    export, images = demo / task / "model.onnx", demo / task / "new-data/images"
    subprocess.run([sys.executable, "-c", script, "predict", export, images, "--out", tmp_path], check=True)
    assert [row["flag"] for row in rows(tmp_path / "predictions.csv")] == [
        row["flag"] for row in rows(demo / task / "evaluate/predictions.csv")
    ]
    assert not re.search(
        rb"\.png|patient_|dish_|site-packages|" + re.escape(bytes(demo)), export.read_bytes()
    )


def test_a_damaged_export_is_refused(demo, tmp_path):
    content = bytearray((demo / "cumulus/model.onnx").read_bytes())
    content[len(content) // 2] ^= 1
    for damaged in (content, content[:5000], b""):
        (tmp_path / "a.onnx").write_bytes(damaged)
        with pytest.raises(imaging.UserError, match="damaged"):
            imaging.open_model(tmp_path / "a.onnx")


def test_an_export_that_differs_leaves_no_file_and_none_is_overwritten(
    demo, classifier_run, tmp_path, monkeypatch
):
    another = (demo / "blastocyst/model.onnx").read_bytes()
    monkeypatch.setattr(onnx_file, "write_onnx", lambda path, *_: path.write_bytes(another))
    with pytest.raises(imaging.UserError, match="differs from the trained model"):
        imaging.export(classifier_run, tmp_path / "a.onnx")
    assert not any(tmp_path.iterdir())
    with pytest.raises(imaging.UserError, match="already exists"):
        imaging.export(classifier_run, demo / "blastocyst/model.onnx")


def test_an_ensemble_of_folds_averages_them_and_exports(recipes, embryos, tmp_path):
    words = [*recipes["head"], "model.backbone=test_vit", "split.folds=3", "keep_folds=true"]
    run = imaging.cv(embryos, *words, out=tmp_path / "cv")
    joined, image = imaging.ensemble(run, out=tmp_path / "joined"), embryos.parent / "images/embryo_0001.png"
    each = [imaging.open_model(fold).predict(image).probabilities["2"] for fold in run.glob("folds/*")]
    assert len(set(each)) == 3
    for model in (joined, imaging.export(joined, tmp_path / "a.onnx", check=[embryos])):
        assert imaging.open_model(model).predict(image).probabilities["2"] == pytest.approx(
            np.mean(each), abs=1e-3
        )
        with pytest.raises(imaging.UserError, match="trained on 60 of the 60"):
            imaging.evaluate(model, embryos, tmp_path / "leak")


def test_unlike_models_make_no_ensemble(demo, classifier_run, tmp_path):
    with pytest.raises(imaging.UserError, match="differ in preprocessing"):
        imaging.ensemble(classifier_run, demo / "blastocyst/train", out=tmp_path)
    with pytest.raises(imaging.UserError, match="two different"):
        imaging.ensemble(classifier_run, classifier_run / "model", out=tmp_path)


@pytest.mark.filterwarnings("ignore")  # the validator's own
def test_the_bioimageio_package_passes_its_validator(demo, tmp_path, monkeypatch):
    from bioimageio.core import predict, test_model

    monkeypatch.setattr(
        onnx_file, "write_onnx", lambda path, *_: path.write_bytes((demo / "cumulus/model.onnx").read_bytes())
    )
    package = imaging.export(demo / "cumulus/train", tmp_path / "cumulus.zip")
    assert test_model(package).status == "passed"
    image = read_image(demo / "cumulus/new-data/images/complex_0000.png")
    found = predict(model=package, inputs={"images": image[None]}).members["complex"].data.values[0, ..., 0]
    assert dice(found > 0.5, imaging.open_model(demo / "cumulus/train").predict(image).mask) > 0.999
