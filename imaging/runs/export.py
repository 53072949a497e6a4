"""Writes a model as one file, and keeps it only if it predicts as the trained model does."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from imaging.config.settings import is_starter
from imaging.data.dataset import Sample, read_inputs
from imaging.data.images import to_grey, to_rgb, write_png
from imaging.errors import UserError
from imaging.files import PathLike, atomically
from imaging.inference.model import Model
from imaging.inference.opening import is_export, open_model
from imaging.inference.spec import ModelSpec, find_model
from imaging.inference.starters import get_starter, locate

log = logging.getLogger(__name__)
TOLERANCE = 1e-3
# Height and width. Three of one size go as a batch, and the graph was traced with two.
TRIAL_SHAPES = [(240, 320), (240, 320), (240, 320), (301, 217), (1944, 2592)]


def export(model: PathLike, out: PathLike | None = None, check: Sequence[PathLike] = ()) -> Path:
    """Write a model as one file, and return it: ONNX, or for a name that ends in .zip a bioimage.io package.

    `check` names images, folders or tables to compare on, besides drawn images.
    """
    if is_export(model):
        raise UserError(f"{model} is an export already. Give a model folder or a run folder.")
    path = Path(
        out or (f"{get_starter(model).slug}.onnx" if is_starter(model) else Path(model, "model.onnx"))
    )
    if path.suffix.lower() not in (".onnx", ".zip"):
        raise UserError(f"--out is {path}. Give a file name that ends in .onnx, or in .zip for bioimage.io.")
    if path.exists():
        raise UserError(f"{path} already exists and would be overwritten. Choose another --out.")
    own = read_inputs(list(map(Path, check))).samples if check else []
    spec = ModelSpec.read(folder := find_model(locate(model)))
    if packaged := path.suffix.lower() == ".zip":
        from imaging.inference import bioimage

        bioimage.require_usable(spec)
    from imaging.inference.onnx_file import write_onnx
    from imaging.inference.store import load_pipeline

    log.info("Exporting %s", model)
    card = (folder / "README.md").read_text("utf-8") if (folder / "README.md").is_file() else ""
    with tempfile.TemporaryDirectory() as scratch, atomically(path) as partial:
        graph = Path(scratch, "model.onnx")
        write_onnx(graph, spec, load_pipeline(folder), card)
        images = [*_draw_trials(spec, Path(scratch)), *own]
        summary = _compare(open_model(folder, "cpu", graphs=False), open_model(graph), images)
        if packaged:
            bioimage.write_package(partial, graph, card)
        else:
            partial.write_bytes(graph.read_bytes())
    log.info("Checked against the trained model on %d images: %s\nExport: %s", len(images), summary, path)
    if spec.note:
        log.info("%s", spec.note)
    return path


def _draw_trials(spec: ModelSpec, folder: Path) -> list[Sample]:
    rng, paths = np.random.default_rng(0), []
    for number, shape in enumerate(TRIAL_SHAPES):
        pixels = to_rgb(spec.parts.draw(rng, shape))
        paths.append(folder / f"drawn-{number}.png")
        write_png(paths[-1], to_grey(pixels) if number % 2 else pixels)
    return [Sample(path.name, path, path.name) for path in paths]


def _compare(trained: Model, exported: Model, images: list[Sample]) -> str:
    decoder, gaps = trained.spec.parts.decoder(trained.spec), []
    for sample, expected, found in zip(
        images, trained.predict_samples(images), exported.predict_samples(images), strict=True
    ):
        if isinstance(expected, UserError):
            raise expected
        gaps.append(decoder.difference(expected, found))
        if not gaps[-1] <= TOLERANCE:
            raise UserError(
                f"The export differs from the trained model on {sample.name}: {decoder.difference_name} is "
                f"{gaps[-1]:.2g}, over {TOLERANCE}. Nothing was written. Use the model folder."
            )
    return f"{decoder.difference_name} is at most {max(gaps):.1g}."
