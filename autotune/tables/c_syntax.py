"""Values, names and conditions in C that a C++ compiler takes too."""

import ast
import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import partial, reduce
from itertools import pairwise
from typing import Any

from autotune.core.errors import InputError
from autotune.core.spelling import unspelled
from autotune.core.values import format_value
from autotune.space.exact import exact
from autotune.space.expressions import expression

_RESERVED = re.compile(
    # The keywords of C and C++.
    "alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|char(8|16|32)_t|class|"
    "co_(await|return|yield)|compl|concept|const|(const|dynamic|reinterpret|static)_cast|consteval|constexpr|"
    "constinit|continue|decltype|default|delete|do|double|else|enum|explicit|export|extern|false|float|for|"
    "friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|not|not_eq|nullptr|operator|or|or_eq|"
    "private|protected|public|register|requires|restrict|return|short|signed|sizeof|static|static_assert|"
    "struct|switch|template|this|thread_local|throw|true|try|typedef|typeid|typename|typeof|union|unsigned|"
    "using|virtual|void|volatile|wchar_t|while|xor|xor_eq|"
    # The macros of compilers and of the usual headers.
    "errno|linux|unix|std(in|out|err)|NULL|EOF|BUFSIZ|NAN|INFINITY|HUGE_VAL[FL]?|M_(E|PI|LN2|SQRT2)"
)
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_BITWISE = {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
_TOTAL = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply"}
_PARTIAL = {ast.Div: "divide", ast.FloorDiv: "quotient", ast.Mod: "remainder", ast.Pow: "power"}
LONG_LONG = range(-(2**63) + 1, 2**63)


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """A distinct C name for each, which is its own wherever C allows that."""
    found: dict[str, str] = {}
    for name in names:
        word = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
        word = word if word[:1].isalpha() else f"x{word}"
        while _RESERVED.fullmatch(word) or word in found.values():
            word += "_"
        found[name] = word
    return found


def text(value: Any) -> str:
    """Writes a string literal, in which nothing can end the string, open a comment or form a trigraph."""
    data = format_value(value).encode(errors="surrogateescape")
    return (
        '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?*' else f"\\{b:03o}" for b in data) + '"'
    )


