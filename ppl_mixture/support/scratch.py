"""Working arrays on the stack, for `hot` kernels, which cannot allocate."""

from typing import Any

from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


@intrinsic
def scratch(typing_context: Any, rows: Any, columns: Any) -> Any:
    """scratch(rows, columns): an unfilled float64 matrix that lives until the calling function returns.

    Keep it small, never return it, and do not ask for one inside a loop.
    """
    matrix = types.float64[:, ::1]

    def build(context: Any, builder: Any, signature: Any, shape: Any) -> Any:
        memory = builder.alloca(context.get_data_type(types.float64), builder.mul(*shape))
        memory.align = 64
        item = context.get_constant(types.intp, 8)
        array = context.make_array(matrix)(context, builder)
        populate_array(array, memory, list(shape), [builder.mul(shape[1], item), item], item, meminfo=None)
        return array._getvalue()

    return matrix(types.intp, types.intp), build
