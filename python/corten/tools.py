"""Compiling, timing and checking models. Each report is the dict that `--json` prints."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from corten import _corten
from corten.errors import InvalidArgument
from corten.options import Precision

StrPath = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]
Feeds = Mapping[str, Any]
Report = dict[str, Any]


def _parse(text: str) -> Report:
    import json

    return dict(json.loads(text))


def _options(shapes: Shapes | None, precision: Precision) -> _corten.ModelOptions:
    return _corten.ModelOptions(dict(shapes or {}), True, precision, 0, [])


def _is_second(name: str, value: str, choices: tuple[str, str]) -> bool:
    if value not in choices:
        raise InvalidArgument(f"{name} is {value!r}; expected {choices[0]!r} or {choices[1]!r}")
    return value == choices[1]


def show_config() -> str:
    """Return what `corten info` prints: the machine, threads, instruction set and build."""
    return _corten.show_config()


def topology() -> Report:
    """Return the machine's cores and caches, and the part of them that this process may use."""
    return _parse(_corten.topology())


def wipe_cache() -> None:
    """Evict the data in every cache of every core that this process may use."""
    _corten.wipe_cache()


def release_cache_wipe() -> None:
    """Free the buffer that wipe_cache keeps."""
    _corten.release_cache_wipe()


def compile(
    source: StrPath,
    target: StrPath,
    shapes: Shapes | None = None,
    *,
    precision: Precision = "f32",
    samples: Iterable[Feeds] | None = None,
    max_error: float | None = None,
    threads: int = 0,
    progress: Callable[[float], object] | None = None,
) -> Report | None:
    """Write a compiled file, which InferenceSession opens at once.

    `shapes` fixes dynamic axes by input name; a size of -1 leaves its axis dynamic. With `samples`
    and `max_error`, each layer's precision is chosen, and the choice is returned. `progress` is
    then given the share of the work that is done.
    """
    options = _options(shapes, precision)
    if samples is None and max_error is None:
        _corten.compile(source, target, options)
        return None
    if samples is None or max_error is None:
        raise InvalidArgument("samples and max_error need each other")
    feeds = [dict(sample) for sample in samples]
    return _parse(_corten.tune(source, target, options, feeds, max_error, threads, progress))


def bench(
    model: StrPath,
    inputs: Feeds | None = None,
    *,
    shapes: Shapes | None = None,
    precision: Precision = "f32",
    threads: int = 0,
    mode: Literal["latency", "throughput"] = "latency",
    streams: int = 0,
    cache: Literal["warm", "cold"] = "warm",
    rate: float = 0,
    seconds: float = 3,
    iterations: int = 0,
) -> Report:
    """Time a model, as `corten bench` does. Inputs that are not given are made, in `shapes`."""
    throughput = _is_second("mode", mode, ("latency", "throughput")) or streams > 0
    options = _options(shapes, precision)
    workload = _corten.Workload(model, options, dict(inputs or {}), threads, throughput, streams)
    cold = _is_second("cache", cache, ("warm", "cold"))
    return _parse(_corten.bench(workload, _corten.TimingOptions(seconds, iterations, cold, rate)))


def profile(
    model: StrPath,
    inputs: Feeds | None = None,
    *,
    shapes: Shapes | None = None,
    precision: Precision = "f32",
    threads: int = 0,
    cache: Literal["warm", "cold"] = "warm",
    seconds: float = 1,
    iterations: int = 0,
    trace: StrPath | None = None,
    html: StrPath | None = None,
) -> Report:
    """Time each step, as `corten profile` does, and write a trace and a page if they are named."""
    options = _options(shapes, precision)
    workload = _corten.Workload(model, options, dict(inputs or {}), threads, False, 0)
    cold = _is_second("cache", cache, ("warm", "cold"))
    timing = _corten.TimingOptions(seconds, iterations, cold, 0)
    return _parse(_corten.profile(workload, timing, trace, html))


def check(
    model: StrPath,
    inputs: Feeds | None = None,
    *,
    shapes: Shapes | None = None,
    precision: Precision = "f32",
    tolerance: float | None = None,
) -> Report:
    """Compare the answers of every kernel level, as `corten check` does."""
    workload = _corten.Workload(model, _options(shapes, precision), dict(inputs or {}), 0, False, 0)
    return _parse(_corten.check(workload, tolerance))
