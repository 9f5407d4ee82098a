"""Where TorchScript has rules of its own, against the loaded archive."""

import enum
import math
from typing import Any

import pytest
import torch
from torch import nn

from harness import arrays, assert_same, convert, refusal, run
from torchscript import check_script, saved

INPUTS = [(torch.tensor([[1.0, -7], [0.1, 3], [2.5, 9]]),), (torch.tensor([[-1.0, 7], [2, 3]]),)]


def check(folder, function, opsets=(11, 18)):
    module = torch.jit.script(function)
    loaded = torch.jit.load(saved(folder, module))
    with torch.jit.optimized_execution(False):
        check_script(folder, module, *INPUTS, eager=loaded, opsets=opsets)


def test_long_chain_of_writes_to_possible_views(tmp_path):
    def chain(x):
        x = x + 1
        for _ in range(3):
            for _ in range(500):
                x = x.contiguous().neg_()
        return x

    check(tmp_path, chain, opsets=[18])


def test_long_chain_of_branches_that_may_pass_a_tensor_on(tmp_path):
    def chain(x):
        first = x = x + 1
        for _ in range(300):
            if bool(x.sum() > 100):
                x = x / 2
        return x, first

    def written(x):
        last, first = chain(x)
        last.neg_()
        return first

    check(tmp_path, chain, opsets=[18])
    source = saved(tmp_path, torch.jit.script(written))
    assert "UNDECIDABLE_ALIASING" in refusal(source, 18, "--input", "x:float32[2]")


def test_identity_of_tensors(tmp_path):
    def identities(x):
        same, other = x + 1, x + 2
        same.float().unsqueeze_(0)
        other.data.unsqueeze_(0)
        other.data.mul_(2)
        left, right = x.unbind(1)
        apart = left.contiguous() is right.contiguous()
        state, count = x, 0
        for _ in range(x.size(0)):
            count += int(state is x)
            state = state + 1
        return same, other, (x + 3).contiguous().t_(), x.data is x, x.float() is x, apart, count

    check(tmp_path, identities)


def both_may_be_one(x):
    first = x if x.sum() > 0 else x + 1
    second = x if x.max() > 0 else x + 2
    return first is second


def both_contiguous(x):
    return x.contiguous() is x.contiguous()


def same_in_second_iteration(x):
    state, count = x + 1, 0
    for _ in range(x.size(0) - 1):
        count += int(state is x)
        state = x
    return count


def reshaped_after_contiguous(x):
    y = x + 1
    y.contiguous().unsqueeze_(0)
    return y


def reshaped_after_branch(x):
    y = x + 1
    (y if x.sum() > 0 else x * 2).t_()
    return y


def reshaped_in_branch(x):
    y = x + 1
    if x.sum() > 0:
        y.contiguous().t_()
    return y


@pytest.mark.parametrize(
    "function",
    [
        *(both_may_be_one, both_contiguous, same_in_second_iteration),
        *(reshaped_after_contiguous, reshaped_after_branch, reshaped_in_branch),
    ],
)
def test_undecidable_identity(tmp_path, function):
    source = saved(tmp_path, torch.jit.script(function))
    assert "UNDECIDABLE_ALIASING" in refusal(source, 18, "--input", "x:float32[n,2]")


def kinds(value: Any):
    return (
        torch.jit.isinstance(value, tuple[int, int]),
        torch.jit.isinstance(value, dict[str, int]),
        torch.jit.isinstance(value, list[int]),
        isinstance(value, complex),
    )


def test_isinstance_looks_at_every_part(tmp_path):
    def asks(x):
        holes: list[int | None] = [None, 1]
        tuples = kinds((1.5, 2)), kinds((1, 2, 3)), kinds((x.size(0), 2))
        return tuples, kinds({1: 2}), kinds({"a": 2}), kinds(holes), kinds([1]), kinds(1j)

    check(tmp_path, asks)


def test_refined_optional_may_stay_none(tmp_path):
    def refines(x):
        count: int | None = None
        either: int | str | None = None
        if x[0, 0] > 0:
            count = x.size(0)
            either = 2
        following = count + 1 if isinstance(count, int) else count
        number: int | None = 3
        if not isinstance(either, str):
            number = either
        return following is None, number is None

    check(tmp_path, refines)


def is_device(value: Any):
    return isinstance(value, torch.device)


class AsksForDevice(nn.Module):
    def forward(self, x):
        return is_device(x.device)


def is_text(value: Any):
    return isinstance(value, str)


class AsksIfDeviceIsText(nn.Module):
    def forward(self, x):
        return is_text(x.device)


class Mode(enum.Enum):
    FAST = "fast"


