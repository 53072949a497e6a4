import shutil

import pytest

import imaging
from imaging.runs.outputs import claim_output
from imaging.training import callbacks

CASES = {
    "train": ("finetune", imaging.train, ["trainer.epochs=4"], False, 3),
    "cv": ("cumulus", imaging.cv, ["split.folds=2", "trainer.epochs=3"], False, 6),
    "search": ("head", imaging.train, ["loss.l2=interval(1,99)", "sweep.trials=3"], True, 9),
}


class Killed(BaseException):
    pass


@pytest.fixture
def epochs(monkeypatch):
    """Counts the epochs, and dies before recording the one numbered `fatal`."""
    state, start = {"started": 0, "fatal": 0}, callbacks.RecordHistory.add

    def counting(*arguments):
        state["started"] += 1
        if state["started"] == state["fatal"]:
            raise Killed
        start(*arguments)

    monkeypatch.setattr(callbacks.RecordHistory, "add", counting)
    monkeypatch.setattr(callbacks, "SAVING_SHARE", 1e9)
    return state


@pytest.mark.parametrize("case", CASES)
def test_a_killed_run_goes_on_from_its_last_epoch_to_the_same_result(
    case, recipes, embryos, complexes, epochs, tmp_path
):
    recipe, command, words, multirun, fatal = CASES[case]

    def run(name):
        data = complexes if recipe == "cumulus" else embryos
        return command(
            data, *recipes[recipe], *words, "trainer.device=cpu", multirun=multirun, out=tmp_path / name
        )

    whole, needed = run("whole"), epochs["started"]
    epochs.update(started=0, fatal=fatal)
    with pytest.raises(Killed):
        run("broken")
    with pytest.raises(imaging.UserError, match="finished"):
        imaging.open_model(tmp_path / "broken")
    continued = run("broken")
    assert epochs["started"] == needed + 1
    for name in ("model/model.safetensors", "model/model.json", "predictions.csv", "history.csv"):
        assert (whole / name).read_bytes() == (continued / name).read_bytes()
    assert not (continued / "checkpoints").exists()


def test_changed_settings_or_data_are_refused_by_name(recipes, embryos, epochs, tmp_path):
    table = shutil.copytree(embryos.parent, tmp_path / "data") / embryos.name
    epochs["fatal"] = 2
    with pytest.raises(Killed):
        imaging.train(table, *recipes["finetune"], out=tmp_path / "run")
    with pytest.raises(imaging.UserError, match=r"optim\.lr was 0\.001 and is now 0\.5"):
        imaging.train(table, *recipes["finetune"], "optim.lr=0.5", out=tmp_path / "run")
    shutil.copy(table.parent / "images/embryo_0002.png", table.parent / "images/embryo_0007.png")
    with pytest.raises(imaging.UserError, match=r"embryo_0007\.png has changed"):
        imaging.train(table, *recipes["finetune"], out=tmp_path / "run")
    assert any((tmp_path / "run/checkpoints").iterdir())


def test_two_runs_cannot_share_a_folder(tmp_path):
    with claim_output(tmp_path, {"seed": 0}):
        with pytest.raises(imaging.UserError, match="Another process"), claim_output(tmp_path, {"seed": 0}):
            pass
        assert (tmp_path / "UNFINISHED").exists()
