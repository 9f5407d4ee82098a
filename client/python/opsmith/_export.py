"""Saves a module with torch.export, and converts that file. Torch is imported only when needed."""

import dataclasses
import inspect
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import IO, Any, Unpack

from opsmith._commands import Result, SharedOptions, StrPath, convert_quietly, warn_caller
from opsmith._errors import UsageError
from opsmith._verify import compare, state_kept


def _axis_names(argument: Any, shapes: Any) -> Iterator[tuple[int, int, str]]:
    """The id of a tensor, an axis and a name, for each size that `shapes` names."""
    import torch
    from torch.utils import _pytree as pytree

    if not isinstance(shapes, Mapping | list | tuple):
        return
    if isinstance(argument, torch.Tensor):
        for axis, dim in shapes.items() if isinstance(shapes, Mapping) else enumerate(shapes):
            name = dim if isinstance(dim, str) else getattr(dim, "__name__", "")
            if name and not hasattr(dim, "root"):  # A derived size follows its root.
                yield id(argument), axis % argument.dim(), name
    elif isinstance(shapes, Mapping):
        for key, inner in shapes.items():
            yield from _axis_names(argument[key], inner)
    else:
        children = pytree.tree_leaves(argument, is_leaf=lambda node: node is not argument)
        for child, inner in zip(children, shapes, strict=False):
            yield from _axis_names(child, inner)


