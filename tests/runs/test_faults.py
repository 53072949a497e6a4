"""Real processes, really killed."""

import multiprocessing
import os
import random
import signal
import sys
import time

import pytest

import imaging

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")
RESULTS = ("model/model.safetensors", "model/model.json", "predictions.csv", "history.csv")


@pytest.fixture
def start(embryos, recipes):
    """Starts the command in a process that has its imports behind it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [
            "imaging.tasks.image_level.learner",
            "imaging.runs.train",
            "matplotlib.figure",
            "matplotlib.backends.backend_agg",
            "torch._dynamo",
            "albumentations",
        ]
    )
    words = ["cv", str(embryos), *recipes["finetune"], "split.folds=2", "trainer.device=cpu"]

    def begin(out, *more, before=""):
        code = f"{before}\nfrom imaging.cli.main import main\nraise SystemExit(main(words))"
        process = context.Process(target=exec, args=(code, {"words": [*words, *more, "--out", str(out)]}))
        process.start()
        return process

    return begin


def status(process):
    process.join(120)
    return process.exitcode


def wait_for(process, folder, pattern):
    while process.is_alive() and not any(folder.glob(pattern)):
        time.sleep(0.005)


def test_kills_at_twenty_random_moments_change_nothing(start, tmp_path):
    whole = start(tmp_path / "whole")
    wait_for(whole, tmp_path / "whole", "UNFINISHED")
    started = time.monotonic()
    assert status(whole) == 0
    duration, moments, kills = time.monotonic() - started, random.Random(0), 0
    expected = {name: (tmp_path / "whole" / name).read_bytes() for name in RESULTS}
    for number in range(100):
        run = tmp_path / str(number)
        while not run.exists() or (run / "UNFINISHED").exists():
            process = start(run)
            process.join(moments.uniform(0, duration) if kills < 20 else 120)
            process.kill()
            kills += status(process) == -signal.SIGKILL
            assert process.exitcode in (0, -signal.SIGKILL)
            for name in RESULTS[:3]:
                assert not (run / name).exists() or (run / name).read_bytes() == expected[name]
        assert {name: (run / name).read_bytes() for name in RESULTS} == expected
        if kills >= 20:
            break
    assert kills == 20


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_does_not_claim_success(start, tmp_path, number):
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start(tmp_path, "trainer.epochs=1000", before=handler)
    wait_for(process, tmp_path, "checkpoints/*.ckpt")
    os.kill(process.pid, number)
    assert status(process) == 128 + number
    with pytest.raises(imaging.UserError, match="finished"):
        imaging.open_model(tmp_path)


@pytest.mark.parametrize("room", [1000, 200_000])
def test_a_full_disk_is_an_error_and_the_run_goes_on_later(start, tmp_path, room):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    assert status(start(tmp_path / "run", before=limit)) == 2
    assert not (tmp_path / "run/model").exists()
    assert status(start(tmp_path / "run")) == 0
