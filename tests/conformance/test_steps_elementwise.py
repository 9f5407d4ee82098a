import numpy as np
import pytest

from steps import check_step, ints, normal

SIZES = [0, 1e-20, 1e-4, 0.49999997, 0.5, 1, 1.0001, 1.5, 2.5, 4, 89, 2**23 + 1, 3e38, np.inf]
EDGES = np.array([*SIZES, *np.negative(SIZES), np.nan, *normal(50)], np.float32)

STEPS = [
    *[(op, 9, {}) for op in ["Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Sign"]],
    ("Gelu", 20, {}),
    ("Round", 11, {}),
    ("ThresholdedRelu", 10, {"alpha": 0.5}),
    ("Shrink", 9, {"lambd": 1.5, "bias": 0.25}),
]


@pytest.mark.parametrize(("op", "version", "attributes"), STEPS)
def test_function(tmp_path, op, version, attributes):
    check_step(tmp_path, op, version, 7, [EDGES], attributes, dynamic=True)


@pytest.mark.parametrize("alpha", [1.0, 2.0])
def test_celu(tmp_path, alpha):
    check_step(tmp_path, "Celu", 12, 7, [normal(3, 9)], {"alpha": alpha})


def test_sign_of_integers(tmp_path):
    check_step(tmp_path, "Sign", 13, 7, [ints(-(2**63), -1, 0, 2**60 + 1)])


@pytest.mark.parametrize("values", [EDGES, ints(-(2**63), 2**63 - 1, 2**53 + 1, -3)])
def test_where_ignores_the_other_branch(tmp_path, values):
    condition = np.array([True, False]).reshape(2, 1, 1)
    check_step(tmp_path, "Where", 16, 7, [condition, values[:, None], values], fed=3, dynamic=True)


@pytest.mark.parametrize(
    ("base", "exponent"),
    [(ints(3037000499, -94906267), np.array(2)), (ints(2097151, -3), ints([3]))],
)
def test_power_of_integers_keeps_every_digit(tmp_path, base, exponent):
    check_step(tmp_path, "Pow", 15, 7, [base, exponent])


@pytest.mark.parametrize("bounds", [[np.array(0, np.float32)], [None, np.array(0, np.float32)]])
def test_a_missing_bound_clips_infinity(tmp_path, bounds):
    check_step(tmp_path, "Clip", 13, 7, [EDGES, *bounds], fed=3)
