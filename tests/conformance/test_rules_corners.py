"""Where PyTorch's kernels have rules that its operator samples do not reach."""

import math

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from torch import tensor
from torchvision.ops import nms

from harness import (
    arrays,
    as_module,
    assert_same,
    check,
    convert,
    export,
    refusal,
    run,
    seeded_normal,
)

normal = seeded_normal()
quantized = torch.ops.quantized_decomposed
SIGNS = tensor([1.0, -1, 1])
TIMES = tensor([0, 10, 20, 30]) + 1_700_000_000
SCORES = tensor([0.9, 0.8])


def wide(*shape):
    return torch.empty(shape, dtype=torch.float64)


def written_after_to(x, form):
    y = x * 1
    y.to(memory_format=form).add_(100)
    return y


CASES = {
    "out: product": (lambda x: torch.prod(x, 0, out=wide(2)), torch.full((4, 2), 10**6)),
    "out: cumprod": (lambda x: torch.cumprod(x, 0, out=wide(4, 2)), torch.full((4, 2), 1e20)),
    "out: full": (lambda x: x + torch.full((3,), 2.0**24 + 1, out=wide(3)).long(), SIGNS.long()),
    "out: cat": (lambda x, i: torch.cat([x, i], out=wide(7)).long(), SIGNS, TIMES),
    "out: ones": (lambda x: x + torch.ones(3, out=wide(3).long()), SIGNS),
    "to: one channel": (lambda x: written_after_to(x, torch.channels_last), normal(2, 1, 3, 3)),
    "to: one pixel": (lambda x: written_after_to(x, torch.channels_last), normal(2, 3, 1, 1)),
    "to: no change": (lambda x: written_after_to(x, torch.contiguous_format), normal(2, 3, 2, 1)),
    "logits' loss": (F.binary_cross_entropy_with_logits, normal(3), SIGNS.relu().half()),
    "hinge loss": (F.hinge_embedding_loss, normal(3), SIGNS.double()),
    "hinge on integers": (
        lambda a, b: F.hinge_embedding_loss(a, b, reduction="none"),
        TIMES[:3],
        SIGNS,
    ),
    "median of chosen integers": (
        lambda a: (a[a > 0].median(), a[a > 0].byte().nanmedian()),
        tensor([3, -1, 5, 9]),
    ),
    "ldexp by float32": (torch.ldexp, normal(1).double(), tensor([200.0])),
    "hinge near one": (F.hinge_embedding_loss, normal(3).half(), SIGNS * 1.0002),
    "triplet": (F.triplet_margin_loss, normal(2, 3), normal(2, 3).double(), normal(2, 3)),
    "ranking integers": (F.margin_ranking_loss, TIMES[:3], TIMES[:3] + 1, SIGNS),
    "numbers beyond float16": (
        lambda x: (
            torch.gradient(x * 2e4, spacing=1e5),
            torch.trapezoid(x / 99, dx=1e5),
            torch.addmm(x * 0, x * 900, x * 900, alpha=1e-8) * 100,
        ),
        normal(3, 3).half(),
    ),
    "ldexp on float64": (torch.ldexp, normal(2).double(), tensor(200.0)),
    "histogram of one number": (lambda x: x.histc(4), torch.full((2,), 3e7)),
    "pool of tiny numbers": (
        lambda x: F.max_pool1d(x, 2, return_indices=True),
        tensor([[0, 1e-45]]),
    ),
    "ranking loss": (F.margin_ranking_loss, normal(3), normal(3), SIGNS.double()),
    "integers' loss": (lambda a, b: F.l1_loss(a, b, reduction="none"), TIMES + 1, TIMES),
    "soft targets": (F.cross_entropy, normal(2, 3), normal(2, 3).double().softmax(1)),
    "huber": (lambda a, b: F.huber_loss(a, b, delta=math.inf), normal(3), normal(3)),
    "trapezoid": (lambda y, x: torch.cumulative_trapezoid(y, x), normal(4), TIMES),
    "gradient": (torch.gradient, TIMES),
    "addr": (lambda a, b: torch.addr(a, b, b), normal(2, 2), tensor([100, 3], dtype=torch.int8)),
    "alpha of 0": (
        lambda a, b: (torch.addmm(a, b, b, alpha=0), torch.addmv(a[0], b, b[0], alpha=0)),
        normal(2, 2),
        tensor([[math.nan, 1], [math.inf, 2]]),
    ),
    "causal mask": (
        lambda q, k, mask: F.scaled_dot_product_attention(q, k, k, mask, is_causal=True),
        normal(1, 2, 3, 4),
        normal(1, 2, 3, 4),
        tensor([[1, 1, 1], [0, 1, 1], [1, 0, 1]]).bool(),
    ),
    "threshold": (lambda x: F.threshold(x, 0.3, 5.0), tensor([0.3, 0.1]).half()),
    "ldexp": (torch.ldexp, tensor([1e-30, 1e30, 0, 0.5]), tensor([150, -90, 999, 128]).int()),
    "take_along_dim": (lambda x, i: x.take_along_dim(i, 1), normal(2, 3), tensor([[4], [-5]])),
    "one step": (lambda x: x + torch.logspace(1.5, 3, 1, dtype=torch.int64), SIGNS),
    "pool of zeros": (
        lambda x: F.max_pool2d(x, 2, return_indices=True),
        tensor([[[0, 0, 0, 9], [0, 0, 0, 0]]], dtype=torch.uint8),
    ),
    "pool of a mask": (
        lambda x: F.max_pool1d(x, 2, return_indices=True),
        tensor([[1, 2, torch.finfo().min, torch.finfo().min]]),
    ),
    "nms at its limit": (
        lambda boxes, scores: nms(boxes, scores, 0.3),
        tensor([[0.0, 0, 10, 10], [0, 0, 10, 3]]),
        SCORES,
    ),
    "nms inside out": (
        lambda boxes, scores: (nms(boxes, scores, 0.5), nms(boxes, scores, 2)),
        tensor([[0.0, 0, 10, 10], [10, 0, 0, 10]]),
        SCORES,
    ),
    "zero point beyond a byte": (
        lambda x: quantized.quantize_per_tensor(x, 0.1, -20, 0, 255, torch.uint8),
        tensor([0.0, 5, 20]),
    ),
    "zero point with a fraction": (
        lambda x, scale, zero: quantized.dequantize_per_channel(x, scale, zero, 0, 0, 255, x.dtype),
        tensor([[2, 5, 20]], dtype=torch.uint8),
        tensor([0.1]),
        tensor([3.7]),
    ),
    "nearest-exact": (
        lambda x: [F.interpolate(x, size, mode="nearest-exact") for size in (41, 47, 141)],
        normal(1, 1, 2),
    ),
    "nearest on float64": (lambda x: F.interpolate(x, scale_factor=41), normal(1, 1, 3).double()),
    "weight norm": (lambda v, g: torch._weight_norm(v, g, 0), normal(3, 3), normal(3)),
}


