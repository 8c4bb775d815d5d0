"""Lets kernels use arrays and NumPy's own inner loops by address, so that one compiled machine runs any model."""

import ctypes
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from quincunx.numerics.arrays import Floats
from quincunx.numerics.jit import kernel


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, from NumPy's public C API."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
        ("ntypes", ctypes.c_int),
    )


@cache
def inner_loop(ufunc: np.ufunc) -> tuple[int, int]:
    """The addresses of a ufunc's float64 loop and of that loop's data."""
    fields = _Ufunc.from_address(id(ufunc))
    if (fields.nin, fields.nargs, fields.ntypes) != (ufunc.nin, ufunc.nargs, ufunc.ntypes):
        raise RuntimeError("This NumPy lays out its ufuncs in a way that Quincunx does not know.")
    k = ufunc.types.index("d" * ufunc.nin + "->d")
    return fields.functions[k], fields.data[k] if fields.data else 0


@intrinsic
def run_loop(_: Any, function: Any, args: Any, dimensions: Any, steps: Any, data: Any) -> Any:
    """Call a `PyUFuncGenericFunction`. Every argument is an address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = ir.IntType(8).as_pointer()
        callee = builder.inttoptr(values[0], ir.FunctionType(ir.VoidType(), [address] * 4).as_pointer())
        builder.call(callee, [builder.inttoptr(value, address) for value in values[1:]])
        return context.get_dummy_value()

    return numba.void(*[numba.int64] * 5), generate


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.int64), generate


@kernel()
def floats(address: int, count: int) -> Floats:
    """A view that costs no reference counting. The caller keeps the memory alive."""
    return numba.carray(pointer(address), count, np.float64)


@kernel(inlined=True)
def borrowed(array: Any) -> Any:
    """Such a view of a whole contiguous array. Use it on arguments that come from Python, which keeps them alive."""
    return numba.carray(pointer(np.int64(array.ctypes.data)), array.shape, array.dtype)
