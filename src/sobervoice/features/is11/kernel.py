"""Define the Numba decorator and array types of the inner loops.

Kernels fill arrays that their callers allocate, and loop over slices from index 0. Numba then compiles them
quickly, and can vectorize them because no index can be negative.
"""

import numpy as np
from numpy.typing import NDArray

from sobervoice.io.jit import compile_kernel

Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]
# Non-negative floats keep their order when viewed as integers, whose maximum can be vectorized.
FloatBits = NDArray[np.int32]

kernel = compile_kernel(fastmath=True, error_model="numpy")