def number(value: Any) -> str:
    value = unspelled(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{value} cannot be written in a C header")
    return repr(int(value) if isinstance(value, int) and value in LONG_LONG else float(value))


class _Untranslatable(Exception):
    pass


class CExpressions:
    """Translates constraints into calls of the functions in `c_numbers`."""

    def __init__(self, prefix: str, names: Mapping[str, str], kinds: Mapping[str, str]) -> None:
        self._prefix = prefix
        self._names = names
        self._kinds = kinds
        self.needs_numbers = False
        self.needs_math = False

    def __call__(self, condition: str) -> str:
        try:
            return self._truth(expression(condition).tree)
        except _Untranslatable:
            raise InputError(
                f"the constraint {condition!r} cannot be written in C; simplify it, or write .py or .json"
            ) from None

    def call(self, function: str, *arguments: str) -> str:
        self.needs_numbers = True
        return f"{self._prefix}_{function}({', '.join(arguments)})"

    def constant(self, value: float) -> str:
        value = exact(value)
        if isinstance(value, Fraction) and value.numerator in LONG_LONG and value.denominator in LONG_LONG:
            return self.call("ratio", number(value.numerator), number(value.denominator))
        if not isinstance(value, int):
            return self.call("decimal", number(float(value)))
        if value in LONG_LONG:
            return self.call("whole", number(value))
        high, low = divmod(value, 2**62)
        return self.call(
            "add", self.call("multiply", self.constant(high), self.constant(2**62)), self.constant(low)
        )

    def _is_text(self, node: ast.expr) -> bool:
        match node:
            case ast.IfExp(_, body, _):
                return self._is_text(body)
            case ast.Name(name):
                return self._kinds.get(name) == "text"
        return isinstance(node, ast.Constant) and isinstance(node.value, str)

    def _text(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(str(value)):
                return text(value)
            case ast.Name(name) if self._is_text(node):
                return self._names[name]
            case ast.IfExp(test, body, other):
                return f"({self._truth(test)} ? {self._text(body)} : {self._text(other)})"
        raise _Untranslatable

    def _truth(self, node: ast.expr) -> str:
        """Gives an int that is 1 or 0."""
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return f"(!{self._truth(operand)})"
            case ast.BoolOp(joint, values):
                sign = " && " if isinstance(joint, ast.And) else " || "
                return f"({sign.join(map(self._truth, values))})"
            case ast.Compare(left, signs, others):
                pairs = zip(pairwise([left, *others]), signs, strict=True)
                return f"({' && '.join(self._compare(a, sign, b) for (a, b), sign in pairs)})"
        if self._is_text(node):
            return f"(*{self._text(node)} != 0)"
        return f"({self._number(node)}.real != 0)"

    def _compare(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> str:
        if isinstance(sign, ast.In | ast.NotIn):
            if isinstance(right, ast.List | ast.Tuple):
                # Not `||`, since every item is worked out, and may clear `ok`.
                found = " | ".join(self._compare(left, ast.Eq(), item) for item in right.elts) or "0"
            else:
                found = f"strstr({self._text(right)}, {self._text(left)}) != NULL"
            return f"({found})" if isinstance(sign, ast.In) else f"(!({found}))"
        if type(sign) not in _COMPARISONS:
            raise _Untranslatable
        is_left_text = self._is_text(left)
        if is_left_text and self._is_text(right):
            order = f"strcmp({self._text(left)}, {self._text(right)})"
        elif is_left_text or self._is_text(right):
            # A knob such as "auto" equals no number. An input of text may be a numeral, which C cannot read.
            if not isinstance(left if is_left_text else right, ast.Constant):
                raise _Untranslatable
            if isinstance(sign, ast.Eq | ast.NotEq):
                return str(int(isinstance(sign, ast.NotEq)))
            raise _Untranslatable
        else:
            order = self.call("compare", self._number(left), self._number(right))
        return f"({order} {_COMPARISONS[type(sign)]} 0)"

    def _number(self, node: ast.expr) -> str:
        """Gives a value of `c_numbers`."""
        match node:
            case ast.Constant(int(value) | float(value)):
                return self.constant(value)
            case ast.Name("true" | "false" as name):
                return self.constant(name == "true")
            case ast.Name(name) if not self._is_text(node):
                return self.call("decimal" if self._kinds[name] == "number" else "whole", self._names[name])
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._number(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return self.call("negative", self._number(operand))
            case ast.UnaryOp(ast.Not()) | ast.Compare():
                return self.call("whole", self._truth(node))
            case ast.BoolOp(joint, [first, *others]):
                # As in Python, `n or 1` is one of its operands.
                rest = others[0] if len(others) == 1 else ast.BoolOp(joint, others)
                choices = (rest, first) if isinstance(joint, ast.And) else (first, rest)
                return self._number(ast.IfExp(first, *choices))
            case ast.IfExp(test, body, other):
                return f"({self._truth(test)} ? {self._number(body)} : {self._number(other)})"
            case ast.Call(ast.Name(name), arguments):
                return self._function(name, list(map(self._number, arguments)))
            case ast.BinOp(left, operation, right):
                return self._arithmetic(self._number(left), type(operation), self._number(right))
        raise _Untranslatable

    def _function(self, name: str, arguments: list[str]) -> str:
        match name, arguments:
            case "min" | "max", [_, _, *_]:
                return reduce(partial(self.call, name), arguments)
            case "abs", [value]:
                return self.call(name, value)
            case "float", [value]:
                return self.call("real", f"{value}.real")
            case "floor" | "ceil" | "int" | "round", [value]:
                return self.call(name, value, "&ok")
            case "sqrt" | "log2", [value]:
                self.needs_math = True
                return self.call("finite", f"{name}({value}.real)", "&ok")
        raise _Untranslatable

    def _arithmetic(self, left: str, operation: type[ast.operator], right: str) -> str:
        if operation in _TOTAL:
            return self.call(_TOTAL[operation], left, right)
        if operation in _PARTIAL:
            self.needs_math |= operation is ast.Pow
            return self.call(_PARTIAL[operation], left, right, "&ok")
        bits = self.call("bits", left, "&ok")
        if operation in _BITWISE:
            return self.call("whole", f"{bits} {_BITWISE[operation]} {self.call('bits', right, '&ok')}")
        if operation not in (ast.LShift, ast.RShift):
            raise _Untranslatable
        factor = self.call("whole_power", self.constant(2), right, "&ok")
        scaling = ast.Mult if operation is ast.LShift else ast.FloorDiv
        return self._arithmetic(self.call("whole", bits), scaling, factor)