def _inputs(program: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Each leaf that the export has not built in, with what it was traced as."""
    from torch.export.graph_signature import ConstantArgument, InputKind

    examples = {node.name: node.meta.get("val") for node in program.graph.nodes}
    specs = [s for s in program.graph_signature.input_specs if s.kind == InputKind.USER_INPUT]
    leaves = program.call_spec.in_spec.flatten_up_to((args, kwargs))
    return [
        (leaf, examples[spec.arg.name])
        for leaf, spec in zip(leaves, specs, strict=True)
        if not isinstance(spec.arg, ConstantArgument)
    ]


def _input_types(inputs: list[tuple[Any, Any]], names: dict[tuple[int, int], str]) -> list[str]:
    """The --input flags that put back the names, which a .pt2 file does not keep."""
    import torch

    by_symbol: dict[str, str] = {}
    for leaf, example in inputs:
        for axis, size in enumerate(getattr(example, "shape", ())):
            if (id(leaf), axis) in names and str(size).isidentifier():
                by_symbol.setdefault(str(size), names[id(leaf), axis])
    return [
        _input_type(position, example, [by_symbol.get(str(size), "?") for size in example.shape])
        for position, (_, example) in enumerate(inputs)
        if by_symbol and isinstance(example, torch.Tensor)
    ]


def _input_type(key: int | str, tensor: Any, sizes: Sequence[object]) -> str:
    return f"{key}:{str(tensor.dtype).removeprefix('torch.')}[{','.join(map(str, sizes))}]"


def _script_leaves(name: str, argument: Any, kind: Any) -> Iterator[tuple[str, Any]]:
    """Each input that an argument becomes, under the name that docs/torchscript.md gives it."""
    import torch

    parts = kind.containedTypes()
    if isinstance(kind, torch.OptionalType):
        yield from () if argument is None else _script_leaves(name, argument, parts[0])
    elif isinstance(kind, torch.TupleType):
        for key, (item, part) in enumerate(zip(argument, parts, strict=True)):
            yield from _script_leaves(f"{name}_{key}", item, part)
    elif isinstance(kind, torch.ListType | torch.DictType) and argument:
        for key, item in argument.items() if isinstance(argument, Mapping) else enumerate(argument):
            yield from _script_leaves(f"{name}_{key}", item, parts[-1])
    elif isinstance(argument, torch.Tensor | int | float):
        yield name, torch.as_tensor(argument, dtype=torch.float64 if str(kind) == "float" else None)
    else:
        raise UsageError(f"no ONNX input can be like '{name}'; give the parameter a default")


def _script_inputs(module: Any, args: tuple[Any, ...]) -> list[tuple[int | str, Any]]:
    """Each input, by its position or, where only names tell what is there, by its name."""
    import torch

    formals = module.forward.schema.arguments[1:]
    if len(args) > len(formals):
        raise UsageError(f"the module takes {len(formals)} arguments, not {len(args)}")
    is_traced = isinstance(module, torch.jit.TopLevelTracedModule)
    inputs: list[tuple[int | str, Any]] = []
    has_gap = False
    for formal, argument in zip(formals, args, strict=False):
        if argument is None and formal.default_value is not None:
            raise UsageError(f"'{formal.name}' would take its default, not None; make that None")
        has_gap |= argument is None
        is_open = has_gap or any(
            word in str(formal.type) for word in ("List[", "Dict[", "Optional[")
        )
        for name, leaf in _script_leaves(formal.name, argument, formal.type):
            inputs.append((name if is_open and not is_traced else len(inputs), leaf))
    return inputs


def _writes_weights(program: Any) -> bool:
    def storage(node: Any) -> Any:
        value: Any = getattr(node, "meta", {}).get("val")
        return value.untyped_storage()._cdata if hasattr(value, "untyped_storage") else None

    nodes, given = program.graph.nodes, program.graph_signature.user_inputs
    weights = {
        storage(node) for node in nodes if node.op == "placeholder" and node.name not in given
    }
    writes = [
        node for node in nodes if hasattr(node.target, "_schema") and node.target._schema.is_mutable
    ]
    return any(
        storage(node.kwargs.get("out") or node.args[0]) in weights - {None} for node in writes
    )


def _save_program(program: Any, path: Path) -> None:
    import torch

    for name, weight in (program.state_dict | program.constants).items():
        # torch.export.save would drop the flag without a word.
        if isinstance(weight, torch.Tensor) and (weight.is_conj() or weight.is_neg()):
            raise UsageError(
                f"'{name}' is a lazy view; call resolve_conj() and resolve_neg() on it"
            )
    saved, unsaved = (
        {
            x.untyped_storage().data_ptr()
            for x in group.values()
            if isinstance(x, torch.Tensor) and x.layout == torch.strided
        }
        for group in (program.state_dict, program.constants)
    )
    if saved & unsaved - {0} and _writes_weights(program):
        raise UsageError(
            "the model writes to its state, and two of its tensors share memory; clone() one"
        )
    torch.export.save(program, path)


def _save(
    module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], shapes: Any, path: Path
) -> tuple[list[str], Callable[[], list[Any]]]:
    """Returns the --input flags for the file, and what gives the model's inputs."""
    import torch
    from torch.utils import _pytree as pytree

    if isinstance(module, torch.export.ExportedProgram | torch.jit.ScriptModule) and shapes:
        raise UsageError("the module is already exported; save it, and use convert(inputs=...)")
    if isinstance(module, torch.export.ExportedProgram):
        _save_program(module, path)
        return [], lambda: [leaf for leaf, _ in _inputs(module, args, kwargs)]
    if isinstance(module, torch.jit.ScriptModule):
        if kwargs:
            raise UsageError("give a TorchScript module its inputs by position, in `args`")
        torch.jit.save(module, path)
        keyed = _script_inputs(module, args)
        return [_input_type(key, x, x.shape) for key, x in keyed], lambda: [x for _, x in keyed]

    if hasattr(shapes, "dynamic_shapes"):  # A ShapesCollection, which goes by identity.
        shapes = shapes.dynamic_shapes(module, args, kwargs)
    args, kwargs = _copies((args, kwargs))
    unnamed = pytree.tree_map_only(str, lambda _: torch.export.Dim.DYNAMIC, shapes)
    try:
        with state_kept(module):
            program = torch.export.export(
                module, args, kwargs, dynamic_shapes=unnamed, strict=False
            )
    except RuntimeError as error:
        if "transformers.cache_utils" in str(error):
            error.add_note("opsmith: to return no cache, load the model with use_cache=False")
        raise
    _save_program(program, path)
    by_name = dict(inspect.signature(module.forward).bind(*args, **kwargs).arguments)
    names = {(tensor, axis): name for tensor, axis, name in _axis_names(by_name, shapes)}
    inputs = _inputs(program, args, kwargs)
    return _input_types(inputs, names), lambda: [leaf for leaf, _ in inputs]


def _copies(tree: Any) -> Any:
    """Given one tensor for two arguments, torch.export would read only one of the inputs."""
    import torch
    from torch.utils import _pytree as pytree

    def copy(tensor: Any) -> Any:
        result = tensor.detach().clone()
        if tensor.layout != torch.strided or result.stride() == tensor.stride():
            return result
        return deepcopy(tensor.detach())  # It keeps the strides, which decide what is a view.

    return pytree.tree_map_only(torch.Tensor, copy, tree)


def export(
    model: Any,
    args: Any,
    f: StrPath | IO[bytes],
    *,
    kwargs: Mapping[str, Any] | None = None,
    opset_version: int | None = None,
    dynamic_shapes: Any = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    verify: bool = False,
    **options: Unpack[SharedOptions],
) -> Result:
    """Writes a torch.nn.Module as ONNX. The arguments are named as in torch.onnx.export.

    With `verify`, `f` is written only if ONNX Runtime agrees with eager PyTorch on `args`.
    """
    if verify and (options.get("cut_from") or options.get("cut_at")):
        raise UsageError("PyTorch cannot run a part of a model; leave out `verify` or the cut")
    args, kwargs = args if isinstance(args, tuple) else (args,), dict(kwargs or {})
    with tempfile.TemporaryDirectory(prefix="opsmith-") as folder:
        source, draft = Path(folder, "model.pt2"), Path(folder, "model.onnx")
        types, inputs = _save(model, args, kwargs, dynamic_shapes, source)
        flags = {
            **options,
            "opset": opset_version,
            "input_names": input_names,
            "output_names": output_names,
            "inputs": types,
        }
        if verify:
            convert_quietly(source, draft, flags)
            compare(
                draft, model, _copies(args), _copies(kwargs), inputs(), options.get("fp16", False)
            )
        if isinstance(f, str | os.PathLike):
            result = convert_quietly(source, f, flags)
        else:
            result = convert_quietly(source, draft, flags)
            if result.external_data:
                raise UsageError(
                    "the model needs a second file for its weights; give `f` as a path"
                )
            with draft.open("rb") as written:
                shutil.copyfileobj(written, f)
            result = dataclasses.replace(result, path=None)
    warn_caller(result)
    return result
