"""What code does, without its comments, docstrings and layout."""

import ast
import dis
import hashlib
import inspect
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache, partial
from types import CodeType
from typing import Any

_SPELLING = {"ctx", "kind", "type_comment"}
_PADDING = {"NOP", "EXTENDED_ARG"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_NAMED = {*dis.hasname, *dis.haslocal, *dis.hasfree}


@dataclass(frozen=True)
class Outline:
    digest: str
    imports: frozenset[str]
    """Every dotted name that may be a module. A relative one keeps its leading dots."""
    attributes: frozenset[str]


@cache
def outline(source: str) -> Outline:
    """Empty fields are left out, so that those which a newer Python adds change no digest."""
    try:
        waiting: list[Any] = [ast.parse(source)]
    except SyntaxError:
        # It cannot run either, but it may lie unused in a package that counts as a whole.
        waiting = [source]
    words, imports, attributes = [], set(), set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            words.append(f"[{len(item)}")
            waiting += item
        elif isinstance(item, ast.AST):
            fields = _filled_fields(item)
            if isinstance(item, ast.JoinedStr):
                # Some versions of Python put empty texts between the parts of an f-string.
                fields = [("values", [x for x in item.values if getattr(x, "value", None) != ""])]
            elif isinstance(item, ast.Attribute):
                attributes.add(item.attr)
            elif isinstance(item, ast.Import | ast.ImportFrom):
                imports |= _imported(item)
            words.append(" ".join([type(item).__name__, *(name for name, _ in fields)]))
            waiting += [value for _, value in fields]
        else:
            words.append(ascii(item))
    digest = hashlib.sha256("\n".join(words).encode()).hexdigest()
    return Outline(digest, frozenset(imports), frozenset(attributes))


def behaviour(code: CodeType) -> list[Any]:
    """Compiled code with its operands spelt out, since a docstring shifts their numbering."""
    steps: list[dis.Instruction] = []
    bytecode = dis.Bytecode(code)
    for step in bytecode:
        if step.opname == "STORE_NAME" and step.argval in ("__doc__", "__firstlineno__"):
            steps.pop()
        elif step.opname not in _PADDING:
            steps.append(step)
    position = partial(bisect_left, [step.offset for step in steps])

    def operand(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasconst:
            return code.co_consts[step.arg or 0]
        if step.opcode in _JUMPS:
            return position(step.argval)
        return step.argrepr if step.opcode in _NAMED else step.arg

    handlers = [
        [position(offset) for offset in (entry.start, entry.end, entry.target)]
        for entry in bytecode.exception_entries  # type: ignore[attr-defined]
    ]
    return [inspect.getargs(code), [(step.opname, operand(step)) for step in steps], handlers]


def _filled_fields(node: ast.AST) -> list[tuple[str, Any]]:
    fields = []
    for name in sorted(set(node._fields) - _SPELLING):
        if isinstance(value := getattr(node, name, None), list):
            value = [part for part in value if not _does_nothing(part)] or None
        if value is not None:
            fields.append((name, value))
    return fields


def _does_nothing(node: object) -> bool:
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_text or isinstance(node, ast.Pass)


def _imported(node: ast.Import | ast.ImportFrom) -> set[str]:
    if isinstance(node, ast.Import):
        return {alias.name for alias in node.names}
    stem = "." * node.level + (f"{node.module}." if node.module else "")
    return {stem + alias.name for alias in node.names}
