"""Rewrites an ONNX graph from opset 18 to 17, the newest that ONNX Runtime 1.13 reads.

torch exports opset 18 at the oldest, and ONNX's own converter has no way down for these operators.
"""

import onnx
from onnx import helper, numpy_helper
from onnxscript import optimizer

OPSET, IR_VERSION = 17, 8
# Attributes new in opset 18, with the values at which they change nothing.
NEUTRAL = {"antialias": 0, "keep_aspect_ratio_policy": b"stretch", "noop_with_empty_axes": 0}


def to_opset_17(model: onnx.ModelProto) -> None:
    """Convert the model in place. Raises `onnx.checker.ValidationError` for an operator that needs 18."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name in ("value", "value_ints"):
            constants[node.output[0]] = helper.get_attribute_value(node.attribute[0])
        if node.op_type.startswith("Reduce") and node.op_type != "ReduceSum":
            if len(node.input) == 2 and node.input[1] in constants:  # the axes were an attribute
                axes = constants[node.input.pop()]
                axes = axes if isinstance(axes, list) else numpy_helper.to_array(axes).ravel().tolist()
                node.attribute.extend([helper.make_attribute("axes", axes)] if axes else [])
        elif node.op_type not in ("Resize", "Split"):
            continue
        for attribute in list(node.attribute):
            # A Split without sizes gives equal parts, one for each output.
            if attribute.name == "num_outputs" or (
                NEUTRAL.get(attribute.name) == helper.get_attribute_value(attribute)
            ):
                node.attribute.remove(attribute)
    optimizer.remove_unused_nodes(model)  # runtimes warn about the axes that are left over
    del model.opset_import[:]
    model.opset_import.add(domain="", version=OPSET)
    model.ir_version = IR_VERSION
    onnx.checker.check_model(model)
