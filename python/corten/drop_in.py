"""onnxruntime's functions, and standing in for it when other libraries import it."""

import importlib.util
import sys
from types import ModuleType
from typing import Any

from corten import errors
from corten.session import CPU

# The release whose interface this follows. Libraries compare it with those that they need.
_ONNXRUNTIME_VERSION = "1.24.0"
_ERRORS = {
    "Fail": errors.Error,
    "RuntimeException": errors.Error,
    "InvalidArgument": errors.InvalidArgument,
    "InvalidGraph": errors.InvalidModel,
    "InvalidProtobuf": errors.InvalidModel,
    "NoSuchFile": errors.FileError,
    "NotImplemented": errors.Unsupported,
}


def get_available_providers() -> list[str]:
    """Return the CPU's provider, which is the only one."""
    return [CPU]


def get_device() -> str:
    """Return "CPU"."""
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """Do nothing: Corten prints nothing."""


def disable_telemetry_events() -> None:
    """Do nothing: Corten opens no socket."""


def _module(name: str, contents: dict[str, Any], folders: list[str]) -> ModuleType:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = folders
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(contents)
    return module


def replace_onnxruntime() -> None:
    """Make `import onnxruntime` give Corten in this process. Call it before that import.

    If onnxruntime is installed, its Python tools, such as onnxruntime.quantization, still load.
    """
    import corten

    if (present := sys.modules.get("onnxruntime")) is not None:
        if present.InferenceSession is corten.InferenceSession:
            return
        raise errors.Error(
            "onnxruntime is already imported; call replace_onnxruntime() before that"
        )
    installed = importlib.util.find_spec("onnxruntime")
    folders = list(installed.submodule_search_locations or []) if installed else []
    names = {name: getattr(corten, name) for name in corten.__all__}
    parts = ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection")
    capi = {part: _module(f"onnxruntime.capi.{part}", names | _ERRORS, []) for part in parts}
    more = {"capi": _module("onnxruntime.capi", capi, []), "__version__": _ONNXRUNTIME_VERSION}
    _module("onnxruntime", names | more, folders)