@pytest.mark.parametrize("name", CASES)
def test_corner(tmp_path, name):
    function, *args = CASES[name]
    check(tmp_path, function, tuple(args), opsets=(11, 18))


def test_selection_that_comes_out_empty(tmp_path):
    def ranked(x):
        kept = x[x > 0]
        rows = kept[:, None] * x
        return (
            *rows.topk(2),
            *rows.sort(),
            kept.median(),
            kept.long().median() * 0,
            *rows.mode(1, True)[:1],
            torch.searchsorted(kept, x),
        )

    check(tmp_path, ranked, (tensor([1.0, -2, 3]),), (tensor([-1.0, -2, -3]),), opsets=(11, 18))


def test_derived_size_of_one(tmp_path):
    def scale(x):
        return x * torch.sym_min(x.shape[0], 2)

    shapes = (({0: torch.export.Dim("a", min=0, max=50) + 1},),)
    program = torch.export.export(as_module(scale), (torch.ones(6),), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "model.pt2")
    output = convert(tmp_path / "model.pt2", tmp_path / "out.onnx", 18)
    assert_same(run(output, 18, arrays(torch.ones(1))), arrays(scale(torch.ones(1))))


def test_another_default_dtype(tmp_path):
    torch.set_default_dtype(torch.float64)
    try:
        source = export(tmp_path, lambda x: x / 3, (TIMES,))
    finally:
        torch.set_default_dtype(torch.float32)
    assert "torch.set_default_dtype" in refusal(source)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x / 2**63, "over 63 bits"),
        (lambda x: torch.randint(2**62, x.shape), "53 random bits"),
        (lambda x: nms(x.double(), x[:, 0].double(), 0.5), "in float32"),
        (lambda x: nms(x, x[:, 0], -1), "below 0"),
        (lambda x: F.conv1d(x[None, :0], torch.ones(3, 0, 3)), "no input channels"),
    ],
)
def test_refused(tmp_path, function, cause):
    assert cause in refusal(export(tmp_path, function, (normal(2, 4),)))


class TwoEmpty(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = torch.nn.Buffer(torch.empty(0)), torch.nn.Buffer(torch.empty(0))

    def forward(self, x):
        torch.add(x, 1, out=self.a)
        return torch.cat([self.b, x])


def test_empty_tensors_that_are_resized(tmp_path):
    def aliased(x):
        out = torch.empty(0)
        alias = out.detach()
        torch.add(x, 1, out=out)
        return alias.sum()

    output = convert(export(tmp_path, TwoEmpty(), (SIGNS,)), tmp_path / "out.onnx", 18)
    assert_same(run(output, 18, arrays(SIGNS))[:1], arrays(TwoEmpty()(SIGNS)))
    assert "has views" in refusal(export(tmp_path, aliased, (SIGNS,)))
