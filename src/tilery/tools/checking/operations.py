"""Lists the inexact operations, each with its rule. Any other operation is exact."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from tilery.tools.checking import allowances as allow
from tilery.tools.checking.allowances import Rule

_MODULES = {"": np, "math": math, "cmath": cmath, "op": operator, "linalg": np.linalg}
_LIBRARY = Rule(allow.library, allow.library_shortcut, keeps_sign=True)
_IF_COMPLEX = Rule(allow.if_complex, allow.if_complex_shortcut)
_TRIGONOMETRY = "exp sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
_SUMS = "sum mean nansum nanmean"
_DEVIATIONS = "var std nanvar nanstd"

# In each table, `math:exp,log` stands for `math.exp` and `math.log`. A bare name is NumPy's.
_ALWAYS = {
    f"{_TRIGONOMETRY} exp2 expm1 log1p arctan2 angle sinc logspace geomspace": _LIBRARY,
    f"math:{_TRIGONOMETRY.replace(' ', ',')},exp2,expm1,log1p,atan2,erf,erfc,lgamma,dist": _LIBRARY,
    f"cmath:{_TRIGONOMETRY.replace(' ', ',')},log,log10,sqrt,phase,polar,rect": _LIBRARY,
    "log log2 log10 cbrt hypot math:log,log2,log10,cbrt,hypot,gamma": (
        Rule(allow.exact_if_whole, allow.library_shortcut, keeps_sign=True)
    ),
    "power float_power math:pow op:pow,ipow": Rule(
        allow.power, allow.power_shortcut, keeps_sign=True
    ),
    "logaddexp logaddexp2": Rule(allow.log_of_sum),
    "hanning hamming": Rule(allow.of_order_one),
    "multiply divide square reciprocal sqrt sign absolute outer kron": _IF_COMPLEX,
    "op:mul,imul,truediv,itruediv,abs": _IF_COMPLEX,
    "cumprod nancumprod vander math:prod": Rule(allow.repeated_if_complex),
    "polyval cross gradient linspace round around": Rule(allow.backward_if_complex),
    _SUMS: Rule(partial(allow.unless_promised, allow.unordered_sum)),
    _DEVIATIONS: Rule(partial(allow.unless_promised, allow.backward)),
    "trace": Rule(allow.unordered_sum),
    "histogram": Rule(allow.histogram),
    "prod nanprod": Rule(allow.unordered_product),
    "matmul dot vdot vecdot inner tensordot einsum convolve correlate op:matmul,imatmul": (
        Rule(allow.contraction)
    ),
    "average trapezoid cov corrcoef": Rule(allow.backward),
    "linalg:norm,matrix_norm,vector_norm,cond,multi_dot,trace,cross": Rule(allow.backward),
    "linalg:matmul,tensordot,vecdot,outer": Rule(allow.backward),
    "linalg:solve,inv,det,cholesky": Rule(allow.factorisation),
    "minimum maximum fmin fmax min max amin amax nanmin nanmax clip ptp sort unique union1d "
    "intersect1d setdiff1d median nanmedian quantile nanquantile percentile nanpercentile": (
        Rule(allow.either_zero, allow.either_zero_shortcut)
    ),
}
_IN_ANY_ORDER = {_SUMS: Rule(allow.unordered_sum), _DEVIATIONS: Rule(allow.backward)}
_UNDER_FASTMATH = {
    "add subtract op:add,iadd,sub,isub": Rule(
        allow.reassociated_sum, allow.reassociated_sum_shortcut
    ),
    "multiply divide square op:mul,imul,truediv,itruediv": (
        Rule(allow.reassociated_product, allow.reassociated_product_shortcut)
    ),
    "cumsum nancumsum": Rule(allow.running_sum),
    "cumprod nancumprod math:prod": Rule(allow.repeated),
    "polyval cross gradient interp": Rule(allow.backward),
}
_ROUNDED_LOOSELY = {
    "divide reciprocal sqrt round around math:sqrt op:truediv,itruediv": Rule(allow.on_a_device),
    "power float_power op:pow,ipow": Rule(
        allow.power_on_a_device, allow.power_shortcut, keeps_sign=True
    ),
    "gradient interp linspace": Rule(allow.backward),
}


def _functions(names: str) -> Iterator[object]:
    for word in names.split():
        module, _, members = word.rpartition(":")
        yield from (getattr(_MODULES[module], member) for member in members.split(","))


@cache
def rules_for(*, fastmath: bool, on_device: bool, rounds_loosely: bool) -> dict[object, Rule]:
    """Return the rule of each operation that is inexact under these options."""
    tables = [_ALWAYS]
    tables += [_IN_ANY_ORDER, _UNDER_FASTMATH] if fastmath else []
    tables += [_IN_ANY_ORDER] if on_device else []
    tables += [_ROUNDED_LOOSELY] if rounds_loosely else []
    rules = {
        f: rule for table in tables for names, rule in table.items() for f in _functions(names)
    }
    rules |= {abs: rules[operator.abs], pow: rules[operator.pow]}
    rules |= {sum: Rule(allow.running_sum)} if fastmath else {}
    for ufunc in [f for f in rules if isinstance(f, np.ufunc) and f.nin == 2 and not f.signature]:
        if rules[ufunc].keeps_sign or rules[ufunc].allowance is allow.log_of_sum:
            rules |= dict.fromkeys([ufunc.reduce, ufunc.accumulate], Rule(allow.repeated))
            rules[ufunc.outer] = _LIBRARY
        elif rules[ufunc].allowance is allow.either_zero:
            rules |= dict.fromkeys([ufunc.reduce, ufunc.accumulate, ufunc.outer], rules[ufunc])
    for ufunc in np.multiply, np.divide:
        rules |= {ufunc.outer: rules[ufunc], ufunc.accumulate: rules[np.cumprod]}
    rules |= {np.add.accumulate: Rule(allow.running_sum)} if fastmath else {}
    return rules | {
        np.add.reduce: rules[np.sum],
        np.multiply.reduce: Rule(allow.unordered_product),
        np.divide.reduce: Rule(allow.repeated_if_complex),
    }
