"""The exceptions that Corten raises."""


class Error(RuntimeError):
    """The base of them all."""


class InvalidArgument(Error, ValueError):
    """A wrong name, type, option or value."""


class ShapeError(InvalidArgument):
    """Sizes that do not fit together."""


class InvalidModel(Error):
    """A damaged file, or one that breaks the ONNX rules."""


class Unsupported(Error, NotImplementedError):
    """A valid model or request that Corten cannot serve."""


class FileError(Error, OSError):
    """A file that cannot be read or written."""


class OutOfMemory(Error):
    """Memory or threads ran out."""


class Cancelled(Error):
    """A call that RunOptions.terminate has stopped."""
