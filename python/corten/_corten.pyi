import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

_Path: TypeAlias = str | os.PathLike[str]
_Ports: TypeAlias = list[tuple[str, str, list[int | str | None], int]]

version: str

class ModelOptions:
    def __init__(
        self,
        shapes: Mapping[str, Sequence[int]],
        optimize: bool,
        precision: str,
        memory_limit: int,
        overridden: list[str],
        /,
    ) -> None: ...

class RunOptions:
    terminate: bool

class Session:
    def __init__(self, source: _Path | bytes, options: ModelOptions, threads: int, /) -> None: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the named outputs, or all of them, as new arrays. It releases the GIL."""
    def _run_into(
        self,
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        options: RunOptions | None,
        targets: dict[str, NDArray[Any]],
        /,
    ) -> list[Any]: ...
    def _inputs(self) -> _Ports: ...
    def _outputs(self) -> _Ports: ...
    def _overridable(self) -> _Ports: ...
    def _metadata(self) -> tuple[dict[str, str], dict[str, str]]: ...

class Context:
    def __init__(self, session: Session, /) -> None: ...
    def run(
        self, names: Sequence[str] | None, feeds: Mapping[str, Any], options: RunOptions | None, /
    ) -> list[Any]: ...
    def bind_state(self, input: str, output: str, initial: ArrayLike | None, /) -> None: ...
    def state(self, input: str, /) -> NDArray[Any]: ...

class Workload:
    def __init__(
        self,
        path: _Path,
        options: ModelOptions,
        feeds: dict[str, Any],
        threads: int,
        throughput: bool,
        streams: int,
        /,
    ) -> None: ...

class TimingOptions:
    def __init__(self, seconds: float, iterations: int, cold: bool, rate: float, /) -> None: ...

def show_config() -> str: ...
def topology() -> str: ...
def wipe_cache() -> None: ...
def release_cache_wipe() -> None: ...
def compile(source: _Path, target: _Path, options: ModelOptions, /) -> None: ...
def tune(
    source: _Path,
    target: _Path,
    options: ModelOptions,
    samples: list[dict[str, Any]],
    max_error: float,
    threads: int,
    progress: Callable[[float], object] | None,
    /,
) -> str: ...
def bench(workload: Workload, options: TimingOptions, /) -> str: ...
def profile(
    workload: Workload, options: TimingOptions, trace: _Path | None, page: _Path | None, /
) -> str: ...
def check(workload: Workload, tolerance: float | None, /) -> str: ...
