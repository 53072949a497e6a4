"""The whole workflow on drawn images, without a download."""

import logging
from pathlib import Path

from imaging.config.settings import Settings
from imaging.data.synthetic import write_complexes, write_embryos
from imaging.files import PathLike
from imaging.runs.evaluate import evaluate
from imaging.runs.export import export
from imaging.runs.outputs import choose_output, claim_output
from imaging.runs.predict import predict
from imaging.runs.train import train

log = logging.getLogger(__name__)


def demo(blastocyst: Settings, cumulus: Settings, out: PathLike | None = None) -> Path:
    """Train, evaluate and predict with both settings on drawn images, and return the folder of the runs."""
    folder, reports = choose_output(out, "demo"), []
    with claim_output(folder):
        for settings, draw, count in ((blastocyst, write_embryos, 400), (cumulus, write_complexes, 64)):
            home = folder / settings.task.name
            log.info("\n== %s: drawing images, then training from random weights", settings.task.name)
            run = train(draw(home / "data", count, seed=0), settings, home / "train")
            log.info(
                "\n== %s: evaluating on new drawings, exporting, and predicting from the export",
                settings.task.name,
            )
            table = draw(home / "new-data", count // 4, seed=1)
            runs = [run, evaluate(run, table, home / "evaluate")]
            runs.append(predict(export(run, home / "model.onnx"), table, out=home / "predict"))
            reports += [f"  {each / 'report.html'}" for each in runs]
    log.info("\n%s\nOpen the reports:\n%s", blastocyst.note, "\n".join(reports))
    log.info("Next, on your own images: imaging check DATA, then imaging cv DATA")
    return folder
