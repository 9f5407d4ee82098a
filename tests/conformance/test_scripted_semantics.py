"""Where TorchScript has rules of its own, against the loaded archive."""

import torch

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
