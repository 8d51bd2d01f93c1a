"""The decorators that compile hot loops with Numba.

Numba caches a function by its own file alone. After editing a constant or a function that compiled code in another
file uses, delete `__pycache__/*.nb*`.
"""

from collections.abc import Callable
from typing import TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Division by zero gives inf or NaN, as in NumPy. Sums may be reordered, which lets loops use vector instructions;
# the other fast-math flags stay off, because they assume that there is no NaN.
ARITHMETIC = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "arcp"}}


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. The result releases the GIL, so threads run it side by side.

    Each compiled caller gets its own copy of the machine code (`forceinline`). Otherwise it would call one copy in
    the process that compiles and another once cached, and their sums, ordered differently, differ in the last digits.
    """
    return numba.njit(function, cache=True, nogil=True, forceinline=True, **ARITHMETIC)


def inlined(function: Function) -> Function:
    """`compiled`, and pasted into each caller before that. It makes an inner loop quicker, but slows compiling."""
    return numba.njit(function, cache=True, nogil=True, inline="always", **ARITHMETIC)
