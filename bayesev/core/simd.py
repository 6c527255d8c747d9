"""exp and log for numba loops, as plain arithmetic that LLVM can vectorise.

numba's own call the C library, one number at a time. These are good to 5 ulp, but take no
NaN or infinity. They are written as intrinsics because those cost no time to compile.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

_FLOAT = ir.DoubleType()
_INT = ir.IntType(64)
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")  # short, so that its whole multiples are exact
_LN2_LOW = 1.9082149292705877e-10
_ROOT_HALF = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))[0]


def _fma(builder: Any, *terms: Any) -> Any:
    function = builder.module.declare_intrinsic(
        "llvm.fmuladd", [_FLOAT], ir.FunctionType(_FLOAT, [_FLOAT] * 3)
    )
    return builder.call(function, [_FLOAT(t) if isinstance(t, float) else t for t in terms])


def _polynomial(builder: Any, x: Any, coefficients: Sequence[Any]) -> Any:
    """Evaluate a polynomial by Estrin's scheme.

    Its chain of dependent steps is far shorter than Horner's.
    """
    terms = list(coefficients)
    while len(terms) > 1:
        pairs = [_fma(builder, x, high, low) for low, high in zip(terms[::2], terms[1::2])]
        terms = pairs + terms[2 * len(pairs) :]
        x = builder.fmul(x, x)
    return terms[0]


def _reduce(builder: Any, x: Any) -> tuple[Any, Any]:
    """Return 2^k and expm1(r), where x = k log 2 + r."""
    x = builder.select(builder.fcmp_ordered(">", x, _FLOAT(-708.0)), x, _FLOAT(-708.0))
    x = builder.select(builder.fcmp_ordered("<", x, _FLOAT(709.0)), x, _FLOAT(709.0))
    rint = builder.module.declare_intrinsic("llvm.rint", [_FLOAT])
    k = builder.call(rint, [builder.fmul(x, _FLOAT(1 / math.log(2)))])
    r = _fma(builder, k, -_LN2_LOW, _fma(builder, k, -_LN2_HIGH, x))
    exponent = builder.bitcast(builder.fadd(k, _FLOAT(2.0**52 + 1023)), _INT)
    series = _polynomial(builder, r, [1 / math.factorial(i) for i in range(1, 14)])
    return builder.bitcast(builder.shl(exponent, _INT(52)), _FLOAT), builder.fmul(r, series)


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """Return exp(x), with x held within -708 to 709."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scale, rest = _reduce(builder, arguments[0])
        return _fma(builder, scale, rest, scale)

    return numba.float64(numba.float64), generate


@intrinsic
def expm1(_: Any, x: Any) -> Any:
    """Return exp(x) - 1, with x held within -708 to 709."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scale, rest = _reduce(builder, arguments[0])
        return _fma(builder, scale, rest, builder.fsub(scale, _FLOAT(1.0)))

    return numba.float64(numba.float64), generate


@intrinsic
def log(_: Any, w: Any, excess: Any) -> Any:
    """Return log(w), with w held above 1e-300. `excess` is w - 1, which keeps the digits near 1."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        w, excess = arguments
        w = builder.select(builder.fcmp_ordered(">", w, _FLOAT(1e-300)), w, _FLOAT(1e-300))
        # w = 2^k m, with m between the square roots of 1/2 and 2.
        bits = builder.add(builder.bitcast(w, _INT), _INT((1023 << 52) - _ROOT_HALF))
        biased = builder.lshr(bits, _INT(52))
        m = builder.add(builder.and_(bits, _INT((1 << 52) - 1)), _INT(_ROOT_HALF))
        k = builder.bitcast(builder.or_(biased, _INT(1075 << 52)), _FLOAT)
        k = builder.fsub(k, _FLOAT(2.0**52 + 1023))
        f = builder.fsub(builder.bitcast(m, _FLOAT), _FLOAT(1.0))
        f = builder.select(builder.icmp_signed("==", biased, _INT(1023)), excess, f)
        r = builder.fdiv(f, builder.fadd(f, _FLOAT(2.0)))
        series = _polynomial(builder, builder.fmul(r, r), [2 / (2 * i + 1) for i in range(10)])
        return _fma(builder, k, math.log(2), builder.fmul(r, series))

    return numba.float64(numba.float64, numba.float64), generate
