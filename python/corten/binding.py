"""OrtValue and IOBinding, as in onnxruntime. On a CPU, a value is a NumPy array."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from corten import _corten
from corten.errors import InvalidArgument

if TYPE_CHECKING:
    from numpy.typing import NDArray

# By their numbers in ONNX's TensorProto.DataType.
_NUMBERED = {
    1: "f4",
    2: "u1",
    3: "i1",
    4: "u2",
    5: "i2",
    6: "i4",
    7: "i8",
    9: "?",
    10: "f2",
    11: "f8",
    12: "u4",
    13: "u8",
}


def onnx_type_name(dtype: str) -> str:
    """Return ONNX's name for a NumPy type."""
    others = {
        "float32": "float",
        "float64": "double",
        "float4_e2m1fn": "float4e2m1",
        "float8_e8m0fnu": "float8e8m0",
    }
    return others.get(dtype, dtype.replace("_", ""))


def _dtype(element_type: Any) -> np.dtype[Any]:
    return np.dtype(_NUMBERED.get(element_type, element_type))


def _expect_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise InvalidArgument(f"the device is '{device_type}'; expected 'cpu'")


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> NDArray[Any]:
    size = math.prod(shape) * _dtype(element_type).itemsize
    if size > 0 and not address:
        raise InvalidArgument(f"a tensor of shape {list(shape)} was given a null pointer")
    memory: Any = (ctypes.c_byte * size).from_address(address) if size > 0 else bytearray()
    return np.frombuffer(memory, _dtype(element_type)).reshape(tuple(shape))


class OrtValue:
    """A view of an array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        """Share an array's memory."""
        _expect_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        """Make zeros of a NumPy type, or of ONNX's type of this number."""
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype(element_type)), device_type)

    def numpy(self) -> NDArray[Any]:
        """Return the array itself."""
        return self._array

    def update_inplace(self, array: NDArray[Any]) -> None:
        """Copy in the elements of an array of the same shape and type."""
        np.copyto(self._array, array.reshape(self._array.shape), casting="no")

    def shape(self) -> list[int]:
        """Return its sizes."""
        return list(self._array.shape)

    def data_type(self) -> str:
        """Return a name such as "tensor(float)"."""
        return f"tensor({onnx_type_name(self._array.dtype.name)})"

    def data_ptr(self) -> int:
        """Return the address of its first element."""
        return self._array.ctypes.data

    def device_name(self) -> str:
        """Return "cpu"."""
        return "cpu"

    def is_tensor(self) -> bool:
        """Return False for a sequence or an absent value."""
        return isinstance(self._array, np.ndarray)

    def has_value(self) -> bool:
        """Return False for an absent optional value."""
        return self._array is not None

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()


class IOBinding:
    """Inputs and outputs that are set once, for many calls. No bound array is copied."""

    def __init__(self, session: _corten.Session) -> None:
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, NDArray[Any] | None] = {}
        self._results: list[Any] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Bind an input to an array."""
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Bind an input to a value."""
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Bind an input to memory that the caller keeps alive."""
        _expect_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Bind an output to such memory or, without a pointer, to a new array for each call."""
        _expect_cpu(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise InvalidArgument(f"output '{name}' has a pointer, so it needs a type and a shape")
        else:
            self._outputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Bind an output to a value of its type and shape."""
        array = ortvalue.numpy()
        if not (array.flags.writeable and array.dtype.isnative and array.dtype.kind in "biuf"):
            raise InvalidArgument(f"output '{name}' needs a writable array of a native NumPy type")
        self._outputs[name] = array

    def get_outputs(self) -> list[OrtValue]:
        """Return the last call's outputs, in the order they were bound."""
        return [OrtValue(result) for result in self._results]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Return copies of them."""
        return [None if result is None else result.copy() for result in self._results]

    def clear_binding_inputs(self) -> None:
        """Forget the inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forget the outputs."""
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """Do nothing: calls are synchronous."""

    synchronize_outputs = synchronize_inputs

    def _run(self, session: _corten.Session, options: _corten.RunOptions | None) -> None:
        if not self._outputs:
            raise InvalidArgument("no output is bound")
        targets = {name: array for name, array in self._outputs.items() if array is not None}
        self._results = session._run_into(list(self._outputs), self._inputs, options, targets)
