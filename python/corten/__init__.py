"""Corten runs ONNX models on CPUs. Its interface follows onnxruntime's."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from corten import _corten
from corten.errors import (
    Error,
    FileError,
    InvalidArgument,
    InvalidModel,
    OutOfMemory,
    ShapeError,
    Unsupported,
)
from corten.session import GraphOptimizationLevel, InferenceSession, NodeArg, SessionOptions
from corten.state import State

__all__ = [
    "Error",
    "FileError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "NodeArg",
    "OutOfMemory",
    "SessionOptions",
    "ShapeError",
    "State",
    "Unsupported",
    "compile",
    "show_config",
]

__version__: str = _corten.version


def show_config() -> str:
    """Return what `corten info` prints: the machine, threads, instruction set and build."""
    return _corten.show_config()


def compile(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> None:
    """Write a compiled file, which InferenceSession opens at once.

    `shapes` fixes dynamic axes by input name; a size of -1 leaves its axis dynamic.
    """
    _corten.compile(source, target, dict(shapes or {}))
