"""The neighbours of faults that users report against other converters."""

import math

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
import torchvision

from harness import arrays, check, convert, export, op_types, opsmith, refusal, run, seeded_normal

INF, NAN = math.inf, math.nan
quantized = torch.ops.quantized_decomposed
vision = torchvision.ops
normal = seeded_normal()


EDGES = torch.tensor([-INF, -2.0, -0.0, 0.0, 1e-20, 3.0, INF, NAN])
IMAGE = normal(2, 2, 5, 7)
REPEATED = torch.tensor([3, 0, 3, 3, 1])
BOXES = torch.tensor([[1, 1.0, 2.0, 11.0, 9.0], [0, 4.2, 5.1, 4.9, 5.6], [0, -3, -2, 20, 6]])


def assigned(x, index, rows):
    y = x.clone()
    y[index[:2], 1:] = rows[:2, 1:]
    y[y > 1] = 7
    y[index[:2], index[3:] - 2] += 1
    y.diagonal().mul_(2)
    return y


CASES = {
    "pairs of edge values": (
        lambda x: [
            f(x[:, None], x)
            for f in (torch.hypot, torch.logaddexp, torch.fmax, torch.xlogy, torch.isclose)
        ],
        EDGES,
    ),
    "atan2": (lambda x: torch.atan2(x[:, None], x), EDGES),
    "small arguments": (
        lambda x: (x.log1p() / x, x.expm1() / x),
        torch.tensor([1e-20, -1e-8, 1e-4, 0.5]),
    ),
    "sorting NaN": (
        lambda x: (
            *x.sort(stable=True),
            *x.sort(descending=True, stable=True),
            *x.topk(3),
            *x.median(0),
            x.nanmedian(),
            *x.cummax(0),
        ),
        EDGES.roll(3),
    ),
    "sums of nothing": (
        lambda x: (x.sum_to_size(2, 1), x.sum_to_size(1), x[0, 0].sum_to_size(())),
        torch.tensor([[True], [False]]),
    ),
    "shifts and powers": (
        lambda a, n: (a << n, a >> n, a**n, torch.gcd(a, n)),
        torch.tensor([3, -3, -(2**62), 7, -1]),
        torch.tensor([39, 1, 63, 0, 70]),
    ),
    "repeated indices": (
        lambda x, index, rows: (
            [
                x.index_put((index,), rows, accumulate=True),
                x.index_add(0, index, rows, alpha=-2),
                x.scatter_add(0, index[:, None], rows),
            ]
            + [
                x.index_reduce(0, index, rows, how, include_self=own)
                for how in ("mean", "amax", "amin", "prod")
                for own in (True, False)
            ]
        ),
        normal(5, 3),
        REPEATED,
        normal(5, 3),
    ),
    "scatter of a scalar": (
        lambda x, i, s: x.scatter_add(0, i, s),
        normal(3),
        torch.tensor(1),
        torch.tensor(2.5),
    ),
    "scatter of NaN": (
        lambda x, i, s: x.scatter_reduce(0, i, s, "amax"),
        normal(4),
        REPEATED,
        torch.tensor([1, 2, NAN, 9, 0]),
    ),
    "assignments": (assigned, normal(5, 3), REPEATED, normal(5, 3)),
    "pooling": (
        lambda x: (
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, divisor_override=2),
            F.avg_pool2d(x, 2, 2, 1, ceil_mode=True),
            F.max_pool2d(x, 2, 2, 1, ceil_mode=True, return_indices=True),
            F.adaptive_max_pool2d(x, (3, 9), True),
        ),
        IMAGE,
    ),
    "interpolation": (
        lambda x: [
            F.interpolate(x, mode=mode, **how)
            for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")
            for how in (
                {"scale_factor": 1.7},
                {"scale_factor": 0.6},
                {"scale_factor": (2, 1.1)},
                {"size": (1, 21)},
            )
        ],
        IMAGE,
    ),
    "factors that keep or double a size": (
        lambda *images: [
            F.interpolate(
                x, scale_factor=(2.3, 1.01)[-(x.dim() - 2) :] if x.dim() < 5 else 2.3, mode=mode
            )
            for x in images
            for mode in ("nearest", "nearest-exact")
        ],
        *(
            normal(1, 2, *sizes)
            for sizes in ((90,), (3, 90), (3, 121), (3, 122), (70, 9), (2, 3, 4))
        ),
    ),
    "antialiasing": (
        lambda x: [
            F.interpolate(x, (3, 4), mode=m, antialias=True, align_corners=a)
            for m in ("bilinear", "bicubic")
            for a in (True, False)
        ],
        IMAGE,
    ),
    "grid sampling": (
        lambda x, grid: [
            F.grid_sample(x, grid, mode, padding, corners)
            for mode in ("bilinear", "nearest", "bicubic")
            for padding in ("zeros", "border", "reflection")
            for corners in (True, False)
        ],
        IMAGE,
        normal(2, 3, 4, 2),
    ),
    "affine grid": (
        lambda t: [F.affine_grid(t, [2, 1, 3, 4], a) for a in (True, False)],
        normal(2, 2, 3),
    ),
    "fold": (lambda x: F.fold(F.unfold(x, (3, 2), 1, 1, 2), (5, 7), (3, 2), 1, 1, 2), IMAGE),
    "nms with ties": (
        lambda corners, scores: vision.nms(torch.cat([corners, corners + 2], 1), scores, 0.3),
        normal(30, 2),
        normal(30).round(),
    ),
    "bags": (
        lambda w, i, o: (
            [F.embedding_bag(i, w, o, mode=m, padding_idx=0) for m in ("sum", "mean", "max")]
            + [
                torch.embedding_bag(w, i, o, False, 1, False, None, False, -row)[0]
                for row in range(1, len(w) + 1)
            ]
        ),
        normal(4, 3),
        REPEATED,
        torch.tensor([0, 1, 2, 2]),
    ),
    "distinct elements": (
        lambda x: (
            torch.unique(x, return_inverse=True, return_counts=True),
            torch.unique(x, dim=0),
            x.flatten().bincount(),
        ),
        torch.tensor([[3, 1], [0, 3], [3, 1]]),
    ),
    "fake quantization": (
        lambda x: [
            torch.fake_quantize_per_tensor_affine(x, 0.125, 3, *r)
            for r in ((0, 255), (-8, 7), (-999, 999))
        ],
        IMAGE,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_rule(tmp_path, name):
    function, *args = CASES[name]
    check(tmp_path, function, tuple(args), opsets=(11, 16, 18, 23))


def test_regions(tmp_path):
    def regions(x, boxes):
        ways = ((2, True), (2, False), (-1, False))
        aligned = [vision.roi_align(x, boxes, (2, 3), 0.5, *way) for way in ways]
        return *aligned, vision.roi_pool(x, boxes, 2, 0.5)

    source = check(tmp_path, regions, (IMAGE, BOXES), opsets=(11, 16, 21))
    assert "only below opset 22 [NO_KERNEL]" in opsmith("convert", source, "--opset", 22).stderr


def test_aligned_regions_with_adaptive_sampling(tmp_path):
    def regions(x, boxes):
        return vision.roi_align(x, boxes, (2, 3), 0.5, aligned=True)

    source = check(tmp_path, regions, (IMAGE, BOXES), opsets=(16,))
    assert "converts from opset 16" in refusal(source, 15)


def test_resampling_at_dynamic_sizes(tmp_path):
    def resample(x, other):
        ways = [{"size": other.shape}, {"scale_factor": 2}, {"scale_factor": 1.5}]
        return [
            F.interpolate(x, mode=mode, **how)
            for mode in ("nearest", "bilinear", "area")
            for how in ways
        ]

    sizes = [(IMAGE, normal(9, 4)), (normal(2, 2, 6, 11), normal(14, 22))]
    check(tmp_path, resample, *sizes, dynamic=[[2, 3], [0, 1]])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {}),
        ("LSTM", {"proj_size": 2}),
        ("GRU", {"bias": False}),
        ("RNN", {"nonlinearity": "relu"}),
    ],
)
def test_recurrent(tmp_path, kind, options):
    module = getattr(torch.nn, kind)(
        3, 4, 2, batch_first=True, bidirectional=True, **options
    ).eval()
    check(
        tmp_path, module, (normal(2, 5, 3),), (normal(3, 5, 3),), dynamic=[[0]], opsets=(7, 11, 18)
    )


