"""The loops behind `np.linalg`, for the kernels in this package.

NumPy computes in double precision, whatever the dtype. A loop that fails sets the flag for an
invalid operation, and clears all the others.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from tilery.abi.inner_loops import named_ufunc
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Tuple, Value
from tilery.frontend.library.arrays.definitions import native
from tilery.frontend.library.arrays.inner_loops import (
    Traits,
    core_sizes,
    cores_of,
    new_results,
    run_loop,
    stack_of,
)
from tilery.frontend.library.arrays.intrinsics import is_inexact
from tilery.frontend.library.arrays.nests import unwrapped
from tilery.frontend.library.scalars.inner_loops import OUTSIDE, is_clear, loop_for, obey_errstate
from tilery.frontend.objects.array import Array
from tilery.ir import build
from tilery.ir.expressions import Expr
from tilery.options import FloatErrors

_MODULE = "numpy.linalg._umath_linalg"
_CALL_WORK = 1000.0  # This is the cost of calling LAPACK for one matrix, however small.


class _Routine(NamedTuple):
    signature: str  # In a result, `p` is the lesser of `m` and `n`.
    real_types: str
    complex_types: str
    failure: str = ""  # This is the message of its LinAlgError, if it may fail.
    work: float = 1.0  # It takes about so many operations for each of m * n * min(m, n).


_SINGULAR, _INDEFINITE = "Singular matrix", "Matrix is not positive definite"
_EIG, _SVD = "Eigenvalues did not converge", "SVD did not converge"
_QR = "Incorrect argument found while performing QR factorization"
_ROUTINES = {
    "solve": _Routine("(m,m),(m,n)->(m,n)", "ddd", "DDD", _SINGULAR),
    "solve1": _Routine("(m,m),(m)->(m)", "ddd", "DDD", _SINGULAR),
    "inv": _Routine("(m,m)->(m,m)", "dd", "DD", _SINGULAR, 2),
    "det": _Routine("(m,m)->()", "dd", "DD"),
    "slogdet": _Routine("(m,m)->(),()", "ddd", "DDd"),
    "cholesky_lo": _Routine("(m,m)->(m,m)", "dd", "DD", _INDEFINITE),
    "cholesky_up": _Routine("(m,m)->(m,m)", "dd", "DD", _INDEFINITE),
    "eigh_lo": _Routine("(m,m)->(m),(m,m)", "ddd", "DdD", _EIG, 40),
    "eigh_up": _Routine("(m,m)->(m),(m,m)", "ddd", "DdD", _EIG, 40),
    "eigvalsh_lo": _Routine("(m,m)->(m)", "dd", "Dd", _EIG, 20),
    "eigvalsh_up": _Routine("(m,m)->(m)", "dd", "Dd", _EIG, 20),
    "eig": _Routine("(m,m)->(m),(m,m)", "dDD", "DDD", _EIG, 80),
    "eigvals": _Routine("(m,m)->(m)", "dD", "DD", _EIG, 50),
    "svd": _Routine("(m,n)->(p)", "dd", "Dd", _SVD, 30),
    "svd_s": _Routine("(m,n)->(m,p),(p),(p,n)", "dddd", "DDdD", _SVD, 60),
    "svd_f": _Routine("(m,n)->(m,m),(p),(n,n)", "dddd", "DDdD", _SVD, 60),
    "qr_r_raw": _Routine("(m,n)->(p)", "dd", "DD", _QR, 4),
    "qr_reduced": _Routine("(m,n),(k)->(m,k)", "ddd", "DDD", _QR, 4),
    "qr_complete": _Routine("(m,n),(n)->(m,m)", "ddd", "DDD", _QR, 4),
    "lstsq": _Routine(
        "(m,n),(m,nrhs),()->(n,nrhs),(nrhs),(),(p)",
        "dddddid",
        "DDdDdid",
        f"{_SVD} in Linear Least Squares",
        40,
    ),
}


def lapack(name: str, *operands: Any) -> Any:
    """Return what the ufunc of this name gives, or raise LinAlgError as NumPy does."""


def lapack_or_nan(name: str, *operands: Any) -> Any:
    """Do as `lapack`, but give NaN for each matrix on which the routine fails."""


def result_dtype(*arrays: Any) -> Any:
    for a in arrays:
        if a.dtype.type is np.float16:
            raise TypeError("array type float16 is unsupported in linalg")
    return np.result_type(*(a if is_inexact(a) else np.float64 for a in arrays))


def real_dtype(*arrays: Any) -> Any:
    return np.finfo(result_dtype(*arrays)).dtype


def require_matrices(a: Any) -> None:
    if a.ndim < 2:
        raise np.linalg.LinAlgError("Array must be at least two-dimensional")


def require_square(a: Any) -> None:
    require_matrices(a)
    if a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")


def run_routine(
    b: Builder, name: str, operands: list[Array], results: list[Array] | None = None
) -> tuple[list[Array], Expr]:
    """Emit a routine's call, and return its results and flags. Given results must fit."""
    routine, is_complex = _ROUTINES[name], any(x.dtype.kind == "c" for x in operands[:2])
    ufunc = named_ufunc(_MODULE, name)
    if not ufunc or re.sub(r"\s", "", ufunc.signature or "") != routine.signature:
        b.refuse(f"NumPy {np.__version__} lacks the loop '{name}' that this needs", OUTSIDE)
    types = routine.complex_types if is_complex else routine.real_types
    loop = loop_for(b, (_MODULE, name), [np.dtype(code) for code in types])
    if results is None:
        cores = cores_of(loop)
        stack, sizes = stack_of(b, operands, cores), core_sizes(b, operands, cores)
        sizes["p"] = b.let(build.min_(sizes["m"], sizes.get("n", sizes["m"])))
        results = new_results(b, loop, stack, sizes, len(operands))

    def work(m: Expr, n: Expr | None = None, *_: Expr) -> Expr:
        side = m if n is None or routine.signature.startswith("(m,m)") else build.min_(m, n)
        volume = build.mul(build.mul(side, side), m if n is None else build.max_(m, n))
        return build.add(build.mul(volume, float(routine.work)), _CALL_WORK)

    traits = Traits(work, uses_blas=True, writes_operand=name == "qr_r_raw")
    return results, run_loop(b, loop, operands, results, traits)


def check_routine(b: Builder, name: str, flags: Expr) -> None:
    """Emit what NumPy does about a routine's flags."""
    if message := _ROUTINES[name].failure:
        b.check(is_clear(flags, FloatErrors.INVALID), np.linalg.LinAlgError, message)
    else:
        obey_errstate(b, flags)


def _as_result(b: Builder, results: list[Array]) -> Value:
    values = tuple(unwrapped(b, array) for array in results)
    return values[0] if len(values) == 1 else Tuple(values)


@native(lapack)
def _lapack(b: Builder, name: str, *operands: Array) -> Value:
    results, flags = run_routine(b, name, list(operands))
    check_routine(b, name, flags)
    return _as_result(b, results)


@native(lapack_or_nan)
def _lapack_or_nan(b: Builder, name: str, *operands: Array) -> Value:
    return _as_result(b, run_routine(b, name, list(operands))[0])
