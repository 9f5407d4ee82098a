"""Aten rules against eager PyTorch. Tensors are inputs, so that folding cannot hide a rule."""

import itertools
import math
import re

import pytest
import torch
import torch.nn.functional as F

from harness import (
    arrays,
    as_module,
    assert_same,
    check,
    convert,
    export,
    opsmith,
    refusal,
    run,
    seeded_normal,
)

INF, NAN = math.inf, math.nan
normal = seeded_normal()


EDGES = torch.tensor([-INF, -7.5, -2.5, -0.5, -0.0, 0.5, 1.5, 2.5, 30.0, INF, NAN])
DIVIDENDS = torch.tensor([7, -7, 7, -7, 0, 2**60 + 1, -(2**60) - 1])
DIVISORS = torch.tensor([2, 2, -2, -2, -5, 3, 3])
WITH_NAN = torch.tensor([[1.0, NAN, 3.0], [4.0, 9.0, -1.0], [NAN, 2.0, NAN]])
QKV = normal(2, 4, 3, 8), normal(2, 4, 5, 8), normal(2, 4, 5, 6)
BLIND_ROW = torch.tensor([[1, 0, 1, 1, 0], [0] * 5, [0, 1, 0, 0, 0]], dtype=torch.bool)
attend = F.scaled_dot_product_attention

