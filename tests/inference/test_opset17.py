from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from imaging.data.images import read_image, to_rgb
from imaging.inference.opset17 import to_opset_17

STORED = Path(__file__).parent / "format-1"


def test_a_segmenter_gives_the_same_in_opset_17():
    model, images = (
        onnx.load(STORED / "segmenter.onnx"),
        {"images": to_rgb(read_image(STORED / "complex.png"))[None]},
    )
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, images)
    to_opset_17(model)
    assert (model.ir_version, [entry.version for entry in model.opset_import]) == (8, [17])
    found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, images)
    assert expected[0].any()
    assert all(map(np.array_equal, found, expected, strict=True))


@pytest.mark.parametrize(
    "line", ["y = Mish(x)", "y = ReduceMax(x, axes)", 'y = Resize<antialias=1>(x, "", x)']
)
def test_what_needs_opset_18_is_refused(line):
    header = '<ir_version: 10, opset_import: ["": 18]> graph (float[1] x, int64[1] axes) => (float[1] y)'
    with pytest.raises(onnx.checker.ValidationError):
        to_opset_17(onnx.parser.parse_model(f"{header} {{ {line} }}"))