@pytest.mark.parametrize("kind", ["LSTMCell", "GRUCell", "RNNCell"])
def test_cell(tmp_path, kind):
    check(tmp_path, getattr(torch.nn, kind)(3, 4), (normal(2, 3),))


def test_quantization_is_qdq(tmp_path):
    def round_trips(x, scales, zeros):
        whole, each = (0.125, 3, -127, 127, torch.int8), (scales, zeros, 1, 0, 255, torch.uint8)
        return (
            quantized.dequantize_per_tensor(quantized.quantize_per_tensor(x * 20, *whole), *whole),
            quantized.dequantize_per_channel(quantized.quantize_per_channel(x, *each), *each),
        )

    check(tmp_path, round_trips, (IMAGE, torch.tensor([0.25, 0.0625]), torch.tensor([100, 7])))
    assert op_types(tmp_path / "model13.onnx").count("DequantizeLinear") == 2


def test_random_numbers_have_torchs_distributions(tmp_path):
    def draws(x):
        chances = torch.tensor([0.0, 1, 3, 6]) + x[0]
        return (
            torch.rand_like(x),
            torch.rand_like(x),
            torch.randn(x.shape) + 3,
            torch.randint(2, 6, x.shape),
            torch.bernoulli(x + 0.3),
            x.clone().normal_(1, 2),
            x.clone().exponential_(2),
            torch.multinomial(chances, len(x), True),
            torch.randperm(len(x)),
            torch.multinomial(chances.expand(len(x), 4), 2)[:, 1],
        )

    x = torch.zeros(20_000)
    for opset in (9, 18):
        got = run(
            convert(export(tmp_path, draws, (x,)), tmp_path / "m.onnx", opset), opset, arrays(x)
        )
        assert abs(np.corrcoef(got[0], got[1])[0, 1]) < 0.05
        for ours, theirs in zip(got, arrays(draws(x)), strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            moments = [(each.mean(), each.std()) for each in (ours, theirs)]
            np.testing.assert_allclose(*moments, atol=0.1 * theirs.std())


def test_bfloat16_is_rounded_where_torch_rounds(tmp_path):
    check(
        tmp_path, lambda x: x.bfloat16().log1p().t().float(), (normal(3, 4).abs(),), opsets=(13, 18)
    )
