"""Rules whose result depends on where, and in which dtype, torch rounds."""

import math

import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx.reference import ReferenceEvaluator

from harness import arrays, assert_same, check, convert, export, seeded_normal

OPSETS = (11, 23)
normal = seeded_normal()


def smooth_resamplings(*factors):
    return lambda x: [
        F.interpolate(x, scale_factor=factor, mode=mode, antialias=antialias)
        for factor in factors
        for mode in ("bilinear", "bicubic")
        for antialias in (False, True)
    ]


def test_factors_that_keep_a_length(tmp_path):
    resample = smooth_resamplings(1.1, (1.1, 2), (0.5, 1.1))
    check(tmp_path, resample, (normal(1, 2, 5, 7),), opsets=OPSETS)


def test_factors_that_keep_a_dynamic_length(tmp_path):
    images = [(normal(1, 2, *sizes),) for sizes in ((20, 30), (5, 7), (5, 12))]
    check(tmp_path, smooth_resamplings(1.1), *images, dynamic=[[2, 3]], opsets=OPSETS)


def test_nearest_at_ratios_whose_reciprocal_rounds_down(tmp_path):
    def resample(x):
        return (
            F.interpolate(x, scale_factor=41.0),
            F.interpolate(x, (2 * 47, 3 * 3)),
            F.interpolate(x[0], 3 * 61),
            F.interpolate(x, scale_factor=41.0, mode="nearest-exact"),
        )

    check(tmp_path, resample, (normal(1, 1, 2, 3),), opsets=OPSETS)


@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
def test_aligned_grids_with_a_lone_element(tmp_path):
    def grids(plane, volume):
        return (
            F.affine_grid(plane, [2, 1, 1, 4], True),
            F.affine_grid(volume, [2, 1, 3, 2, 1], True),
            F.affine_grid(plane, [2, 1, 5, 1], True),
        )

    check(tmp_path, grids, (normal(2, 2, 3), normal(2, 3, 4)), opsets=OPSETS)


def test_evenly_spaced_indices(tmp_path):
    def indices(last):
        return torch.linspace(0, last, 27).long(), torch.linspace(0, 39, 34).long()

    check(tmp_path, indices, (torch.tensor(14.0),), opsets=OPSETS)


def test_logarithms_of_powers(tmp_path):
    def exponents(tens, twos):
        return tens.log10().ceil(), tens.log10().floor(), twos.log2().ceil(), twos.log2().floor()

    powers = (10 ** torch.arange(11)).float(), (2 ** torch.arange(29)).double()
    check(tmp_path, exponents, powers, opsets=OPSETS)


def test_rounded_quotients_of_half_floats(tmp_path):
    def quotients(x, tenth):
        return [
            x.div(divisor, rounding_mode=mode).long()
            for divisor in (0.1, 0.3, tenth)
            for mode in ("floor", "trunc")
        ]

    check(tmp_path, quotients, (torch.arange(-20, 20).half(), torch.tensor(0.1)), opsets=OPSETS)


HALF = normal(2, 3, 64).half()
LOWEST_ROWS = torch.tensor([[torch.finfo().min], [-1e9], [0]]).expand(3, 3).contiguous()
BEYOND_FLOAT16 = {
    "weight norm": (
        lambda v, g: [torch._weight_norm(v * scale, g) for scale in (1e-4, 300)],
        HALF[0],
        HALF[1, :, :1].clone(),
    ),
    "scaled products": (
        lambda x: (
            torch.baddbmm(x[..., :1], x, x.mT, alpha=0.01),
            torch.addmm(x[0, :, :1], x[0], x[0].T, alpha=0.01),
        ),
        HALF.abs() * 60,
    ),
    "scaled quotients": (lambda x: torch.addcdiv(x, x, x, value=1e4), HALF * 60),
    "float32 mask": (
        lambda x, mask: F.scaled_dot_product_attention(x, x, x, mask),
        HALF[None],
        LOWEST_ROWS,
    ),
}


@pytest.mark.parametrize("name", BEYOND_FLOAT16)
def test_steps_beyond_float16(tmp_path, name):
    """ONNX Runtime would compute them in float32 of its own accord."""
    function, *args = BEYOND_FLOAT16[name]
    model = convert(export(tmp_path, function, tuple(args)), tmp_path / "model.onnx", 18)
    reference = ReferenceEvaluator(str(model))
    got = reference.run(None, dict(zip(reference.input_names, arrays(args), strict=True)))
    assert_same(got, arrays(function(*args)))


def test_normalizing_float64(tmp_path):
    def normalize(x, weight):
        return F.layer_norm(x + 1e8, (3, 8), weight, weight), F.rms_norm(x * 1e30, (8,))

    check(tmp_path, normalize, (normal(2, 3, 8).double(), normal(3, 8).double()), opsets=OPSETS)
    nodes = onnx.load(tmp_path / "model23.onnx").graph.node
    (rms,) = (node for node in nodes if node.op_type == "RMSNormalization")
    assert onnx.helper.get_node_attr_value(rms, "stash_type") == onnx.TensorProto.DOUBLE


EDGE_CASES = {
    "shifts by numbers that wrap": (
        lambda x, count: (x >> 257, x << 256, x >> count, torch.bitwise_right_shift(300, x)),
        torch.tensor([0, 1, 100, 255], dtype=torch.uint8),
        torch.tensor(258),
    ),
    "isclose without a tolerance": (
        lambda x: torch.isclose(x[:, None], x, 0, 0),
        torch.tensor([2**40, 2**40 + 1]),
    ),
    "NaN, infinity and the largest float in one row": (
        lambda x: [
            (
                *row.sort(stable=True),
                *row.sort(descending=True, stable=True),
                row.topk(5)[0],
                row.topk(9, largest=False)[0],
            )
            for row in (
                x.float().where(x.abs() != 1, x.float() * torch.finfo().max),
                x.where(x.abs() != 1, x * torch.finfo(x.dtype).max),
            )
        ],
        torch.tensor([math.inf, 1, math.nan, -1, 1, -math.inf, math.inf, 0, math.nan, 1]).double(),
    ),
    "celu with a large alpha": (lambda x: F.celu(x, 1e5), normal(9)),
    "adaptive maximum of several NaN": (
        lambda x: F.adaptive_max_pool2d(x, (1, 2), True),
        torch.tensor([[[math.nan, 1, 2, 3, 3], [math.nan, math.nan, 0, 3, 1]]]),
    ),
}


@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge(tmp_path, name):
    function, *args = EDGE_CASES[name]
    check(tmp_path, function, tuple(args), opsets=OPSETS)


def test_circular_padding_of_an_empty_batch(tmp_path):
    def pad(x):
        return torch.nn.functional.pad(x, (1, 1, 0, 1), mode="circular")

    check(tmp_path, pad, (normal(0, 3, 3, 3),), opsets=(11, 19, 23))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("name", "base"), [("log2", 2), ("log10", 10)])
def test_logarithm_of_a_power_is_whole(tmp_path, name, base, dtype):
    def steps(x):
        logarithm = getattr(torch, name)(x)
        return logarithm, logarithm.floor(), logarithm.ceil()

    powers = [float(base) ** n for n in range(-37, 39) if base == 2 or abs(n) <= 22]
    others = [0, -1, math.inf, math.nan, 1.4e-45, 3e38, 0.3, 7]
    check(tmp_path, steps, (torch.tensor(powers + others, dtype=dtype),), opsets=(9, *OPSETS))
