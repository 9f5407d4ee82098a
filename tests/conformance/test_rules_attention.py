"""Attention is one node where the opset has it and the call fits, and is right either way."""

import pytest
import torch
import torch.nn.functional as F
from onnx.reference import ReferenceEvaluator

from harness import arrays, assert_same, check, convert, export, op_types, run, seeded_normal

normal = seeded_normal()


def blind(*shape):
    """Its first row sees no key, and its last one all."""
    mask = normal(*shape) > 0
    mask.view(-1, shape[-1])[0], mask.view(-1, shape[-1])[-1] = False, True
    return mask


# Whether it fits, the key's shape, the mask and the options. The query is [2, 4, 3, 8].
CALLS = {
    "plain": (True, (2, 4, 5, 8), None, {}),
    "causal, more keys": (True, (2, 4, 5, 8), None, {"is_causal": True}),
    "causal, fewer keys": (True, (2, 4, 2, 8), None, {"is_causal": True, "scale": 0.7}),
    "grouped": (True, (2, 2, 5, 8), blind(2, 4, 3, 5), {"enable_gqa": True}),
    "mask of two axes": (True, (2, 4, 5, 8), blind(3, 5), {}),
    "mask by head": (True, (2, 4, 5, 8), blind(4, 3, 5), {}),
    "mask by sample": (True, (2, 4, 5, 8), blind(2, 1, 1, 5), {}),
    "mask by query": (True, (2, 4, 5, 8), blind(1, 1, 3, 1), {}),
    "bias": (True, (2, 4, 5, 8), normal(1, 4, 3, 5).where(blind(3, 5), -torch.inf), {}),
    "broadcast samples": (False, (1, 4, 5, 8), None, {}),
    "broadcast heads": (False, (2, 1, 5, 8), None, {}),
    "three axes": (False, (4, 5, 8), None, {}),
    "scale of 0": (False, (2, 4, 5, 8), None, {"scale": 0.0}),
    "negative scale": (False, (2, 4, 5, 8), None, {"scale": -0.5}),
}


@pytest.mark.parametrize("name", CALLS)
def test_call(tmp_path, name):
    fits, shape, mask, options = CALLS[name]
    args = (normal(2, 4, 3, 8), normal(*shape), normal(*shape[:-1], 6))
    args += () if mask is None else (mask,)
    check(
        tmp_path,
        lambda *all: F.scaled_dot_product_attention(*all, **options),
        args,
        opsets=(22, 23, 26),
    )
    assert "Attention" not in op_types(tmp_path / "model22.onnx")
    assert ("Attention" in op_types(tmp_path / "model23.onnx")) == fits


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_dynamic_sizes(tmp_path, dtype):
    def attend(x, mask):
        return F.scaled_dot_product_attention(x, x, x, mask[:, None, None])

    arg_sets = [(normal(n, 2, s, 8, dtype=dtype), blind(n, s)) for n, s in ((3, 5), (2, 7), (1, 1))]
    check(tmp_path, attend, *arg_sets, opsets=(23, 26), dynamic=[[0, 2], [0, 1]])
    assert "Attention" in op_types(tmp_path / "model23.onnx")


def test_lowest_float_in_a_mask_is_halved_too(tmp_path):
    def attend(x, mask):
        return F.scaled_dot_product_attention(x, x, x, torch.where(mask, 0, torch.finfo().min))

    args = (normal(2, 2, 5, 8), (normal(5, 5) > 0) | torch.eye(5, dtype=torch.bool))
    output = convert(
        export(tmp_path, attend, args), tmp_path / "out", 23, "--fp16", "--warnings-as-errors"
    )
    (got,) = run(output, 23, arrays(args))
    assert_same([got.astype("float16")], arrays(attend(*args).half()), scaled=True)


@pytest.mark.parametrize("opset", [18, 23])
def test_row_with_the_lowest_half_keeps_its_scores(tmp_path, opset):
    """ONNX Runtime would add in float32 of its own accord."""
    x = normal(1, 2, 4, 8).half()
    mask = torch.where(blind(4, 4), 0, torch.finfo(torch.float16).min).half()
    args = (x, x.flip(2), x + 1, mask)
    model = convert(
        export(tmp_path, F.scaled_dot_product_attention, args), tmp_path / "out.onnx", opset
    )
    reference = ReferenceEvaluator(str(model))
    got = reference.run(None, dict(zip(reference.input_names, arrays(args), strict=True)))
    assert_same(got, arrays(F.scaled_dot_product_attention(*args)), scaled=True)
