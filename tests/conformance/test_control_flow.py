import pytest
import torch
from torch._higher_order_ops import map as torch_map
from torch._higher_order_ops import scan, while_loop

from harness import arrays, assert_same, check, convert, export, refusal, run

OPSETS = (9, 11, 18)


def test_while_loop_whose_length_depends_on_data(tmp_path):
    def halve(x, step):
        def body(count, y):
            return count + 1, y * 0.5 + step

        return while_loop(lambda count, y: y.sum() > 4, body, (torch.tensor(0), x))

    starts = [(torch.full((3,), size), torch.full((3,), 0.1)) for size in (100.0, 9.0, 0.0)]
    check(tmp_path, halve, *starts, opsets=OPSETS)


def test_scan(tmp_path):
    def smooth(xs, gain):
        def step(total, x):
            total = total * gain + x
            return total, total.sin()

        return scan(step, torch.zeros(3), xs), scan(step, torch.zeros(3), xs, reverse=True)

    inputs = [(torch.randn(length, 3), torch.rand(3)) for length in (4, 7)]
    check(tmp_path, smooth, *inputs, dynamic=[[0]], opsets=(11, 18))


def test_map(tmp_path):
    def each(xs, y):
        return torch_map(lambda x, y: x.softmax(0) + y, xs, y)

    inputs = [(torch.randn(length, 3), torch.rand(3)) for length in (4, 2)]
    check(tmp_path, each, *inputs, dynamic=[[0]], opsets=OPSETS)


@pytest.mark.parametrize("enabled", [True, False])
def test_autocast_and_no_grad(tmp_path, enabled):
    class Mixed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 4)

        def forward(self, x):
            with torch.autocast("cpu", torch.float16, enabled):
                y = self.layer(x).relu()
                with torch.no_grad():
                    z = (y + x) @ x.t()
                loss = torch.nn.functional.mse_loss(y, y * 0)
            return y, z, loss.to(y.dtype)

    check(tmp_path, Mixed(), (torch.randn(3, 4),))


@pytest.mark.parametrize(
    "goes_on", [lambda x: x[x > 0].mean() < 10, lambda x: x.nonzero().float().sum() * x[0] < 99]
)
def test_loop_condition_has_new_sizes_each_time(tmp_path, goes_on):
    starts = [(torch.arange(6.0) - start,) for start in (3, 1)]
    check(tmp_path, lambda x: while_loop(goes_on, lambda x: (x + 1,), (x,)), *starts)


def test_loop_that_carries_a_size(tmp_path):
    def count_from_size(x):
        start = x.shape[0], x
        return while_loop(lambda i, x: i * 2 + 1 < 29, lambda i, x: (i + 1, x + i), start)[1]

    check(tmp_path, count_from_size, (torch.ones(6),), (torch.ones(3),), dynamic=[[0]])


def test_loop_that_writes_to_its_state(tmp_path):
    def goes_on(i, y):
        y.add_(1)
        return i < 3

    def double(x):
        return while_loop(goes_on, lambda i, y: (i + 1, y * 2), (torch.tensor(0), x * 1))

    with torch.no_grad():
        assert "return the new value" in refusal(export(tmp_path, double, (torch.ones(2),)))


def test_decided_cond_gives_numbers(tmp_path):
    def scale(x):
        return x * (torch.cond(x.shape[0] > 2, lambda: 3, lambda: 4) + 1)

    x = torch.arange(6.0)
    source = export(tmp_path, scale, (x,), [[0]])
    output = convert(source, tmp_path / "out.onnx", 18, "--input", "0:float32[6]")
    assert_same(run(output, 18, arrays(x)), arrays(scale(x)))
