"""What an optimiser, a scheduler or the like tells a recording. The rest loads on first use."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensorkit._backends.arrays import Array
from tensorkit._core.flags import RECORDING, state
from tensorkit._core.tensor import Tensor, wrap
from tensorkit._dtypes.classes import Float64


def is_recording() -> bool:
    """Whether this thread is recording a function that was compiled with ``static=True``.

    >>> tk.static.is_recording()
    False
    """
    return bool(state.mode & RECORDING)


def changing(options: Mapping[Any, Any], name: object) -> Tensor[Float64]:
    """``options[name]`` as a tensor, which each replay of a static function reads anew.

    :param options: A dict that the function has captured.
    :param name: The key of a number, or of a tuple of them.

    >>> options = {"scale": 2.0}
    >>> scaled = tk.compile(lambda x: x * tk.static.changing(options, "scale"), static=True)
    >>> for options["scale"] in (2.0, 3.0, 4.0):
    ...     print(scaled(tk.tensor(1.0)).item())
    2.0
    3.0
    4.0
    """

    def read() -> Array:
        return np.array(options[name], np.float64)

    return wrap(state.tape.record_number(read, options, name) if is_recording() else read())


def each_call(function: Callable[..., object], /, *args: Any) -> None:
    """Call ``function(*args)`` now, and at the same point in each replay of a static function.

    It runs as ordinary Python, so it may read values. It gets copies of the tensors in ``args``.

    >>> losses = []
    >>> @tk.compile(static=True)
    ... def step(x):
    ...     tk.static.each_call(lambda loss: losses.append(loss.item()), x.sum())
    >>> for size in (1.0, 2.0, 3.0):
    ...     step(tk.full((2,), size))
    >>> losses
    [2.0, 4.0, 6.0]
    """
    is_tensor = [isinstance(arg, Tensor) for arg in args]

    def call(*values: Any) -> None:
        function(
            *[wrap(x.copy()) if flag else x for x, flag in zip(values, is_tensor, strict=True)]
        )

    if is_recording():
        state.tape.record_effect(call, args, function)
    else:
        function(*[x.detach().clone() if isinstance(x, Tensor) else x for x in args])


def depend_on(question: Callable[[], object], /) -> None:
    """Have a static function be recorded again whenever ``question()`` has another answer.

    >>> settings = {"power": 2}
    >>> @tk.compile(static=True)
    ... def raised(x):
    ...     tk.static.depend_on(lambda: settings["power"])
    ...     return x ** settings["power"]
    >>> for settings["power"] in (2, 2, 2, 3):
    ...     result = raised(tk.tensor(2))
    >>> result
    tensor(8, dtype=int64)
    """
    if is_recording():
        state.tape.note_question(question)
