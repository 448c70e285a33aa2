"""NumPy's elementwise functions, under its names."""

from collections.abc import Callable
from functools import partial

from numpy.typing import ArrayLike

from .. import _core
from ._base import BINARY, UNARY, Expr


def _unary(name: str) -> Callable[[ArrayLike], Expr]:
    return partial(_core.expr_unary, UNARY[name])


def _binary(name: str) -> Callable[[ArrayLike, ArrayLike], Expr]:
    return partial(_core.expr_binary, BINARY[name])


positive = _unary("positive")
negative = _unary("negative")
absolute = _unary("absolute")
sign = _unary("sign")
sqrt = _unary("sqrt")
cbrt = _unary("cbrt")
exp = _unary("exp")
exp2 = _unary("exp2")
expm1 = _unary("expm1")
log = _unary("log")
log2 = _unary("log2")
log10 = _unary("log10")
log1p = _unary("log1p")
sin = _unary("sin")
cos = _unary("cos")
tan = _unary("tan")
arcsin = _unary("arcsin")
arccos = _unary("arccos")
arctan = _unary("arctan")
sinh = _unary("sinh")
cosh = _unary("cosh")
tanh = _unary("tanh")
arcsinh = _unary("arcsinh")
arccosh = _unary("arccosh")
arctanh = _unary("arctanh")
erf = _unary("erf")
sigmoid = _unary("sigmoid")
floor = _unary("floor")
ceil = _unary("ceil")
trunc = _unary("trunc")
rint = _unary("rint")
isnan = _unary("isnan")
isinf = _unary("isinf")
isfinite = _unary("isfinite")
logical_not = _unary("logical_not")
invert = _unary("invert")

add = _binary("add")
subtract = _binary("subtract")
multiply = _binary("multiply")
divide = _binary("divide")
floor_divide = _binary("floor_divide")
remainder = _binary("remainder")
power = _binary("power")
minimum = _binary("minimum")
maximum = _binary("maximum")
arctan2 = _binary("arctan2")
hypot = _binary("hypot")
copysign = _binary("copysign")
equal = _binary("equal")
not_equal = _binary("not_equal")
less = _binary("less")
less_equal = _binary("less_equal")
greater = _binary("greater")
greater_equal = _binary("greater_equal")
logical_and = _binary("logical_and")
logical_or = _binary("logical_or")
logical_xor = _binary("logical_xor")
bitwise_and = _binary("bitwise_and")
bitwise_or = _binary("bitwise_or")
bitwise_xor = _binary("bitwise_xor")
left_shift = _binary("left_shift")
right_shift = _binary("right_shift")

abs = absolute
mod = remainder


def square(x: ArrayLike) -> Expr:
    x = _core.expr_tensor(x)
    return power(x.astype("int8") if x.dtype == bool else x, 2)
