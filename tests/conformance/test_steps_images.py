"""Pooling, resizing, sampling and the other operators on images."""

import numpy as np
import pytest

from harness import refusal
from steps import RNG, check_step, ints, normal


def floats(*values):
    return np.array(values, np.float32)


def case(op, version, lowest, operands, options=None, **attributes):
    return pytest.param(
        op, version, lowest, operands, attributes, options or {}, id=f"{op}-{version}"
    )


def resize(version, *operands, lowest=7, options=None, transform="half_pixel", **attributes):
    attributes["coordinate_transformation_mode"] = transform
    return case("Resize", version, lowest, [X, *operands], options, **attributes)


X = normal(2, 4, 5, 7)
SPOILED = np.where(RNG.random(X.shape) < 0.05, np.float32(np.inf), X)
NONE = floats()
GRID = normal(2, 3, 6, 2) * 2
ROIS = [floats([0, 0, 9, 7], [3, 2, 3.5, 2.4], [-6, -5, 19, 14]), ints(1, 0, 1)]
DYNAMIC = {"dynamic": True}
CEIL = {"kernel_shape": [2, 3], "strides": [2, 3], "pads": [1, 1, 1, 0], "ceil_mode": 1}
DILATED = {"kernel_shape": [2, 2], "dilations": [2, 3], "strides": [3, 3], "pads": [1, 0, 0, 1]}

