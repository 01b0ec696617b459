"""InferenceSession and its options, named as in onnxruntime."""

from __future__ import annotations

import enum
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from corten import _corten
from corten.errors import InvalidArgument
from corten.state import State

_CPU = "CPUExecutionProvider"
# In the order of the C++ PortKind.
_KINDS = ("tensor({})", "seq(tensor({}))", "optional(tensor({}))", "optional(seq(tensor({})))")


def _onnx_name(dtype: str) -> str:
    others = {
        "float32": "float",
        "float64": "double",
        "float4_e2m1fn": "float4e2m1",
        "float8_e8m0fnu": "float8e8m0",
    }
    return others.get(dtype, dtype.replace("_", ""))


class GraphOptimizationLevel(enum.IntEnum):
    """Corten optimises fully at every level but ORT_DISABLE_ALL."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class SessionOptions:
    """Settings that are read when a session is made."""

    __slots__ = ("graph_optimization_level", "intra_op_num_threads")

    def __init__(self) -> None:
        self.intra_op_num_threads: int = 0
        """Threads for one call, the caller's included. 0 is one per usable physical core."""
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL


class NodeArg(NamedTuple):
    """An input or output. A dynamic size is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]


def _node_args(ports: list[tuple[str, str, list[int | str | None], int]]) -> list[NodeArg]:
    return [
        NodeArg(name, _KINDS[kind].format(_onnx_name(dtype)), [] if kind else shape)
        for name, dtype, shape, kind in ports
    ]


class InferenceSession:
    """A loaded model. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
    ) -> None:
        """Load an ONNX file or a compiled one. `providers`, if given, must include the CPU's."""
        names = [entry if isinstance(entry, str) else entry[0] for entry in providers or [_CPU]]
        if _CPU not in names:
            raise InvalidArgument(f"providers is {providers!r}; expected a list with '{_CPU}'")
        options = sess_options or SessionOptions()
        threads = options.intra_op_num_threads
        optimize = int(options.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL
        if isinstance(path_or_bytes, bytes):
            self._session = _corten.Session.from_bytes(path_or_bytes, threads, optimize)
        elif isinstance(path_or_bytes, (str, os.PathLike)):
            self._session = _corten.Session.from_path(path_or_bytes, threads, optimize)
        else:
            raise TypeError(f"expected a path or bytes, got {type(path_or_bytes).__name__}")

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
    ) -> list[Any]:
        """Return the named outputs, or all of them, as new arrays. It releases the GIL.

        A sequence is a list of arrays, and an absent optional value is None.
        """
        if run_options is not None:
            raise InvalidArgument("run_options is not supported; expected None")
        feeds = input_feed if type(input_feed) is dict else dict(input_feed)
        return self._session.run(output_names, feeds)

    def new_state(self, outputs: Mapping[str, str]) -> State:
        """Start a stream of calls in which each of these inputs gets its output's last value."""
        return State(_corten.Context(self._session), outputs)

    def get_inputs(self) -> list[NodeArg]:
        """Return the inputs that a run must be given."""
        return _node_args(self._session.inputs())

    def get_outputs(self) -> list[NodeArg]:
        """Return the outputs, in the order that a run gives them."""
        return _node_args(self._session.outputs())
