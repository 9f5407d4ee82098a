"""Compares ONNX Runtime on a written model with eager PyTorch."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opsmith._errors import VerificationError

# As a share of an output's largest finite element, which is what rounding errors follow.
TOLERANCE = 1e-4
HALF_TOLERANCE = 2e-2
FED_AS = {"tensor(int32)": "int32", "tensor(float)": "float32"}


def _difference(got: Any, want: Any, is_half: bool) -> str | None:
    import numpy as np

    if got.shape != want.shape:
        return f"it has the shape {got.shape}, not {want.shape}"
    if want.dtype.kind == "f":
        tolerance = HALF_TOLERANCE if is_half or want.dtype == np.float16 else TOLERANCE
        # A mask's fill value says nothing of the size of the other elements.
        ordinary = np.abs(want[np.abs(want) < min(1e9, float(np.finfo(want.dtype).max))])
        floor = tolerance * float(ordinary.max(initial=0))
        agrees = np.isclose(got, want, rtol=tolerance, atol=floor, equal_nan=True)
    else:
        agrees = got == want
    if agrees.all():
        return None
    first = tuple(map(int, np.argwhere(~agrees)[0]))
    return (
        f"{(~agrees).sum()} of {want.size} differ; {list(first)} is {got[first]}, not {want[first]}"
    )


@contextlib.contextmanager
def state_kept(module: Any) -> Iterator[None]:
    """Takes back what a run writes to the module's buffers and plain tensors."""
    import torch

    parts = list(module.modules()) if isinstance(module, torch.nn.Module) else []
    states = [
        (holder, name, x, x.clone())
        for part in parts
        for holder in (part._buffers, vars(part))
        for name, x in holder.items()
        if type(x) is torch.Tensor and x.layout == torch.strided and not x.is_meta
    ]
    try:
        yield
    finally:
        for holder, name, state, saved in states:
            holder[name] = state
            if not ((state == saved) | (state.isnan() & saved.isnan())).all():
                state.detach().copy_(saved)


def compare(
    path: Path,
    module: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    inputs: list[Any],
    is_half: bool,
) -> None:
    """`inputs` are those leaves of the arguments that the written model takes."""
    import numpy as np
    import onnxruntime
    import torch
    from torch.utils import _pytree as pytree

    def array(leaf: Any) -> Any:
        return torch.as_tensor(leaf).numpy(force=True).copy()

    eager = module.module() if isinstance(module, torch.export.ExportedProgram) else module
    try:
        runtime = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        if any("bfloat16" in each.type for each in (*runtime.get_inputs(), *runtime.get_outputs())):
            raise TypeError("its Python package passes no bfloat16; leave out `verify`")
        feed = {
            info.name: np.asarray(
                leaf if isinstance(leaf, float) else array(leaf), FED_AS.get(info.type)
            )
            for info, leaf in zip(runtime.get_inputs(), inputs, strict=True)
        }
        results = runtime.run(None, feed)
    except Exception as error:  # Its exceptions share no other base.
        raise VerificationError(f"ONNX Runtime cannot run the model: {error}") from error

    with torch.no_grad(), state_kept(eager):
        returned = pytree.tree_leaves(eager(*args, **kwargs))
        expected = [array(leaf) for leaf in returned if leaf is not None]
    # Further outputs are the new values of what the model writes to.
    faults = [
        f"'{info.name}': {fault}"
        for info, got, want in zip(runtime.get_outputs(), results, expected, strict=False)
        if (fault := _difference(got, want, is_half))
    ]
    if faults:
        advice = "leave out fp16" if is_half else "unless the model is random, please report it"
        raise VerificationError(
            f"ONNX Runtime departs from PyTorch in {'; '.join(faults)}; {advice}"
        )
