"""The right-hand side of a formula: how it is read, written, evaluated and rearranged.

An expression is a column's name, a constant, a `Curve`, or a tuple of an operator and its arguments.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from qtd_ray.codec.rules.quantity import Floats
from qtd_ray.codec.rules.syntax import NUMBER, quoted

Interval = tuple[Any, Any]


@dataclass(frozen=True)
class Curve:
    """``monotone(name)``: the broken line through the knots (x, y), which are fitted rather than declared."""

    name: str
    x: tuple[float, ...] = ()
    y: tuple[float, ...] = ()


Expression = str | float | Curve | tuple[Any, ...]
Terms = list[tuple[int, Expression]]
"""The terms of a sum, or the factors of a product, each with 1 or −1 for which side of the operator it is on."""

_FUNCTIONS: dict[str, Callable[..., Any]] = {"log": np.log, "exp": np.exp, "sqrt": np.sqrt}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
} | _FUNCTIONS
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 3}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_TOKEN = re.compile(rf"\s*(?:({NUMBER})\s*(?=[-+*/^()]|$)|([-+*/^()])|`([^`]+)`|([^-+*/^()`]*[^-+*/^()`\s]))")


def parse(text: str) -> Expression | None:
    """The expression, or None if it is malformed.

    >>> parse("unit price * (1 - `off/on`)")
    ('*', 'unit price', ('-', 1.0, 'off/on'))
    """
    names: list[str] = []

    def as_python(token: re.Match[str]) -> str:
        number, sign, quoted, bare = token.groups()
        names.append(quoted or bare)
        return f" {float(number)} " if number else sign.replace("^", "**") if sign else f" _{len(names) - 1} "

    def read(node: ast.expr) -> Expression:
        match node:
            case ast.Constant(value=float(value)):
                return value
            case ast.Name(id=placeholder):
                return names[int(placeholder[1:])]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -inner if isinstance(inner := read(operand), float) else ("*", -1.0, inner)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _SIGNS:
                return _SIGNS[type(op)], read(left), read(right)
            case ast.Call(func=function, args=[argument]) if read(function) in _FUNCTIONS:
                return read(function), read(argument)
            case ast.Call(func=function, args=[ast.Name() as argument]) if read(function) == "monotone":
                return Curve(str(read(argument)))
        raise SyntaxError

    try:
        return read(ast.parse(_TOKEN.sub(as_python, text).strip(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError):
        return None


def write(expression: Expression, binding: float = 0) -> str:
    """The text that `parse` reads, in brackets if its operator is weaker than ``binding``.

    >>> write(("/", "weight", ("^", ("/", "height-cm", 100.0), 2.0)))
    'weight / (`height-cm` / 100) ^ 2'
    """
    match expression:
        case str():
            return quoted(expression)
        case float():
            text = repr(expression).removesuffix(".0")
            return f"({text})" if expression < 0 and binding > _PRECEDENCE["^"] else text
        case Curve():
            return f"monotone({write(expression.name)})"
    operator, *arguments = expression
    if operator in _FUNCTIONS:
        return f"{operator}({write(arguments[0])})"
    own = _PRECEDENCE[operator]
    text = f"{write(arguments[0], own + (operator == '^') / 2)} {operator} {write(arguments[1], own + 0.5)}"
    return f"({text})" if own < binding else text


def mentions(expression: Expression) -> list[str]:
    """The columns that it names, as often as it does."""
    if isinstance(expression, tuple):
        return [name for argument in expression[1:] for name in mentions(argument)]
    return [] if isinstance(expression, float) else [expression if isinstance(expression, str) else expression.name]


def term_weights(expression: Expression) -> list[float]:
    """The size of the constant factor of each term that names a column.

    >>> term_weights(parse("(a + b) / 4 - 3 * c * d + 1"))
    [0.25, 0.25, 3.0]
    """
    if len(terms := _split(expression, "+-")) > 1:
        return [weight for _, term in terms if mentions(term) for weight in term_weights(term)]
    factor, rest = _constant_factor(_split(expression, "*/"))
    inner = term_weights(rest[0][1]) if len(rest) == 1 and rest[0][1] != expression else [1.0]
    return [abs(factor) * weight for weight in inner]


def evaluate(expression: Expression, values: Mapping[str, Floats]) -> Any:
    """Its value in each row, which is not finite where it is undefined. The caller silences NumPy's warnings."""
    match expression:
        case str():
            return values[expression]
        case float():
            return expression
        case Curve(name, x, y):
            return np.interp(values[name], x, y)
    return _OPERATIONS[expression[0]](*(evaluate(argument, values) for argument in expression[1:]))


