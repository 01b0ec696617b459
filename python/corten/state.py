"""Running a model step by step, with some of its outputs fed back to its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from corten import _corten

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class State(Mapping[str, "NDArray[Any]"]):
    """One stream of calls, made by InferenceSession.new_state. It serves one thread at a time.

    Indexing it by an input's name gives a copy of that state, and assigning replaces it.
    """

    def __init__(self, context: _corten.Context, outputs: Mapping[str, str]) -> None:
        self._context = context
        self._outputs = dict(outputs)
        self.reset()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: _corten.RunOptions | None = None,
    ) -> list[Any]:
        """As InferenceSession.run, without the inputs and outputs that are state."""
        return self._context.run(output_names, input_feed, run_options)

    def reset(self) -> None:
        """Make each state zeros. An axis that grows has size 0, and other dynamic ones size 1."""
        for name, output in self._outputs.items():
            self._context.bind_state(name, output, None)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._outputs:
            raise KeyError(name)
        return self._context.state(name)

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        self._context.bind_state(name, self._outputs[name], value)

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)
