"""Calling PyTensor's compiled code directly. All use of PyTensor's private parts is here.

The two C functions that nutpie calls serve every model, and so are compiled only once.
nutpie's own are compiled afresh in each process, with the model's whole code linked in, which takes
several seconds. These call the model's code, which PyTensor caches on disk, by its address.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

# What nutpie hands back at each call: where the two functions are, and the data that they take.
LAYOUT = np.dtype([(name, np.intp) for name in ("density", "expand", "data", "size")])
_VECTOR = types.float64[::1]
_RESULT = types.UniTuple(types.float64[:], 1)
_NUMBERS = types.CPointer(types.float64)
# nutpie takes a positive status for a divergence, and a negative one for a failure.
_DIVERGED, _FAILED = 1, -2


def address_of(function: Any) -> int:
    """Of a PyTensor function, compiled for Numba, from a position and a data vector to one vector."""
    kernel = function.vm.jit_fn
    # It may take the two as *args. In machine code a tuple is passed as its members.
    arguments = tuple(kernel.fold_argument_types((_VECTOR, _VECTOR), {})[1])
    kernel.compile(arguments)
    code = kernel.overloads[arguments]
    (result,) = code.signature.return_type
    assert (result.dtype, result.ndim) == (types.float64, 1)
    return int(code.library.get_pointer_to_function(code.fndesc.llvm_func_name))


def without_gil(function: Any) -> Any:
    """A PyTensor function's machine code. PyTensor's own wrapper holds the GIL, and serves one thread."""
    kernel = function.vm.jit_fn
    return numba.njit(nogil=True)(lambda *arguments: kernel(*arguments))


@intrinsic
def _call(typing_context: Any, address: Any, position: Any, data: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, arguments = context.call_conv, (_VECTOR, _VECTOR)
        function = builder.inttoptr(values[0], convention.get_function_type(_RESULT, arguments).as_pointer())
        status, result = convention.call_function(builder, function, _RESULT, arguments, values[1:])
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return _RESULT(types.intp, _VECTOR, _VECTOR), build


@intrinsic
def _numbers_at(typing_context: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(_NUMBERS))

    return _NUMBERS(types.intp), build


@numba.cfunc(types.int64(types.uint64, _NUMBERS, _NUMBERS, _NUMBERS, types.voidptr), cache=True)
def log_density(size: int, position: Any, gradient: Any, value: Any, model: Any) -> int:
    where = numba.carray(model, 1, LAYOUT)[0]
    data = numba.carray(_numbers_at(where.data), where.size)
    try:
        (found,) = _call(where.density, numba.carray(position, size), data)
    except Exception:
        return _DIVERGED
    value[0] = found[0]
    for i in range(1, len(found)):
        gradient[i - 1] = found[i]
    for number in found:
        if not abs(number) < np.inf:
            return _DIVERGED
    return 0


@numba.cfunc(types.int64(types.uint64, types.uint64, _NUMBERS, _NUMBERS, types.voidptr), cache=True)
def expand(size: int, count: int, position: Any, kept: Any, model: Any) -> int:
    where = numba.carray(model, 1, LAYOUT)[0]
    data = numba.carray(_numbers_at(where.data), where.size)
    try:
        (found,) = _call(where.expand, numba.carray(position, size), data)
    except Exception:
        return _FAILED
    if len(found) != count:
        return _FAILED
    for i in range(len(found)):
        kept[i] = found[i]
    return 0