def enclose(expression: Expression, intervals: Mapping[str, Interval]) -> Interval:
    """Interval arithmetic: bounds on its value, given bounds on each column."""
    match expression:
        case str():
            return intervals[expression]
        case float():
            return expression, expression
        case Curve(name):
            first, last = (evaluate(expression, {name: end}) for end in intervals[name])
            return np.minimum(first, last), np.maximum(first, last)
    operation, arguments = _OPERATIONS[expression[0]], [enclose(each, intervals) for each in expression[1:]]
    if len(arguments) == 1:
        corners, pole = [operation(end) for end in arguments[0]], False
    else:
        corners = [operation(a, b) for a in arguments[0] for b in arguments[1]]
        low, high = arguments[expression[0] == "/"]
        pole = (low < 0) & (high >= 0) & (expression[0] in "/^")
    low, high = reduce(np.minimum, corners), reduce(np.maximum, corners)
    unbounded = pole | np.isnan(low)
    return np.where(unbounded, -np.inf, low), np.where(unbounded, np.inf, high)


def join(terms: Iterable[tuple[int, Expression]], operators: str) -> Expression:
    """The sum, for the operators ``"+-"``, or the product, for ``"*/"``. It starts with what is added or multiplied."""
    ordered = sorted(terms, key=lambda term: -term[0])
    first = ordered.pop(0)[1] if ordered and ordered[0][0] > 0 else float(operators == "*/")
    return reduce(lambda left, term: (operators[term[0] < 0], left, term[1]), ordered, first)


def times(factor: float, expression: Expression) -> Expression:
    """The multiple, as a division where that is shorter to write."""
    factor, divisor = float(factor), float(f"{1 / factor:.14g}")
    shorter = len(repr(divisor).rstrip("0")) < len(repr(factor).rstrip("0"))
    constant = [(-1, divisor) if shorter else (1, float(f"{factor:.15g}"))] * (factor != 1)
    factors = _split(expression, "*/") if constant else [(1, expression)]
    return join([*factors, *constant] if shorter else [*constant, *factors], "*/")


def _constant_factor(factors: Terms) -> tuple[float, Terms]:
    """The product of the constants, and the other factors."""
    constants = [each**side for side, each in factors if isinstance(each, float) and each]
    return prod(constants, start=1.0), [
        (side, each) for side, each in factors if not (isinstance(each, float) and each)
    ]


def _split(expression: Expression, operators: str, side: int = 1) -> Terms:
    """The inverse of `join`."""
    if not isinstance(expression, tuple) or expression[0] not in tuple(operators):
        return [] if expression == float(operators == "*/") else [(side, expression)]
    operator, left, right = expression
    return _split(left, operators, side) + _split(right, operators, side if operator == operators[0] else -side)


def isolate(name: str, expression: Expression, other: Expression) -> Expression | None:
    """``expression = other``, solved for a column that it names once; or None if that cannot be written.

    >>> write(isolate("after", parse("after - before"), "change"))
    'change + before'
    """
    if not isinstance(expression, tuple) or mentions(expression).count(name) != 1:
        return other if expression == name else None
    match expression:
        case ("log" | "exp" as function, argument):
            return isolate(name, argument, ("exp" if function == "log" else "log", other))
        case ("sqrt", argument):
            return isolate(name, argument, ("^", other, 2.0))
        case ("^", base, float(power)) if power:
            return isolate(name, base, ("sqrt", other) if power == 2 else ("^", other, 1 / power))
        case ("^", _, _):
            return None
    operators = "+-" if expression[0] in "+-" else "*/"
    terms = _split(expression, operators)
    side, own = terms.pop([name in mentions(term) for _, term in terms].index(True))
    moved = _split(other, operators, side) + [(-side * each, term) for each, term in terms]
    factor, moved = _constant_factor(moved) if operators == "*/" else (1.0, moved)
    return isolate(name, own, times(factor, join(moved, operators)))


def to_json(expression: Expression) -> Any:
    """Lists for operators, and a dict for a curve."""
    if isinstance(expression, Curve):
        return {"column": expression.name, "x": list(expression.x), "y": list(expression.y)}
    return list(map(to_json, expression)) if isinstance(expression, tuple) else expression


def from_json(stored: Any) -> Expression:
    """The inverse of `to_json`."""
    match stored:
        case {"column": str(name), "x": [_, *_] as x, "y": y} if len(x) == len(y):
            return Curve(name, tuple(map(float, x)), tuple(map(float, y)))
        case [operator, *arguments] if operator in _OPERATIONS and len(arguments) == 2 - (operator in _FUNCTIONS):
            return operator, *map(from_json, arguments)
    return stored if isinstance(stored, str) else float(stored)
