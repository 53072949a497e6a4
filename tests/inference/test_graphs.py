"""The ONNX graphs in a model folder."""

import json
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file

import imaging
from imaging.inference.graphs import GRAPHS
from imaging.tasks.image_level import encoder


@pytest.fixture(scope="module")
def runs(recipes, embryos, tmp_path_factory):
    """Two models of one design, so that the second takes the graphs that were traced for the first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoder, "WORTH_TRACING", 0)
        words = *recipes["head"], "model.test_views=2", "model.hidden=[8]"
        return [
            imaging.train(embryos, *words, f"seed={seed}", out=tmp_path_factory.mktemp("run"))
            for seed in (0, 1)
        ]


def test_the_graphs_give_what_torch_gives_and_what_training_reported(runs, embryos, rows):
    for run in runs:
        quick, plain = (imaging.open_model(run, graphs=graphs) for graphs in (True, False))
        assert "ONNX" in quick.device and "ONNX" not in plain.device
        for row in rows(run / "predictions.csv"):
            first, second = (model.predict(embryos.parent / row["image"]) for model in (quick, plain))
            assert first.probabilities == pytest.approx(second.probabilities, abs=1e-3)
            assert first.probabilities["3"] == pytest.approx(float(row["p_3"]), abs=1e-5)
            assert (first.box, first.flags) == (second.box, second.flags)


def test_a_folder_predicts_without_torch(runs, embryos, tmp_path):
    call = "imaging.predict(*sys.argv[1:3], out=sys.argv[3], device='cpu')"
    code = f"import imaging, sys; {call}; print(*sys.modules)"
    image = next(embryos.parent.glob("images/*"))
    loaded = subprocess.check_output(
        [sys.executable, "-c", code, runs[0], image, tmp_path], text=True
    ).split()
    assert "onnxruntime" in loaded and "torch" not in loaded


@pytest.mark.parametrize("change", ["graphs", "weights", "description", "no graphs"])
def test_graphs_that_do_not_fit_the_other_files_are_passed_over(runs, tmp_path, change):
    folder = shutil.copytree(runs[0] / "model", tmp_path / "model")
    if change == "graphs":
        (folder / GRAPHS).write_bytes((folder / GRAPHS).read_bytes()[:-99] + bytes(99))
    elif change == "weights":
        weights = load_file(runs[1] / "model/model.safetensors")
        save_file(weights, folder / "model.safetensors")
    elif change == "description":
        stored = json.loads((folder / "model.json").read_bytes())
        (folder / "model.json").write_text(json.dumps(stored | {"test_views": 1}))
    else:
        (folder / GRAPHS).unlink()
    assert "ONNX" not in imaging.open_model(folder).device