class AsksIfMemberIsText(nn.Module):
    def __init__(self):
        super().__init__()
        self.mode = Mode.FAST

    def forward(self, x):
        return is_text(self.mode)


class AsksForGradients(nn.Linear):
    def forward(self, x):
        return x * 2 if self.weight.requires_grad else x


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (AsksForDevice(), "only the compiler knew"),
        (AsksIfDeviceIsText(), "only the compiler knew"),
        (AsksIfMemberIsText(), "only the compiler knew"),
        (AsksForGradients(2, 2), "requires gradients"),
    ],
)
def test_question_without_an_answer(tmp_path, module, cause):
    assert cause in refusal(
        saved(tmp_path, torch.jit.script(module)), 18, "--input", "x:float32[2]"
    )


class SumsNothing(nn.Module):
    reals: list[float]

    def __init__(self):
        super().__init__()
        self.reals = []

    def forward(self, x):
        return x.long() + sum(self.reals)


def test_empty_attribute_keeps_its_type(tmp_path):
    check(tmp_path, SumsNothing())


class Numbers(nn.Module):
    def __init__(self):
        super().__init__()
        self.reals, self.sizes, self.digits = [1.0, -0.0, 0.5], [3, 1, 2], str(2**53 + 1)

    def forward(self, x):
        results: list[float] = []
        for real in [float(x[0, 0]), self.reals[0]]:
            nan = real * math.nan
            results += [real // 0.1, max(nan, 1.0), max(1.0, nan), min(nan, 1.0), min(1.0, nan)]
            results += [real * -1e-20 % 1.0, real * 7 % -3, math.fmod(real * 7, -3)]
            results.append(math.copysign(1.0, abs(real * self.reals[1])))
        none: list[float] = []
        sums = sum(none), sum(self.reals[:0]), sum(self.sizes[:0])
        rounded = torch.tensor([float(x[0, 0]) * 16777217], dtype=torch.int64)
        return results, sums, rounded, sorted(self.sizes), sorted(self.reals), int(self.digits)


def test_numbers(tmp_path):
    check(tmp_path, Numbers())


def test_abs_writes_to_out(tmp_path):
    def writes(x):
        y = torch.zeros_like(x)
        torch.abs(x, out=y)
        return y, abs(x)

    check(tmp_path, writes)


def renamed_entry(x):
    entries = {"a": x}
    if x.sum() > 0:
        entries["b"], y = entries.pop("a"), x + 1
    else:
        entries["b"], y = entries.pop("a"), x + 2
    return y, entries.get("b", x * 0), "a" in entries


def kinds_of_numbers(x):
    rows, reals = x.size(0), [float(x[0, 0])]
    none: dict[str, float] = {}
    sums = sum(reals * 0), sum(none.values()), sum(sorted(reals[:0]))
    largest = torch.tensor(max([bool(x[0, 0] > 0), False]))
    shifted = int(x[0, 1]) >> 63, int(x[0, 1]) >> (rows + 60)
    return sums, largest, shifted, divmod(rows - 1, 0.1), rows is float(rows), math.asinh(2.0)


def broadcast_contraction(x):
    return torch.tensordot(x[2:].t() if x.size(0) == 3 else x.t(), torch.ones(2, 4), 1)


class OwnToList(nn.Module):
    def tolist(self, x):
        return [x, x + 1]

    def forward(self, x):
        return torch.cat(self.tolist(x))


class Role(enum.Enum):
    query = 1
    value = 3


class Attributes(nn.Module):
    def __init__(self):
        super().__init__()
        self.role, self.sizes = Role.query, [1, 2]

    def forward(self, x):
        sizes = self.sizes if x.sum() > 8.8 else [3, 4]
        return x * self.role.value, sizes[1]


@pytest.mark.parametrize(
    "module", [renamed_entry, kinds_of_numbers, broadcast_contraction, OwnToList(), Attributes()]
)
def test_as_loaded(tmp_path, module):
    check(tmp_path, module)


def test_parameter_whose_name_starts_with_another(tmp_path):
    def masked(feats: dict[str, torch.Tensor], feats_mask):
        return torch.stack(list(feats.values())).sum(0) * feats_mask

    def clashes(x: tuple[torch.Tensor, torch.Tensor], x_1):
        return x[0] + x[1] * x_1

    args = {"a": torch.tensor([1.0, 2])}, torch.tensor([3.0, 5])
    flags = "--input", "feats_a:float32[2]", "--input", "feats_mask:float32[2]"
    output = convert(saved(tmp_path, torch.jit.script(masked)), tmp_path / "out.onnx", 18, *flags)
    assert_same(run(output, 18, arrays(args)), arrays(masked(*args)))
    assert "would have the name 'x_1'" in refusal(saved(tmp_path, torch.jit.script(clashes)))
