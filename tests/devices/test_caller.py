import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import tifffile

from imaging.data.tables import write_table


def test_a_script_needs_no_main_guard_and_keeps_its_process_as_it_was(embryos, recipes, tmp_path):
    rng = np.random.default_rng(0)
    tifffile.imwrite(tmp_path / "lapse.tif", rng.integers(0, 255, (6, 64, 64), np.uint8))
    write_table(tmp_path / "cycles.csv", [{"Age": rng.integers(24, 45), "LB": n % 2} for n in range(120)])
    training = [*recipes["finetune"], "split.folds=2", "trainer.workers=2", "trainer.device=cpu"]
    training += ["model.locate=false", "model.test_views=1"]  # halves the time of the export
    outcome = ["features=Age", "models=[logistic]", "split.folds=2", "bootstraps=5"]
    calls = [
        ("cv", [embryos, *training], {"out": "run"}),
        ("predict", ["run", embryos], {"out": "predicted", "device": "cpu"}),
        ("export", ["run"], {}),
        ("frames", ["lapse.tif"], {"start": 111, "interval": "1h", "out": "frames"}),
        ("outcome_fit", ["cycles.csv", *outcome], {"target": "LB", "out": "outcome"}),
    ]
    script = [sys.executable, Path(__file__).with_name("caller.py"), json.dumps(calls, default=str)]
    printed = subprocess.check_output(script, cwd=tmp_path, timeout=600)
    assert json.loads(printed) == {}
