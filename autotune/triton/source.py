"""Reads a kernel's source: a digest of what it computes, and which of its arguments it reads and writes."""

import ast
import inspect
import textwrap
from contextlib import suppress
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import triton.language as tl

from autotune.core.values import digest_of
from autotune.triton.calls import described


def _definition(jitted: Any) -> ast.FunctionDef:
    # Libraries that generate kernels replace `src`. The interpreter's functions have none.
    text = getattr(jitted, "src", None) or textwrap.dedent(inspect.getsource(jitted.fn))
    definition = ast.parse(text).body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list = []
    return definition


def _scope(jitted: Any) -> dict[str, Any]:
    function = jitted.fn
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            scope[name] = cell.cell_contents
    return scope


def _resolved(node: ast.AST, scope: dict[str, Any]) -> Any:
    """What a name such as `helper` or `module.helper` stands for outside the kernel, or None."""
    if isinstance(node, ast.Name):
        return scope.get(node.id)
    if isinstance(node, ast.Attribute):
        parent = _resolved(node.value, scope)
        return vars(parent).get(node.attr) if isinstance(parent, ModuleType) else None
    return None


def _is_users_kernel(value: Any) -> bool:
    is_jitted = any(kind.__name__ in ("JITCallable", "InterpretedFunction") for kind in type(value).__mro__)
    return is_jitted and not value.fn.__module__.startswith("triton.")


def source_digest(jitted: Any) -> str:
    """Changes with the kernel's code, the kernels that it calls and the constants that it reads.

    Triton's own `cache_key` also changes with a comment, and with a line added above the kernel.
    """
    parts = []
    seen = [jitted]
    for current in seen:
        definition = _definition(current)
        parts.append(ast.unparse(definition))
        scope = _scope(current)
        for name in current.fn.__code__.co_varnames:
            scope.pop(name, None)
        for node in ast.walk(definition):
            value = _resolved(node, scope)
            if _is_users_kernel(value) and not any(value is known for known in seen):
                seen.append(value)
            elif isinstance(value, tl.constexpr | tl.dtype | int | float | str):
                parts.append(f"{ast.unparse(node)} = {described(value)}")
    return digest_of(parts)


@dataclass
class Accesses:
    """The names of the arguments whose memory a kernel may read, and may write."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)


def accesses(jitted: Any) -> Accesses:
    found = Accesses()
    _Pointers(jitted, {name: {name} for name in jitted.arg_names}, found, ()).follow()
    return found


class _Pointers(ast.NodeVisitor):
    """Follows arguments through assignments and calls, to the loads and stores that they address."""

    def __init__(
        self, jitted: Any, origins: dict[str, set[str]], found: Accesses, callers: tuple[Any, ...]
    ) -> None:
        self._definition = _definition(jitted)
        self._scope = _scope(jitted)
        # For each variable, the kernel's arguments that it may point into.
        self._origins = origins
        self._found = found
        self._callers = (*callers, jitted)
        self._returned: set[str] = set()

    def follow(self) -> set[str]:
        """Records the function's accesses, and gives the origins of what it returns."""
        self.visit(self._definition)
        return self._returned

    def generic_visit(self, node: ast.AST) -> set[str]:
        return set().union(*map(self.visit, ast.iter_child_nodes(node)))

    def visit_Constant(self, node: ast.Constant) -> set[str]:
        return set()

    def visit_Name(self, node: ast.Name) -> set[str]:
        return self._origins.get(node.id, set())

    def visit_Attribute(self, node: ast.Attribute) -> set[str]:
        return set() if node.attr in ("dtype", "type", "shape") else self.visit(node.value)

    def visit_Return(self, node: ast.Return) -> set[str]:
        self._returned |= self.generic_visit(node)
        return set()

    def visit_Assign(self, node: ast.Assign) -> set[str]:
        return self._assign(node.targets[0], node.value)

    def visit_AugAssign(self, node: ast.AugAssign) -> set[str]:
        return self._assign(node.target, node.value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> set[str]:
        return self._assign(node.target, node.value) if node.value else set()

    def _assign(self, target: ast.expr, value: ast.expr) -> set[str]:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                self._assign(*pair)
            return set()
        origins = self.visit(value)
        for node in ast.walk(target):
            if isinstance(node, ast.Name):
                # What it held before stays, since the assignment may be in one branch of an `if`.
                self._origins[node.id] = self.visit(node) | origins
        return set()

    def visit_Call(self, node: ast.Call) -> set[str]:
        positional = [self.visit(argument) for argument in node.args]
        named = {keyword.arg or "": self.visit(keyword.value) for keyword in node.keywords}
        callee = _resolved(node.func, self._scope)
        if _is_users_kernel(callee) and not any(callee is caller for caller in self._callers):
            origins = dict(zip(inspect.signature(callee.fn).parameters, positional, strict=False)) | named
            return _Pointers(callee, origins, self._found, self._callers).follow()

        # A descriptor's `load` and `store` are methods. Otherwise the pointer is the first argument.
        owner = self.visit(node.func)
        everything = owner.union(*positional, *named.values())
        address = owner or (positional[0] if positional else everything)
        operation = getattr(callee, "__name__", None) or ast.unparse(node.func).rpartition(".")[2]
        is_atomic = operation.startswith("atomic_")
        reads = is_atomic or operation in ("load", "gather", "load_tensor_descriptor")
        writes = is_atomic or operation in ("store", "scatter", "store_tensor_descriptor")
        if reads:
            self._found.read |= address
        if writes:
            self._found.written |= address
        return set() if reads or writes else everything
