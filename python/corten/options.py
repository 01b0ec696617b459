"""Options, named as in onnxruntime. docs/python.md lists those that have no effect."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any, Literal

from corten import _corten
from corten.errors import InvalidArgument

Precision = Literal["f32", "bf16", "int8"]


class GraphOptimizationLevel(enum.IntEnum):
    """Corten optimises fully at every level but ORT_DISABLE_ALL."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """It has no effect: steps run one after another, each on all the threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """It has no effect."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgument(f"there is no configuration entry '{key}'")
    return entries[key]


class SessionOptions:
    """Settings that are read when a session is made."""

    def __init__(self) -> None:
        vars(self).update(
            inter_op_num_threads=0,
            execution_mode=ExecutionMode.ORT_SEQUENTIAL,
            execution_order=ExecutionOrder.DEFAULT,
            enable_cpu_mem_arena=True,
            enable_mem_pattern=True,
            enable_mem_reuse=True,
            enable_profiling=False,
            profile_file_prefix="onnxruntime_profile_",
            optimized_model_filepath="",
            log_severity_level=-1,
            log_verbosity_level=0,
            logid="",
            use_deterministic_compute=False,
            use_per_session_threads=True,
            intra_op_num_threads=0,
            graph_optimization_level=GraphOptimizationLevel.ORT_ENABLE_ALL,
            precision="f32",
            memory_limit=0,
            _entries={},
            _axes={},
        )

    intra_op_num_threads: int
    """Threads for one call, the caller's included. 0 is one per usable physical core."""
    graph_optimization_level: GraphOptimizationLevel
    precision: Precision
    """The arithmetic of a float model's products."""
    memory_limit: int
    """The most bytes that the weights may take, and the most that each call may. 0 is no limit."""
    _entries: dict[str, str]
    _axes: dict[str, list[int]]

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)  # a misspelt option is an error
        super().__setattr__(name, value)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keep an entry. None has an effect."""
        self._entries = self._entries | {key: value}

    def get_session_config_entry(self, key: str) -> str:
        """Return an entry that was added."""
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fix the size of the inputs' axes of this name."""
        self._axes = self._axes | {name: [size]}

    def _for_model(self, overridden: Iterable[str] = ()) -> _corten.ModelOptions:
        optimize = int(self.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL
        return _corten.ModelOptions(
            self._axes, optimize, self.precision, self.memory_limit, list(overridden)
        )


class RunOptions(_corten.RunOptions):
    """Settings for calls. Only `terminate` has an effect."""

    def __init__(self) -> None:
        super().__init__()
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Keep an entry. None has an effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """Return an entry that was added."""
        return _entry(self._entries, key)
