"""Operands on which libonnx would crash, or a decomposition would go astray."""

import onnx.parser
import pytest

from harness import opsmith
from past_limits import confine

HUGE = 2**32
# A model's inputs, its constants and its nodes, by what its refusal says.
MODELS = {
    "kv_num_heads must be": (
        "float[1, 2, 4] x",
        "",
        "y = Attention<q_num_heads = 2, kv_num_heads = 0>(x, x, x)",
    ),
    "blocksize must be": ("float[1, 4, 1, 1] x", "", f"y = DepthToSpace<blocksize = {HUGE}>(x)"),
    "must be positive": (
        "float[4] x",
        "int64 n = {0}",
        "s = SplitToSequence(x, n) y = SequenceAt(s, n)",
    ),
    "over 64 axes": (f"float[1] x, int64[{HUGE}] s", "", 'y = Resize(x, "", "", s)'),
    "has over 64 axes": (
        f"float[1] x, seq(int64[{HUGE}]) s",
        "int64 i = {0}",
        "t = SequenceAt(s, i) y = Expand(x, t)",
    ),
    "one that no input has": ("float[2] x", "", 'y = Einsum<equation = "...->i">(x)'),
    "for as many axes": (
        "float[2] x, float[3, 3, 2] w",
        "",
        'y = Einsum<equation = "...i,...i">(x, w)',
    ),
    "axis must be": ("float[2] x", "", f"y, m = LayerNormalization<axis = {HUGE - 2}>(x, x)"),
    "batch_dims must be": ("float[2] x, int64[1] i", "", "y = GatherND<batch_dims = -9>(x, i)"),
    "to must be": ("float[2] x", "", f"y = Cast<to = {HUGE}>(x)"),
    "its depth is empty": ("int64[2] x, float[2] v", "int64[0] n = {}", "y = OneHot(x, n, v)"),
    "do not fit together": ("float x, float[3, 4] s", "", "y = RMSNormalization<axis = 0>(x, s)"),
    "the number of pads": ("float[2] x, int64[0] p", "", "y = Pad(x, p)"),
    "names no type": ("float[2, 2] x", "", "y = EyeLike<dtype = 0>(x)"),
    "theta does not fit": ("float[2, 2, 3] x", "int64[4] s = {3, 1, 2, 2}", "y = AffineGrid(x, s)"),
    "an offset for each window": (
        "float[1, 1, 3, 3] x, float[1, 1, 2, 2] w, float[1, 8, 4, 4] o",
        "",
        "y = DeformConv(x, w, o)",
    ),
}


@pytest.mark.parametrize("message", MODELS)
def test_is_refused(tmp_path, message):
    inputs, constants, nodes = MODELS[message]
    head = f'<ir_version: 10, opset_import: ["": 23]> net ({inputs}) => (float z) <{constants}>'
    text = f"{head} {{ {nodes} z = ReduceSum<keepdims = 0>(y) }}"
    onnx.save(onnx.parser.parse_model(text), tmp_path / "source.onnx")
    words = [tmp_path / "source.onnx", "-o", tmp_path / "out", "--opset", 18]
    done = opsmith("convert", *words, preexec_fn=confine)
    assert done.returncode == 1 and message in done.stderr, done.stderr
