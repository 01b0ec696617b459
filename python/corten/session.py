"""InferenceSession, named as in onnxruntime."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from corten import _corten
from corten.binding import IOBinding, OrtValue, onnx_type_name
from corten.errors import FileError, InvalidArgument
from corten.options import Precision, RunOptions, SessionOptions
from corten.state import State

CPU = "CPUExecutionProvider"
Providers = Sequence[str | tuple[str, Mapping[str, Any]]]
# In the order of the C++ PortKind.
_KINDS = ("tensor({})", "seq(tensor({}))", "optional(tensor({}))", "optional(seq(tensor({})))")


class NodeArg(NamedTuple):
    """An input or output. A dynamic size is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    """What a model file says of itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_args(ports: list[tuple[str, str, list[int | str | None], int]]) -> list[NodeArg]:
    return [
        NodeArg(name, _KINDS[kind].format(onnx_type_name(dtype)), [] if kind else shape)
        for name, dtype, shape, kind in ports
    ]


def _check_providers(providers: Providers | None, options: Sequence[Any] | None) -> None:
    names = [entry if isinstance(entry, str) else entry[0] for entry in providers or [CPU]]
    if CPU not in names:
        raise InvalidArgument(f"providers is {providers!r}; expected a list with '{CPU}'")
    if options and len(options) != len(names):
        raise InvalidArgument(f"got {len(options)} provider_options for {len(names)} providers")


def _absolute(path: str | os.PathLike[str]) -> str:
    # Unlike os.path.abspath, this keeps "link/.." as the system reads it.
    return os.fspath(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _stamp(source: bytes | str) -> tuple[int, int] | None:
    if isinstance(source, bytes) or not os.access(source, os.F_OK):
        return None
    status = os.stat(source)
    return status.st_size, status.st_mtime_ns


class InferenceSession(_corten.Session):
    """A loaded model. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        precision: Precision | None = None,
        disabled_optimizers: Iterable[str] | None = None,
        enable_fallback: bool = True,
    ) -> None:
        """Load an ONNX file or a compiled one. `providers`, if given, must include the CPU's.

        `precision` replaces that of `sess_options`. The last two arguments have no effect.
        """
        _check_providers(providers, provider_options)
        if not isinstance(path_or_bytes, (bytes, str, os.PathLike)):
            raise TypeError(f"expected a path or bytes, got {type(path_or_bytes).__name__}")
        self._options = copy.copy(sess_options or SessionOptions())
        self._options.precision = precision or self._options.precision
        self._source = (
            path_or_bytes if isinstance(path_or_bytes, bytes) else _absolute(path_or_bytes)
        )
        self._stamp = _stamp(self._source)
        self._variants: dict[frozenset[str], _corten.Session] = {}
        super().__init__(
            path_or_bytes, self._options._for_model(), self._options.intra_op_num_threads
        )

    @property
    def _model_path(self) -> str | None:
        """Libraries that wrap onnxruntime read this."""
        return None if isinstance(self._source, bytes) else str(self._source)

    def _unchanged_source(self) -> bytes | str:
        if _stamp(self._source) != self._stamp:
            raise FileError(f"'{self._model_path}' has changed since the session was made")
        return self._source

    def _variant_for(self, feeds: Mapping[str, Any]) -> _corten.Session | None:
        """Return the model with the initializers that are fed as inputs. `run` calls this."""
        names = frozenset(port[0] for port in self._overridable() if port[0] in feeds)
        if not names:
            return None
        variant = self._variants.get(names) or _corten.Session(
            self._unchanged_source(),
            self._options._for_model(names),
            self._options.intra_op_num_threads,
        )
        self._variants = {names: variant}  # each holds all the weights
        return variant

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model's path, or its bytes if it was made from those."""
        return vars(self) | {"_source": self._unchanged_source(), "_variants": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        super().__init__(
            self._unchanged_source(), self._options._for_model(), self._options.intra_op_num_threads
        )

    def new_state(self, outputs: Mapping[str, str]) -> State:
        """Start a stream of calls in which each of these inputs gets its output's last value."""
        return State(_corten.Context(self), outputs)

    def io_binding(self) -> IOBinding:
        """Return an empty set of inputs and outputs, for run_with_iobinding."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Run on the bound inputs. Outputs that were bound to memory are written there."""
        iobinding._run(self, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with each array in an OrtValue."""
        return [OrtValue(y) for y in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Run on a new thread, which then calls `callback(outputs, user_data, error_text)`."""
        import threading

        def work(feeds: dict[str, Any]) -> None:
            try:
                outputs, error = self.run(output_names, feeds, run_options), ""
            except Exception as failure:
                outputs, error = [], str(failure)
            callback(outputs, user_data, error)

        threading.Thread(target=work, args=(dict(input_feed),)).start()

    def get_inputs(self) -> list[NodeArg]:
        """Return the inputs that a run must be given."""
        return _node_args(self._inputs())

    def get_outputs(self) -> list[NodeArg]:
        """Return the outputs, in the order that a run gives them."""
        return _node_args(self._outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return the weights that a run may be given instead. The first such run loads again."""
        return _node_args(self._overridable())

    def get_modelmeta(self) -> ModelMetadata:
        """Return what the file says of itself."""
        fields, properties = self._metadata()
        names = ("producer_name", "graph.name", "domain", "doc_string", "graph.doc_string")
        producer, graph, domain, description, graph_description = (fields.get(n, "") for n in names)
        version = int(fields.get("model_version", 2**63 - 1))
        return ModelMetadata(
            producer, graph, domain, description, graph_description, version, properties
        )

    def get_session_options(self) -> SessionOptions:
        """Return a copy of the options that the session was made with."""
        return copy.copy(self._options)

    def get_providers(self) -> list[str]:
        """Return the CPU's provider, which is the only one."""
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Return its options, of which there are none."""
        return {CPU: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Raise an error unless the CPU's provider is among them."""
        _check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """Do nothing: there is no other provider to fall back to."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """Return no file name. See corten.profile."""
        return ""