CASES = [
    case("MaxPool", 12, 7, [X], **DILATED),
    case("MaxPool", 22, 7, [X.round()], {"outputs": 2}, **DILATED, ceil_mode=1, storage_order=1),
    case("MaxPool", 22, 7, [X], {"outputs": 2}, kernel_shape=[2, 3], auto_pad="SAME_LOWER"),
    case("MaxPool", 10, 11, [X], **CEIL),
    case("AveragePool", 11, 19, [X], **CEIL, count_include_pad=1),
    case("AveragePool", 10, 11, [X], DYNAMIC, **CEIL, count_include_pad=1),
    case("MaxPool", 12, 7, [(X * 20).astype(np.int8)], **DILATED),
    case("AveragePool", 19, 7, [SPOILED], **DILATED),
    case("AveragePool", 22, 9, [X], DYNAMIC, **DILATED, ceil_mode=1, count_include_pad=1),
    case("LpPool", 22, 7, [X], **CEIL, p=3),
    case("LpPool", 18, 7, [X], **DILATED),
    case(
        "ConvTranspose",
        11,
        7,
        [X, normal(4, 2, 3, 4)],
        DYNAMIC,
        strides=[2, 2],
        auto_pad="SAME_UPPER",
    ),
    case("ConvTranspose", 7, 7, [X, normal(4, 2, 3, 4)], strides=[2, 2], auto_pad="SAME_LOWER"),
    case("ConvTranspose", 22, 7, [X, normal(4, 2, 3, 3)], strides=[2, 2], output_shape=[12, 12]),
    resize(19, None, floats(1, 1, 1.7, 0.6), mode="linear", transform="half_pixel_symmetric"),
    resize(18, None, None, ints(3, 2), mode="cubic", antialias=1, axes=[3, 2]),
    resize(18, None, None, ints(9, 9), axes=[2, 3], keep_aspect_ratio_policy="not_larger"),
    resize(18, None, floats(1.5), lowest=9, options=DYNAMIC, mode="linear", axes=[3]),
    resize(13, None, None, ints(2, 4, 1, 9), mode="linear", transform="pytorch_half_pixel"),
    resize(13, None, None, ints(2, 4, 10, 21)),
    resize(13, None, None, ints(2, 4, 9, 4), lowest=9, options=DYNAMIC, transform="align_corners"),
    resize(11, NONE, floats(1, 1, 2, 0.5), mode="cubic", exclude_outside=1),
    resize(11, NONE, floats(1, 1, 1.5, 0.5), transform="tf_half_pixel_for_nn"),
    resize(
        11,
        floats(0, 0, -0.2, 0.3, 1, 1, 0.9, 1.2),
        NONE,
        ints(2, 4, 6, 1),
        lowest=9,
        mode="linear",
        transform="tf_crop_and_resize",
        extrapolation_value=3.0,
    ),
    case("Resize", 10, 7, [X, floats(1, 1, 1.7, 0.6)]),
    case("Resize", 10, 7, [X, floats(1, 1, 0.7, 0.6)]),
    case("Resize", 10, 9, [X, floats(1, 1, 0.7, 2.5)], {"fed": 2}, mode="linear"),
    case("Upsample", 7, 7, [X], scales=[1.0, 1.0, 2.0, 1.5], mode="linear"),
    case("Upsample", 9, 7, [X, floats(1, 1, 2.5, 3)], DYNAMIC),
    case("GridSample", 16, 7, [X, GRID], {"fed": 2}),
    case("GridSample", 16, 7, [X, GRID], {"fed": 2}, mode="bicubic", padding_mode="border"),
    case("GridSample", 20, 9, [X, GRID], DYNAMIC, mode="cubic", padding_mode="reflection"),
    case("GridSample", 20, 11, [SPOILED, GRID], mode="nearest"),
    case(
        "GridSample",
        20,
        7,
        [normal(2, 2, 3, 2, 4), normal(2, 2, 3, 2, 3)],
        padding_mode="reflection",
        align_corners=1,
    ),
    case("AffineGrid", 20, 7, [normal(2, 3, 4), ints(2, 1, 1, 3, 4)]),
    case("AffineGrid", 20, 9, [normal(2, 2, 3), ints(2, 1, 3, 4)], {"fed": 2}, align_corners=1),
    case(
        "DeformConv",
        19,
        7,
        [X, normal(6, 2, 2, 3), normal(2, 24, 3, 3), normal(6), normal(2, 12, 3, 3)],
        {"fed": 3},
        group=2,
        offset_group=2,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 0, 0],
    ),
    case(
        "RoiAlign",
        16,
        7,
        [X, *ROIS],
        {"fed": 3},
        output_height=2,
        output_width=3,
        sampling_ratio=2,
        spatial_scale=0.5,
    ),
    case("RoiAlign", 10, 7, [X, *ROIS], output_height=2, sampling_ratio=3),
    case(
        "Col2Im",
        18,
        7,
        [SPOILED.reshape(2, 20, 7)[..., :6], ints(5, 7), ints(2, 2)],
        dilations=[2, 3],
        strides=[2, 2],
        pads=[1, 0, 0, 1],
    ),
    case("CenterCropPad", 18, 9, [X, ints(4, 8)], DYNAMIC, axes=[-1, 2]),
    case("DepthToSpace", 13, 7, [normal(2, 8, 2, 3)], blocksize=2, mode="CRD"),
]


@pytest.mark.parametrize(("op", "version", "lowest", "operands", "attributes", "options"), CASES)
def test_step(tmp_path, op, version, lowest, operands, attributes, options):
    if op == "RoiAlign":  # ONNX Runtime lacks its version 22.
        options = options | {"highest": 21}
    spelled = {k: v.encode() if isinstance(v, str) else v for k, v in attributes.items()}
    check_step(tmp_path, op, version, lowest, operands, spelled, **options)


def test_window_larger_than_its_input(tmp_path):
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 0]}
    check_step(tmp_path, "MaxPool", 10, 7, [normal(2, 2, 1)], window)
    check_step(tmp_path, "AveragePool", 10, 7, [normal(2, 2, 1)], window)
    # ONNX Runtime divides by 3 below opset 19, and by 2 from there on.
    check_step(
        tmp_path,
        "AveragePool",
        10,
        10,
        [normal(2, 2, 1)],
        window | {"count_include_pad": 1},
        highest=10,
    )
    assert "larger than its padded input" in refusal(tmp_path / "source.onnx", 19)
