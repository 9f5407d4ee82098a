"""A call that is refused stops the conversion if it may have changed a result."""

import enum
import math
from typing import Any

import pytest
import torch
from torch import Tensor, nn

from harness import refusal
from torchscript import saved


@torch.library.custom_op("failures::bump", mutates_args=["x"])
def bump(x: Tensor, others: list[Tensor]) -> None:
    x.add_(1)


def part_of_split(x):
    a = x + 1
    a.split(2)[0].mul_(2)
    return a


def each_chunk(x):
    a = x + 1
    for chunk in a.chunk(2):
        chunk.mul_(2)
    return a


def item_of_ragged_list(x):
    a = x + 1
    [a, x[0] + 1][int(x[0, 0] > 5)].mul_(2)
    return a


def entry_under_open_key(x):
    a = x + 1
    {2: a, 3: a}[x.size(0)].mul_(2)
    return a


def list_under_open_key(x):
    inner = [1]
    {2: inner, 3: inner}[x.size(0)].append(2)
    return x * len(inner)


def either_rank(x):
    a = x + 1
    b = a if x[0, 0] < 5 else x[0] + 1
    b.mul_(2)
    return a


def made_in_a_branch(x):
    if x[0, 0] < 5:
        a = b = x + 1
    else:
        a, b = x + 2, x[0] + 1
    b.mul_(2)
    return a


def growing_rank(x):
    a = b = x + 1
    for _ in range(x.size(0) - 2):
        b = b.unsqueeze(0)
    b.mul_(2)
    return a


def each_row(x):
    a = x + 1
    torch._foreach_mul_(a.unbind(0), 2.0)
    return a


def own_operator(x):
    a = x + 1
    torch.ops.failures.bump(a, x.unbind(0))
    return a


def running_mean(x):
    mean, variance = torch.zeros_like(x[0]), torch.ones_like(x[0])
    nn.functional.batch_norm(x, mean, variance, None, None, True)
    return mean


def new_data(x):
    a = x + 1
    torch.ops.aten.set_data(a, x * 3)
    return a


WRITES = [
    part_of_split,
    each_chunk,
    item_of_ragged_list,
    entry_under_open_key,
    list_under_open_key,
    either_rank,
    made_in_a_branch,
    growing_rank,
    each_row,
    own_operator,
    running_mean,
    new_data,
]


@pytest.mark.parametrize("function", WRITES)
def test_write_is_not_lost(tmp_path, function):
    source = saved(tmp_path, torch.jit.script(function))
    assert "test_scripted_failures.py" in refusal(source, 18, "--input", "x:float32[n,2]")


class Color(enum.Enum):
    RED = 1


class NamesMember(nn.Module):
    def __init__(self):
        super().__init__()
        self.color = Color.RED

    def forward(self, x):
        return x * 2 if str(self.color) == "1" else x


def holds_integers(value: Any):
    return torch.jit.isinstance(value, list[int])


def loose_list(x):
    numbers: list[int | None] = [1, 2]
    return x * 2 if holds_integers(numbers) else x


def wants_gradients(x):
    return x * 2 if x.clone().requires_grad_().requires_grad else x


def common_divisor(x):
    return x * math.gcd(x.size(0), 6)


def cross_on_open_axis(x):
    return torch.cross(x, x.flip(0))


def vectors_or_matrices(x):
    return torch.linalg.solve(torch.eye(3).expand(x.size(0), 3, 3), torch.eye(3))


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (NamesMember(), "member of an enum"),
        (loose_list, "only the compiler knew"),
        (wants_gradients, "asks about gradients"),
        (common_divisor, "not on Python's numbers"),
        (cross_on_open_axis, "give dim"),
        (vectors_or_matrices, "vectors or matrices"),
    ],
)
def test_what_cannot_be_told(tmp_path, module, cause):
    source = saved(tmp_path, torch.jit.script(module))
    assert cause in refusal(source, 18, "--input", "x:float32[n,3]")


def test_failures_that_pile_up_meet_the_limit(tmp_path):
    def gather(x):
        kept = [x.split(2)[0]]
        for _ in range(1000):
            for _ in range(1000):
                if bool(x.sum() > 0):
                    kept.append(x)
        return kept[0]

    source = saved(tmp_path, torch.jit.script(gather))
    assert "4000000 steps" in refusal(source, 18, "--input", "x:float32[n,2]")
