"""Corten runs ONNX models on CPUs. Its interface follows onnxruntime's."""

from corten import _corten
from corten.binding import IOBinding, OrtValue
from corten.drop_in import (
    disable_telemetry_events,
    get_available_providers,
    get_device,
    replace_onnxruntime,
    set_default_logger_severity,
)
from corten.errors import (
    Cancelled,
    Error,
    FileError,
    InvalidArgument,
    InvalidModel,
    OutOfMemory,
    ShapeError,
    Unsupported,
)
from corten.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from corten.session import InferenceSession, ModelMetadata, NodeArg
from corten.state import State
from corten.tools import (
    bench,
    check,
    compile,
    profile,
    release_cache_wipe,
    show_config,
    topology,
    wipe_cache,
)

__all__ = [
    "Cancelled",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "OutOfMemory",
    "RunOptions",
    "SessionOptions",
    "ShapeError",
    "State",
    "Unsupported",
    "bench",
    "check",
    "compile",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "profile",
    "release_cache_wipe",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "show_config",
    "topology",
    "wipe_cache",
]

__version__: str = _corten.version
get_all_providers = get_available_providers
set_default_logger_verbosity = set_default_logger_severity
