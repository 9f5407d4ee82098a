"""Runs the CLI with --json."""

import json
import os
import subprocess
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from opsmith._errors import (
    ConversionWarning,
    Diagnostic,
    InternalError,
    RefusedError,
    UnavailableError,
    UsageError,
)
from opsmith._programs import program

StrPath = str | os.PathLike[str]


class SharedOptions(TypedDict, total=False):
    """Each is the CLI's flag of that name. None leaves it out."""

    ir_version: int | None
    fp16: bool
    int32: bool
    cut_from: Sequence[str]
    cut_at: Sequence[str]
    avoid_ops: Sequence[str]
    external_data: Literal["auto", "always", "never"] | bool
    metadata: Mapping[str, str]
    warnings_as_errors: bool
    simplify: bool
    rules: Sequence[StrPath]
    keep_ops: Sequence[str]
    aten_fallback: bool
    server: str | None


class Options(SharedOptions, total=False):
    opset: int | None
    inputs: Sequence[str]
    method: str | None
    input_names: Sequence[str] | None
    output_names: Sequence[str] | None


@dataclass(frozen=True)
class Result:
    path: Path | None  # None for a file object.
    external_data: Path | None
    opset: int
    ir_version: int
    node_count: int
    weight_bytes: int
    warnings: tuple[Diagnostic, ...]


_SINGULAR_FLAGS = {"inputs": "input", "avoid_ops": "avoid_op", "keep_ops": "keep_op"}
_COMMA_LISTS = {"input_names", "output_names", "cut_from", "cut_at", "avoid_ops"}
_ERRORS = {1: RefusedError, 2: UsageError, 3: UnavailableError}


def _texts(option: str, value: Any) -> list[str]:
    if option == "external_data" and isinstance(value, bool):  # As torch.onnx.export takes it.
        return ["always" if value else "never"]
    if isinstance(value, Mapping):
        if any("=" in str(key) for key in value):
            raise UsageError("a metadata key cannot hold '='; choose another")
        return [f"{key}={text}" for key, text in value.items()]
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
    texts = [os.fspath(item) if isinstance(item, os.PathLike) else str(item) for item in items]
    if option not in _COMMA_LISTS or not texts:
        return texts
    return [",".join(text.replace("\\", "\\\\").replace(",", "\\,") for text in texts)]


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for option, value in options.items():
        if option not in Options.__optional_keys__:
            known = ", ".join(sorted(Options.__optional_keys__))
            raise TypeError(f"opsmith has no option '{option}'; it has {known}")
        flag = "--" + _SINGULAR_FLAGS.get(option, option).replace("_", "-")
        if Options.__annotations__[option] is bool:
            yield from [flag] if value else []
        elif value is not None:
            for text in _texts(option, value):
                yield from (flag, text)


def _file(path: StrPath) -> str:
    """Keeps a name that starts with a dash from being read as a flag or a pipe."""
    name = os.fspath(path)
    return os.path.join(os.curdir, name) if name.startswith("-") else name


def _run(*arguments: str) -> dict[str, Any]:
    done = subprocess.run(
        [program("opsmith"), *arguments, "--json"], stdin=subprocess.DEVNULL, capture_output=True
    )
    text = done.stderr.decode(errors="replace").strip().removeprefix("error: ")
    if not done.stdout:
        raise InternalError(f"opsmith ended with status {done.returncode}: {text}")
    report: dict[str, Any] = json.loads(done.stdout)
    if done.returncode != 0:
        raise _ERRORS.get(done.returncode, InternalError)(text, _diagnostics(report["errors"]))
    return report


def _diagnostics(entries: list[dict[str, Any]]) -> tuple[Diagnostic, ...]:
    return tuple(Diagnostic(**entry) for entry in entries)


def convert_quietly(model: StrPath, output: StrPath | None, options: Mapping[str, Any]) -> Result:
    destination = [] if output is None else ["--output", _file(output)]
    report = _run("convert", _file(model), *destination, *_flags(options))
    return Result(
        path=Path(report["output"] if output is None else output),
        external_data=Path(report["external_data"]) if report["external_data"] else None,
        warnings=_diagnostics(report["warnings"]),
        **report["statistics"],
    )


def warn_caller(result: Result) -> None:
    for warning in result.warnings:
        warnings.warn(f"{warning.message} [{warning.code}]", ConversionWarning, stacklevel=3)


def convert(model: StrPath, output: StrPath | None = None, **options: Unpack[Options]) -> Result:
    """Converts a .pt2, TorchScript, ONNX or native file. `output` defaults to MODEL.onnx."""
    result = convert_quietly(model, output, options)
    warn_caller(result)
    return result


def inspect(model: StrPath, **options: Unpack[Options]) -> dict[str, Any]:
    """The model's inputs, outputs, operators and opsets, as in `opsmith inspect --json`."""
    inspection: dict[str, Any] = _run("inspect", _file(model), *_flags(options))["inspection"]
    return inspection
