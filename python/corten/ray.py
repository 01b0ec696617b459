"""Batch inference on Ray Data. It needs the extra `corten[ray]`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from corten.errors import InvalidArgument
from corten.options import SessionOptions
from corten.session import InferenceSession
from corten.tools import topology


def _assigned_threads() -> int:
    context = ray.get_runtime_context()
    is_worker = ray.is_initialized() and (context.get_actor_id() or context.get_task_id())
    if not is_worker:
        return 0
    return max(
        1, min(int(context.get_assigned_resources().get("CPU", 1)), int(topology()["threads"]))
    )


class Predictor:
    """A class for `Dataset.map_batches`. Each worker loads the model once, on the CPUs Ray gave it.

    Give it a compiled file that every machine can reach: the workers of one then share its pages.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        inputs: Mapping[str, str] | None = None,
        outputs: Sequence[str] | None = None,
    ) -> None:
        """`inputs` gives the column for each input that is not in the column of its own name."""
        options = SessionOptions()
        options.intra_op_num_threads = _assigned_threads()
        self.session = InferenceSession(model, options)
        self._columns = {port.name: port.name for port in self.session.get_inputs()} | dict(
            inputs or {}
        )
        self._outputs = list(outputs or (port.name for port in self.session.get_outputs()))

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Return the columns that are not inputs, and one for each output."""
        feeds = {name: self._read(batch, column) for name, column in self._columns.items()}
        kept = {name: rows for name, rows in batch.items() if name not in self._columns.values()}
        if clashes := sorted(kept.keys() & self._outputs):
            raise InvalidArgument(f"the outputs {clashes} would replace columns of those names")
        return kept | dict(zip(self._outputs, self.session.run(self._outputs, feeds), strict=True))

    @staticmethod
    def _read(batch: Mapping[str, NDArray[Any]], column: str) -> NDArray[Any]:
        if column not in batch:
            raise InvalidArgument(f"there is no column '{column}'; the batch has {list(batch)}")
        rows = batch[column]
        if rows.dtype != object:
            return rows
        if len({np.shape(row) for row in rows}) > 1:  # Parquet's lists come as an array of arrays
            raise InvalidArgument(f"the rows of column '{column}' differ in length; pad them")
        return np.stack(list(rows))