CASES = {
    "rounding": (lambda x: (x.floor(), x.ceil(), x.round(), x.trunc(), x.sign()), EDGES),
    "classes": (lambda x: (x.isnan(), x.isinf(), x.isfinite(), x <= 0.5, x >= 0.5, x != x), EDGES),
    "clamps": (
        lambda x: (x.clamp(-1, 2), x.clamp(min=0), x.clamp(max=1), x.clamp(2, 1), x.relu()),
        EDGES,
    ),
    "unary": (
        lambda x: [
            f(x) for f in (torch.exp, torch.log2, torch.log10, torch.rsqrt, torch.atan, torch.erf)
        ],
        normal(9).abs(),
    ),
    "activations": (
        lambda x: (
            [F.gelu(x), F.gelu(x, approximate="tanh"), F.elu(x, 0.5), F.softplus(x, 2, 3), F.glu(x)]
            + [f(x) for f in (F.silu, F.mish, F.hardswish, F.hardsigmoid, F.relu6, F.leaky_relu)]
        ),
        normal(3, 8) * 4,
    ),
    "integer division": (
        lambda a, b: (a // b, a.div(b, rounding_mode="trunc"), a % b, a.fmod(b)),
        DIVIDENDS,
        DIVISORS,
    ),
    "float division": (
        lambda a, b: (a // b, a.div(b, rounding_mode="trunc"), a % b, a.fmod(b)),
        torch.tensor([1.0, -7.5, 7.5, 3.0, -6.0]),
        torch.tensor([0.1, 2.0, -2.0, 0.0, 3.0]),
    ),
    "large integers": (
        lambda a, b: (a.maximum(b), a.clamp(-5, 2**60), a.clamp(min=1), a.abs(), ~a, a == b),
        DIVIDENDS,
        DIVISORS,
    ),
    "integers beyond 32 bits": (
        lambda x: (
            x.max(),
            x.min(),
            x.view(2, 4).amax(1),
            x.clamp(0, 2**40),
            x.maximum(x * 0),
            x.minimum(x * 0),
        ),
        torch.tensor([3_000_000_000, 5, 1, 2, 3, 4, 5, 6]),
    ),
    "powers": (lambda n: (n**3, n**0, n**0.5, 1.5**n), torch.tensor([0, 2, 3, 100003])),
    "half scaled beyond its range": (
        lambda x: (x * 1e5, x / 1e5),
        torch.tensor([1e-3, 0.5], dtype=torch.half),
    ),
    "bool arithmetic": (
        lambda a, b: (a + b, a * b, a ^ b, a > b, torch.where(a, b, ~b), a.sum()),
        normal(8) > 0,
        normal(8) > 0,
    ),
    "softmax": (
        lambda x: (x.softmax(1), x.log_softmax(-2), x.softmax(-1)),
        normal(2, 3, 4, 5) * 50,
    ),
    "sums": (
        lambda x: (x.sum(), x.sum((0, 2), True), x.mean(-1), x.var(1), x.std(), x.cumsum(1)),
        normal(2, 3, 4),
    ),
    "norms": (
        lambda x: [torch.linalg.vector_norm(x, p, 1) for p in (0, 1, 2, 3, INF)],
        normal(2, 3),
    ),
    "extremes with NaN": (
        lambda x: (x.amax(1), x.min(), *x.max(0), x.argmin(1), x.argmax()),
        WITH_NAN,
    ),
    "quantifiers": (lambda x: (x.any(), x.all(1), x.any(0, keepdim=True)), normal(3, 2) > 0),
    "empty reductions": (
        lambda x: (x.sum(1), x.mean(1), x.any(1), x.reshape(0, 5)),
        torch.zeros(2, 0),
    ),
    "joins": (
        lambda x, n: (
            torch.cat([x, n], 1),
            torch.stack([x, x], -1),
            x.repeat(2, 1, 2),
            x.roll(-1, 1),
            x.flip(0),
        ),
        normal(2, 3),
        torch.ones(2, 1, dtype=torch.int32),
    ),
    "pads": (
        lambda x: (
            [F.pad(x, (1, 2, 0, 1), mode) for mode in ("reflect", "replicate", "circular")]
            + [F.pad(x, (2, -1, -1, 1), value=3)]
        ),
        normal(1, 2, 3, 4),
    ),
    "splits": (
        lambda x: (*x.split(3, 1), *x.chunk(3, 1), *x.split([2, 0, 5], 1), *x.unbind(0)),
        normal(2, 7),
    ),
    "advanced indexing": (
        lambda x, i, j: (
            x[i],
            x[:, i, j],
            x[i, :, j],
            x[i[:, None], j],
            x.gather(2, (i % 3).expand(2, 1, 2)),
        ),
        normal(3, 4, 5),
        torch.tensor([-1, 1]),
        torch.tensor([0, -2]),
    ),
    "masks as indices": (lambda x: (x[x > 0], x[:, x[0] > 0], (x > 0).nonzero()), normal(3, 4)),
    "triangles": (lambda x: (x.tril(), x.triu(1), (x > 0).tril(-1)), normal(2, 3, 4)),
    "products": (
        lambda a, b, c: (
            a @ b,
            F.linear(a, b.T, c),
            torch.addmm(c, a, b, beta=2, alpha=3),
            a[0] @ b,
        ),
        normal(2, 3),
        normal(3, 4),
        normal(4),
    ),
    "convolutions": (
        lambda x, w: (
            F.conv2d(x, w, stride=2, padding=(1, 0)),
            F.conv2d(x[0], w, padding="same", dilation=(1, 3)),
            F.conv_transpose2d(x, w, stride=2, output_padding=1),
        ),
        normal(2, 3, 6, 7),
        normal(3, 3, 3, 2),
    ),
    "output padding beyond the stride": (
        lambda x, w, b: F.conv_transpose2d(x, w, b, (3, 2), (1, 2), (2, 3), groups=2, dilation=4),
        normal(2, 4, 4),
        normal(2, 2, 4, 5),
        normal(4),
    ),
    "ceil mode": (
        lambda x: (
            [
                F.max_pool2d(x, k, s, p, ceil_mode=True)
                for k, s, p in [(2, 2, 1), (3, 2, 0), (1, 3, 0)]
            ]
            + [F.max_pool2d(x, 2, 3, dilation=3, ceil_mode=True)]
            + [F.avg_pool2d(x, k, 2, 1, True, counted) for k in (2, 3) for counted in (False, True)]
        ),
        normal(1, 2, 5, 8),
    ),
    "adaptive pooling": (
        lambda x: [F.adaptive_avg_pool2d(x, size) for size in (1, (2, 3), (3, 4), (9, 2))],
        normal(1, 2, 4, 6),
    ),
    "normalization": (
        lambda x, w: (
            F.layer_norm(x, (4, 3)),
            F.group_norm(x, 2, w, w),
            F.batch_norm(x, w, w * w, w),
        ),
        normal(2, 4, 3),
        normal(4),
    ),
    "attention": (
        lambda q, k, v: (
            attend(q, k, v),
            attend(q, k, v, is_causal=True, scale=0.2),
            attend(q, k[:, :2], v[:, :2], enable_gqa=True),
        ),
        *QKV,
    ),
    "attention with a blind query": (
        lambda q, k, v, m: (attend(q, k, v, m), attend(q, k, v, m.float().log())),
        *QKV,
        BLIND_ROW,
    ),
    "creation": (
        lambda x: (
            x.new_ones(2),
            torch.full_like(x, 3),
            torch.arange(1, 2, 0.1),
            torch.arange(9, 0, -4) + x[0],
        ),
        normal(3),
    ),
    "numbers from tensors": (
        lambda x, n: (x * x.sum().item(), n.item() * 2, x + (n.item() > 1)),
        normal(3),
        torch.tensor(4),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_rule(tmp_path, name):
    function, *args = CASES[name]
    check(tmp_path, function, tuple(args))


@pytest.mark.parametrize(
    "name",
    [
        "classes",
        "softmax",
        "joins",
        "pads",
        "splits",
        "advanced indexing",
        "triangles",
        "products",
        "convolutions",
        "adaptive pooling",
        "normalization",
        "attention",
        "attention with a blind query",
        "masks as indices",
        "integer division",
        "activations",
    ],
)
def test_rule_at_opset_9(tmp_path, name):
    function, *args = CASES[name]
    check(tmp_path, function, tuple(args), opsets=(9, 10))


DTYPES = [
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.float32,
    torch.float64,
]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_type_promotion(tmp_path, dtype):
    def combine(x, *others):
        operands = [*others, True, 2, 2.5]
        return [
            f(a, b)
            for a, b in itertools.product([x, x[1]], operands)
            for f in (torch.add, torch.div, torch.lt)
        ]

    vectors = [torch.tensor([3, 1, 2]).to(other) for other in DTYPES]
    check(
        tmp_path,
        combine,
        (torch.tensor([0, 2, 5]).to(dtype), *vectors, *(v[0].clone() for v in vectors)),
        opsets=(11, 18),
    )


def test_size_arithmetic_stays_dynamic(tmp_path):
    def sized(x):
        rows, columns = x.shape
        return (
            x.reshape(columns, rows),
            x[:, : columns // 2],
            x[:, -(columns // 3) :],
            x.roll(columns % 3 + 1, 1),
            x.new_ones(rows * 2 + 1, (columns + 2) // 3) * (columns / rows),
            torch.arange(1, columns, 2) + (3 - columns) // 2,
            x.mean(1, keepdim=True).expand(-1, rows),
            columns**2,
        )

    check(
        tmp_path,
        sized,
        *[(normal(*shape),) for shape in [(4, 12), (3, 7), (5, 8)]],
        dynamic=[[0, 1]],
    )


def test_python_operators_on_sizes(tmp_path):
    def sized(x):
        rows, columns = x.shape
        is_wide = (columns > 2 * rows) & torch.sym_not(rows == 3) | (columns == 7)
        return (
            x * torch.sym_ite(is_wide, rows, +columns),
            x + torch.sym_int(torch.sym_sqrt(columns)) + (rows << 2) + (columns >> 1),
            x * torch.sym_max(columns / rows, 2.5),
        )

    shapes = [(4, 12), (3, 7), (3, 9), (5, 8)]
    check(tmp_path, sized, *[(normal(*shape),) for shape in shapes], dynamic=[[0, 1]])


def test_dynamic_size_of_one(tmp_path):
    def ends(x):
        y = x.clone()
        y[-2:] = 0
        return y, torch.ones_like(x[:2]), x[:2].flatten(), x[:2][-1]

    check(tmp_path, ends, (normal(4, 3),), (normal(1, 3),), dynamic=[[0]])


@pytest.mark.parametrize(
    "function", [lambda x: x.squeeze(0) + 1, lambda x: ((y := x + 1).t().contiguous().add_(1), y)]
)
def test_graph_that_needs_a_size_other_than_one_says_so(tmp_path, function):
    source = check(tmp_path, function, (normal(4, 3),), (normal(2, 3),), dynamic=[[0]])
    assert " != 1" in opsmith("convert", source).stderr


def test_branches_of_different_shapes(tmp_path):
    def choose(x):
        return torch.cond(x.sum() > 0, lambda x: x[1:].clone(), lambda x: x * 2, (x,))

    source = check(tmp_path, choose, (torch.ones(3),), (-torch.ones(3),))
    assert "converts from opset 11" in refusal(source, 10)


def test_input_size_that_is_an_expression(tmp_path):
    def halves(x):
        return x.reshape(x.shape[0] // 2, 2).sum(1)

    shapes = (({0: 2 * torch.export.Dim("half", min=2)},),)
    torch.export.save(
        torch.export.export(as_module(halves), (normal(8),), dynamic_shapes=shapes),
        tmp_path / "m.pt2",
    )
    x = normal(14)
    assert_same(
        run(convert(tmp_path / "m.pt2", tmp_path / "m.onnx", 11), 11, arrays(x)), arrays(halves(x))
    )


def test_data_dependent_size_may_be_zero(tmp_path):
    def positives(x):
        picked = x[x[:, 0] > 0]
        return (
            picked.reshape(2, picked.shape[0], 2),
            picked.t().reshape(picked.shape[0], 4),
            picked @ x[0],
        )

    check(tmp_path, positives, (normal(6, 4),), (-normal(6, 4).abs(),))


@pytest.mark.parametrize("layer", [torch.nn.BatchNorm1d(3), torch.nn.Dropout(0.5)], ids=type)
def test_training_mode_is_refused(tmp_path, layer):
    assert "model.eval()" in refusal(export(tmp_path, layer.train(), (normal(4, 3),)))


def test_call_that_the_export_traces_wrongly(tmp_path):
    x = torch.tensor([[1, 1, 2], [3, 3, 3]])
    source = export(tmp_path, lambda x: x.unique_consecutive(dim=-1), (x,))
    assert "count the axis from the front" in refusal(source)
    check(tmp_path, lambda x: x.unique_consecutive(dim=1), (x,))


def test_integer_input_may_be_negative(tmp_path):
    def halve(x, n):
        return x + n // 2, x * (n % 3)

    x = normal(3)
    program = torch.export.export(
        as_module(halve), (x, 3), dynamic_shapes=((None, torch.export.Dim.DYNAMIC),)
    )
    torch.export.save(program, tmp_path / "model.pt2")
    output = convert(tmp_path / "model.pt2", tmp_path / "model.onnx", 18)
    for n in (5, 0, -3, -4):
        assert_same(run(output, 18, arrays((x, n))), arrays(halve(x, n)))


def test_schemas_are_torchs():
    import torch.ao.quantization.fx._decomposed
    import torchvision  # noqa: F401

    torchs = {str(schema) for schema in torch._C._jit_get_all_schemas()}
    names = [line.split()[0] for line in opsmith("ops").stdout.splitlines()]
    names = [
        n for n in names if n.startswith(("aten::", "torchvision::", "quantized_decomposed::"))
    ]
    assert len(names) > 500
    assert set(names) <= {re.split(r"[.(]", schema)[0] for schema in torchs}
    ours = {line.strip() for name in names for line in opsmith("ops", name).stdout.splitlines()[1:]}
    assert ours - torchs == set()
