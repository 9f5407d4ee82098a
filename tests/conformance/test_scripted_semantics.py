"""Where TorchScript has rules of its own, against the loaded archive."""

import pytest
import torch

from harness import refusal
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


def test_identity_of_tensors(tmp_path):
    def identities(x):
        same, other = x + 1, x + 2
        same.float().unsqueeze_(0)
        other.data.unsqueeze_(0)
        other.data.mul_(2)
        left, right = x.unbind(1)
        apart = left.contiguous() is right.contiguous()
        return same, other, (x + 3).contiguous().t_(), x.data is x, x.float() is x, apart

    check(tmp_path, identities)


def both_may_be_one(x):
    first = x if x.sum() > 0 else x + 1
    second = x if x.max() > 0 else x + 2
    return first is second


def both_contiguous(x):
    return x.contiguous() is x.contiguous()


def same_in_second_iteration(x):
    state, count = x + 1, 0
    for _ in range(x.size(0)):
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
