import numpy as np
import onnx
import onnx.parser
import pytest

from harness import assert_same, convert, run
from steps import RNG, check_step, normal

X = normal(3, 5) * 40
HALVES = np.array([-1000, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 1000], np.float32)
BYTES = RNG.integers(0, 256, (3, 5)).astype(np.uint8)
SIGNED = BYTES.astype(np.int8)
SCALES = np.abs(normal(3, 5)) + 0.1
SCALE = np.array(0.5, np.float32)
ZERO = np.array(7, np.uint8)
BLOCKS = {"axis": -1, "block_size": 2}
DYNAMIC = {"dynamic": True}

# The operator, its spelling, the lowest target, operands, attributes, and options of the check.
STEPS = [
    ("QuantizeLinear", 10, 7, [HALVES / 2, SCALE, ZERO], {}, {}),
    ("QuantizeLinear", 13, 7, [X, SCALES[:, 0], SIGNED[:, 0]], {"axis": 0}, DYNAMIC),
    ("QuantizeLinear", 21, 7, [X, SCALES[0]], {"output_dtype": 3}, {}),
    ("QuantizeLinear", 21, 7, [X, SCALES[:, :3], BYTES[:, :3]], BLOCKS, DYNAMIC),
    ("QuantizeLinear", 25, 7, [X * 999, SCALE, np.array(-9, np.int16)], {}, {}),
    ("QuantizeLinear", 19, 7, [HALVES.astype(np.float16), SCALE.astype(np.float16), ZERO], {}, {}),
    ("DequantizeLinear", 10, 7, [BYTES, SCALE, ZERO], {}, {}),
    ("DequantizeLinear", 13, 7, [SIGNED, SCALES[0], SIGNED[0]], {}, DYNAMIC),
    ("DequantizeLinear", 21, 7, [BYTES, SCALES[:, :3], BYTES[:, :3]], BLOCKS, {}),
    ("DequantizeLinear", 25, 7, [SIGNED.astype(np.uint16), SCALE, np.array(9, np.uint16)], {}, {}),
    ("DequantizeLinear", 19, 7, [BYTES, SCALE.astype(np.float16), ZERO], {}, {}),
    ("DynamicQuantizeLinear", 11, 7, [X], {}, {"outputs": 3} | DYNAMIC),
    ("DynamicQuantizeLinear", 11, 7, [X * 0], {}, {"outputs": 3}),
    ("MatMulInteger", 10, 7, [BYTES, BYTES.T, ZERO, BYTES[:, 0]], {}, {}),
    (
        "QLinearMatMul",
        21,
        7,
        [BYTES, SCALE, ZERO, BYTES.T, SCALES[:, 0], BYTES[:, 0], np.array(199, np.float32), ZERO],
        {},
        {},
    ),
]


@pytest.mark.parametrize(
    ("op", "version", "lowest", "operands", "attributes", "options"),
    STEPS,
    ids=[step[0] for step in STEPS],
)
def test_step(tmp_path, op, version, lowest, operands, attributes, options):
    check_step(tmp_path, op, version, lowest, operands, attributes, **options)


@pytest.mark.parametrize(("op", "x"), [("QuantizeLinear", X), ("DequantizeLinear", BYTES)])
def test_one_scale_keeps_the_operator(tmp_path, op, x):
    check_step(tmp_path, op, 25, 10, [x, SCALE, ZERO])
    assert [node.op_type for node in onnx.load(tmp_path / "10.onnx").graph.node] == [op]


def test_float8_reaches_its_first_opset(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]>
        g (float[3, 5] x, float scale) => (float[3, 5] y) <float8e4m3fn zero = {0}> {
            q = QuantizeLinear(x, scale, zero)
            y = DequantizeLinear(q, scale, zero)
        }"""
    source = tmp_path / "source.onnx"
    onnx.save(onnx.parser.parse_model(text), source)
    model = convert(source, tmp_path / "model.onnx", 19)
    assert_same(run(model, 19, [X, SCALE]), run(source, 21, [X, SCALE]))
