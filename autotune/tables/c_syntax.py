"""Values, names and conditions in C that a C++ compiler takes too."""

import ast
import math
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from autotune.core.errors import InputError
from autotune.core.spelling import unspelled
from autotune.core.values import format_value
from autotune.space.expressions import expression

_RESERVED = re.compile(
    "alignas|alignof|and|asm|auto|bool|break|case|catch|char|class|compl|const|constexpr|continue|default|"
    "delete|do|double|else|enum|errno|explicit|export|extern|false|float|for|friend|goto|if|inline|int|linux|"
    "long|mutable|namespace|new|not|NULL|nullptr|operator|or|private|protected|public|register|requires|"
    "restrict|return|short|signed|sizeof|static|strcmp|struct|switch|template|this|throw|true|try|typedef|"
    "typename|typeof|union|unix|unsigned|using|virtual|void|volatile|while|xor"
)
_SIGNS = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.And: "&&", ast.Or: "||", ast.Not: "!", ast.USub: "-"},
    **{ast.UAdd: "+", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
_BITWISE = {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>"}
_DIVISIONS = {ast.Div: "div", ast.FloorDiv: "floordiv", ast.Mod: "mod"}
_FROM_MATH = {"sqrt": "sqrt", "log2": "log2", "round": "nearbyint"}
# Python's meaning of each, without the maths library. `@` stands for the header's prefix.
HELPERS = {
    "floor": "(double a) { double w = a * a > 1e36 ? a : (double)(long long)a; return w - (w > a); }",
    "ceil": "(double a) { return -@floor(-a); }",
    "int": "(double a) { return a < 0 ? -@floor(-a) : @floor(a); }",
    "abs": "(double a) { return a < 0 ? -a : a; }",
    "min": "(double a, double b) { return a < b ? a : b; }",
    "max": "(double a, double b) { return a > b ? a : b; }",
    "div": "(double a, double b, int *ok) { if (b == 0) *ok = 0; return b == 0 ? 0 : a / b; }",
    "floordiv": "(double a, double b, int *ok) { return @floor(@div(a, b, ok)); }",
    "mod": "(double a, double b, int *ok) { return a - b * @floor(@div(a, b, ok)); }",
}


def identifiers(names: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """A distinct C name for each, which is its own wherever C allows that."""
    found: dict[str, str] = {}
    for name in names:
        word = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
        word = word if word[:1].isalpha() else f"x{word}"
        while _RESERVED.fullmatch(word) or word in taken or word in found.values():
            word += "_"
        found[name] = word
    return found


def text(value: Any) -> str:
    """Nothing in it can end the string, open a comment or form a trigraph."""
    data = format_value(value).encode(errors="surrogateescape")
    return (
        '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?*' else f"\\{b:03o}" for b in data) + '"'
    )


def number(value: Any) -> str:
    value = unspelled(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{value} cannot be written in a C header")
    return repr(int(value) if isinstance(value, int) and abs(value) < 2**63 else float(value))


class CExpressions:
    """Translates constraints. They compute in double, and clear `ok` when they divide by zero."""

    def __init__(self, prefix: str, names: Mapping[str, str], texts: Iterable[str]) -> None:
        self._prefix, self._names, self._texts = prefix, names, set(texts)
        self.helpers: set[str] = set()
        self.needs_math = False

    def __call__(self, condition: str) -> str:
        try:
            return self._code(expression(condition).tree)
        except KeyError:
            raise InputError(
                f"the constraint {condition!r} cannot be written in C; simplify it, or write .py or .json"
            ) from None

    def _helper(self, name: str, *arguments: str) -> str:
        self.helpers |= {name, *re.findall(r"@(\w+)", HELPERS[name])}
        return f"{self._prefix}_{name}({', '.join(arguments)})"

    def _math(self, name: str, *arguments: str) -> str:
        self.needs_math = True
        return f"{name}({', '.join(arguments)})"

    def _is_text(self, node: ast.expr) -> bool:
        if isinstance(node, ast.IfExp):
            return self._is_text(node.body)
        return getattr(node, "id", None) in self._texts or isinstance(getattr(node, "value", None), str)

    def _compare(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> str:
        if isinstance(sign, ast.In | ast.NotIn):
            if isinstance(right, ast.List | ast.Tuple):
                found = " || ".join(self._compare(left, ast.Eq(), item) for item in right.elts) or "0"
            elif self._is_text(left) and self._is_text(right):
                found = f"strstr({self._code(right)}, {self._code(left)}) != NULL"
            else:
                raise KeyError(sign)
            return f"{'!' * isinstance(sign, ast.NotIn)}({found})"
        if self._is_text(left) != self._is_text(right):
            return {ast.Eq: "0", ast.NotEq: "1"}[type(sign)]
        a, b = self._code(left), self._code(right)
        return (
            f"strcmp({a}, {b}) {_SIGNS[type(sign)]} 0"
            if self._is_text(left)
            else f"{a} {_SIGNS[type(sign)]} {b}"
        )

    def _call(self, name: str, arguments: list[str]) -> str:
        if name in ("min", "max") and len(arguments) > 1:
            first, *rest = arguments
            return self._helper(name, first, rest[0] if len(rest) == 1 else self._call(name, rest))
        if len(arguments) != 1 or name in ("min", "max"):
            raise KeyError(name)
        if name in _FROM_MATH:
            return self._math(_FROM_MATH[name], *arguments)
        return arguments[0] if name == "float" else self._helper(name, *arguments)

    def _code(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(str(value)):
                return text(value)
            case ast.Constant(int(value) | float(value)):
                return number(float(value))
            case ast.Name("true" | "false" as name):
                return str(int(name == "true"))
            case ast.Name(name):
                return self._names[name] if name in self._texts else f"(double){self._names[name]}"
            case ast.UnaryOp(sign, operand):
                return f"({_SIGNS[type(sign)]}{self._code(operand)})"
            case ast.BoolOp(joint, values):
                return "(" + f" {_SIGNS[type(joint)]} ".join(map(self._code, values)) + ")"
            case ast.Compare(left, signs, others):
                pairs = zip(pairwise([left, *others]), signs, strict=True)
                return "(" + " && ".join(self._compare(a, sign, b) for (a, b), sign in pairs) + ")"
            case ast.IfExp(test, body, other):
                return f"({self._code(test)} ? {self._code(body)} : {self._code(other)})"
            case ast.Call(ast.Name(name), arguments):
                return self._call(name, list(map(self._code, arguments)))
            case ast.BinOp(left, operation, right):
                return self._arithmetic(self._code(left), type(operation), self._code(right))
        raise KeyError(node)

    def _arithmetic(self, a: str, operation: type[ast.operator], b: str) -> str:
        if operation in _DIVISIONS:
            return self._helper(_DIVISIONS[operation], a, b, "&ok")
        if operation in _BITWISE:
            return f"(double)((long long){a} {_BITWISE[operation]} (long long){b})"
        return self._math("pow", a, b) if operation is ast.Pow else f"({a} {_SIGNS[operation]} {b})"
