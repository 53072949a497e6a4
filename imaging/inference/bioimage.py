"""A bioimage.io package around an exported segmenter. Its sample image is drawn, never a patient's."""

import logging
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from imaging.data.images import to_rgb, write_png
from imaging.data.synthetic import draw_complex
from imaging.errors import UserError
from imaging.inference.opset17 import to_opset_17
from imaging.inference.runtime import INPUT, load_export
from imaging.inference.spec import ModelSpec

log = logging.getLogger(__name__)
OUTPUT = "complex"


def require_usable(spec: ModelSpec) -> None:
    """Raise a UserError unless the model is a cumulus segmenter and the `bioimageio` extra is installed."""
    if spec.kind != "segmentation":
        raise UserError("A bioimage.io package is for task=cumulus. For other models, give --out FILE.onnx.")
    if not (find_spec("bioimageio") and find_spec("bioimageio.spec")):
        raise UserError(
            'A bioimage.io package needs an extra. In the project\'s folder: pip install ".[bioimageio]"'
        )


def write_package(path: Path, graph: Path, card: str) -> None:
    """Write the package to `path`, from an export and its model card. The export's folder is scratch."""
    from bioimageio.spec import ValidationContext, save_bioimageio_package
    from bioimageio.spec.model.v0_5 import ModelDescr

    folder, image = graph.parent, to_rgb(draw_complex(np.random.default_rng(0), (192, 256))[0])
    mask = load_export(graph).predict(image).mask
    sample, expected = image[None].astype(np.float32), mask[None, :, :, None].astype(np.float32)
    np.save(folder / "input.npy", sample)
    np.save(folder / "output.npy", expected)
    write_png(folder / "cover.png", np.hstack([image, to_rgb(mask.view(np.uint8) * 255)])[:, 64:448])
    (folder / "README.md").write_text(card + USE, encoding="utf-8")
    weights = _package_graph(graph)
    onnx.save(weights, folder / "weights.onnx")
    session = onnxruntime.InferenceSession(folder / "weights.onnx", providers=["CPUExecutionProvider"])
    if (session.run(None, {INPUT: sample})[0] != expected).sum() > 1e-3 * expected.sum():
        raise UserError("The package's graph differs from the trained model. Give --out FILE.onnx instead.")

    def tensor(name: str, file: str, spaces: list[dict], channels: list[str]) -> dict:
        space = [{"type": "space", "id": axis, **rest} for axis, rest in zip("yx", spaces, strict=True)]
        axes = [{"type": "batch"}, *space, {"type": "channel", "channel_names": channels}]
        return {"id": name, "axes": axes, "data": {"type": "float32"}, "test_tensor": {"source": file}}

    whole = {"size": {"min": 64, "step": 1}, "concatenable": False}  # each tile would have its own largest
    as_input = [{"size": {"tensor_id": INPUT, "axis_id": axis}} for axis in "yx"]
    description = {
        "type": "model",
        "format_version": ModelDescr.implemented_format_version,
        "name": "Cumulus-oocyte complex segmenter",
        "description": "Outlines the largest cumulus-oocyte complex in a whole frame. For research only.",
        "documentation": {"source": "README.md"},
        "covers": [{"source": "cover.png"}],
        "tags": ["segmentation", "bright-field", "oocyte"],
        "inputs": [tensor(INPUT, "input.npy", [whole] * 2, ["red", "green", "blue"])],
        "outputs": [tensor(OUTPUT, "output.npy", as_input, [OUTPUT])],
        "weights": {"onnx": {"source": "weights.onnx", "opset_version": weights.opset_import[0].version}},
    }
    with ValidationContext(root=folder):
        package = save_bioimageio_package(
            ModelDescr.model_validate(description), output_path=folder / "package.zip"
        )
    path.write_bytes(package.read_bytes())


def _package_graph(source: Path) -> onnx.ModelProto:
    """Return the graph as bioimage.io tools want it: floats in, one image out, and an old opset."""
    model = onnx.load(source)
    graph = model.graph
    for node in graph.node:
        node.input[:] = ["images_uint8" if name == INPUT else name for name in node.input]
    graph.node.insert(0, helper.make_node("Cast", [INPUT], ["images_uint8"], to=TensorProto.UINT8))
    graph.node.extend(
        [
            helper.make_node("Cast", ["mask"], ["mask_floats"], to=TensorProto.FLOAT),
            helper.make_node("Constant", [], ["channel_axis"], value_ints=[3]),
            helper.make_node("Unsqueeze", ["mask_floats", "channel_axis"], [OUTPUT]),
        ]
    )
    for ports, name, channels in ((graph.input, INPUT, 3), (graph.output, OUTPUT, 1)):
        del ports[:]
        ports.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", "height", "width", channels])
        )
    del model.metadata_props[:]
    older = deepcopy(model)
    try:
        to_opset_17(older)
    except onnx.checker.ValidationError:
        log.warning("This network needs ONNX opset 18, so its package will not load in ONNX Runtime 1.13.")
        return model
    return older


USE = """
## Use

Give the whole frame, without tiling, as 8-bit RGB. The output is 1 in the largest complex and 0 elsewhere.
"""
