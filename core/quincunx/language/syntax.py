"""Reads expression strings and the JSON graph form into one kind of syntax tree."""

import math
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from cachetools import LRUCache, cached
from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from quincunx.language.commas import JOINED_DIGITS, ambiguous_comma
from quincunx.schemas.errors import ErrorDetail, RequestError, pointer, suggestion
from quincunx.schemas.limits import Limits

GRAMMAR = r"""
?start: either
?either: both | either OR both -> binary
?both: negation | both AND negation -> binary
?negation: comparison | NOT negation -> unary
?comparison: sum | sum (COMPARE sum)+
?sum: product | sum SIGN product -> binary
?product: signed | product TIMES signed -> binary
?signed: atom | SIGN signed -> unary | atom POWER signed -> binary
?atom: NUMBER -> number
     | NAME -> name
     | TEXT -> text
     | atom MEMBER -> member
     | atom OPEN keyword ("," keyword)* "]" -> select
     | atom OPEN either? COLON either? "]" -> slice
     | "(" either ")"
     | OPEN _items? "]" -> vector
     | atom OPEN either "]" -> binary
     | NAME "(" _arguments? condition? ")" -> call
_items: either ("," either)* ","?
_arguments: _argument ("," _argument)* ","?
_argument: either | keyword
keyword: KEYWORD either
condition: BAR either

TEXT: /"[^"]*"|'[^']*'/
MEMBER: /\.[^\W\d]\w*/
COLON: ":"
KEYWORD.2: /[^\W\d]\w*(\.\d+)?\s*=(?!=)/
NAME: /([A-Za-z_]|[^\s\x00-\x7f])(\w|[^\s\x00-\x7f])*/
NUMBER: /([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
COMPARE: /<=|>=|==|!=|<|>/
POWER.2: /\^|\*\*/
TIMES: /\/\/|[*\/%]/
SIGN: /[+-]/
OR: "or"
AND: "and"
NOT: "not"
OPEN: "["
BAR: "|"
%ignore /\s+/
"""

OPERATORS = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floordiv", "%": "mod", "^": "pow", "**": "pow"},
    **{"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne", "and": "and", "or": "or", "[": "index"},
}
RESERVED = frozenset({"and", "or", "not"})
_CACHED_CHARACTERS = 100_000
"""Their trees take about 15 MB at most."""
_HINTS = {
    "=": " To compare, write '=='.",
    "&": " Write 'and'.",
    "|": " Write 'or'. A bar marks a query's condition, as in P(a | b).",
    "!": " Write 'not' or '!='.",
    ",": " Numbers take a decimal point and no thousands separator.",
    "(": " To multiply, write '*'.",
    '"': " Text needs a closing quote.",
    "%": " '%' is the remainder: write 5% as 0.05.",
}


class Syntax(NamedTuple):
    """A node of a syntax tree.

    | kind | value | children |
    |---|---|---|
    | number, text, name | the number, text or name | |
    | vector | | its elements |
    | call | the function or distribution | its arguments |
    | keyword | the argument's name | its value |
    | chain | the comparisons, such as `lt` | what they compare |
    | member | the column | the table |
    | select | | the array, then a keyword for each axis |
    | slice | whether each end is given | the vector, then those ends |
    | over | | a plain vector, and the axes to give it |
    | at | a JSON pointer | the tree that stands there |
    | node | a value that is already lowered | |
    """

    kind: str
    value: Any
    children: Sequence["Syntax"] = ()
    column: int | None = None

    @property
    def inner(self) -> "Syntax":
        """The tree without the marks of where it stands."""
        return self.children[0].inner if self.kind == "at" else self


def mentions(tree: Syntax, name: str, kind: str = "name") -> bool:
    stack = [tree]
    while stack:
        if (top := stack.pop()).kind == kind and top.value == name:
            return True
        stack += top.children
    return False


class _Unreadable(Exception):
    def __init__(self, detail: str, token: Token) -> None:
        self.detail, self.column = detail, _column(token)


def _column(token: Token) -> int:
    return (token.start_pos or 0) + 1


class _Builder(Transformer[Token, Syntax]):
    def number(self, items: list[Token]) -> Syntax:
        if math.isinf(value := float(items[0])):
            raise _Unreadable(f"The number {items[0][:30]} is too large for float64.", items[0])
        return Syntax("number", value, (), _column(items[0]))

    def name(self, items: list[Token]) -> Syntax:
        if not items[0].isidentifier():
            odd = next((c for c in items[0] if not ("a" + c).isidentifier()), items[0][0])
            raise _Unreadable(f"Unexpected {odd!r}. Operators are written in ASCII.", items[0])
        return Syntax("name", str(items[0]), (), _column(items[0]))

    def text(self, items: list[Token]) -> Syntax:
        return Syntax("text", items[0][1:-1], (), _column(items[0]))

    def member(self, items: list[Any]) -> Syntax:
        return Syntax("member", items[1][1:], items[:1], items[0].column)

    def select(self, items: list[Any]) -> Syntax:
        return Syntax("select", None, [items[0], *items[2:]], _column(items[1]))

    def slice(self, items: list[Any]) -> Syntax:
        present = (isinstance(items[2], Syntax), isinstance(items[-1], Syntax))
        return Syntax("slice", present, [item for item in items if isinstance(item, Syntax)], _column(items[1]))

    def unary(self, items: list[Any]) -> Syntax:
        sign, operand = items
        return operand if sign == "+" else Syntax("call", "neg" if sign == "-" else "not", (operand,), _column(sign))

    def binary(self, items: list[Any]) -> Syntax:
        left, operator, right = items
        return Syntax("call", OPERATORS[operator], (left, right), _column(operator))

    def comparison(self, items: list[Any]) -> Syntax:
        return Syntax("chain", [OPERATORS[operator] for operator in items[1::2]], items[::2], _column(items[1]))

    def vector(self, items: list[Any]) -> Syntax:
        return Syntax("vector", None, items[1:], _column(items[0]))

    def keyword(self, items: list[Any]) -> Syntax:
        return Syntax("keyword", items[0].rstrip("=").rstrip(), items[1:], _column(items[0]))

    condition = keyword

    def call(self, items: list[Any]) -> Syntax:
        return Syntax("call", str(items[0]), items[1:], _column(items[0]))


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder())


def parse(text: str, where: str, limits: Limits) -> Syntax:
    """The tree of one expression that stands at the pointer `where`."""
    limits.require("max_expression_length", len(text), where, "characters in one expression")
    return _parsed(text, where).tree


class _Parsed(NamedTuple):
    tree: Syntax
    characters: int


@cached(LRUCache(_CACHED_CHARACTERS, getsizeof=lambda each: each.characters), lock=threading.Lock())
def _parsed(text: str, where: str) -> _Parsed:
    """Remembered, because a model's variants share most of their text.

    Calls are told apart by identity, so the same text in another place must get a tree of its own.
    """
    try:
        tree: Any = _parser().parse(text)
    except _Unreadable as error:
        raise RequestError.of(ErrorDetail(where, error.detail, error.column)) from None
    except UnexpectedInput as error:
        raise RequestError.of(_unexpected(error, text, where)) from None
    if JOINED_DIGITS.search(text) and (doubt := ambiguous_comma(text, _parser().lex(text))):
        raise RequestError.of(ErrorDetail(where, *doubt))
    return _Parsed(Syntax("at", where, (tree,)), len(text) + len(where))


def _unexpected(error: UnexpectedInput, text: str, where: str) -> ErrorDetail:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        hint = _HINTS["%"] if text.rstrip().endswith("%") else ""
        detail = f"The expression ends too early.{hint}" if text.strip() else "The expression is empty."
        return ErrorDetail(where, detail, len(text) + 1)
    at = error.pos_in_stream or 0
    found = str(error.token) if isinstance(error, UnexpectedToken) else text[at]
    hint = _HINTS["%"] if text[:at].rstrip().endswith("%") else _HINTS.get(found[-1], "")
    hint = " Write a formula without its leading '='." if found == "=" and not text[:at].strip() else hint
    return ErrorDetail(where, f"Unexpected {found[:30]!r}.{hint}", at + 1)


_FORMS = {"expr": (), "dist": ("params",), "op": ("args",)}
LABELS = ("unit", "description")


def read(node: Any, where: str, limits: Limits, depth: int = 0) -> Syntax:
    """The tree of a variable in any of its JSON forms."""
    if isinstance(node, str):
        return parse(node, where, limits)
    if isinstance(node, Syntax):
        return node
    if isinstance(node, int | float):
        if not abs(node) <= 1.7976931348623157e308:
            raise RequestError.of(ErrorDetail(where, "A number must be finite and fit in float64."))
        return Syntax("number", float(node))
    limits.require("max_nesting", depth, where, "levels of nesting")

    def child(item: Any, *path: str | int) -> Syntax:
        return read(item, where + pointer(*path), limits, depth + 1)

    if isinstance(node, list):
        limits.require("max_nodes", len(node), where, "elements")
        tree = Syntax("vector", None, [child(item, k) for k, item in enumerate(node)])
        return Syntax("at", where, (tree,))
    form = _form(node, where)
    over = [child(node["over"], "over")] if "over" in node else []
    options = [Syntax("keyword", "over", over)] if over else []
    if form == "expr":
        if not over:
            return child(node["expr"], "expr")
        tree = Syntax("over", None, [child(node["expr"], "expr"), *over])
    elif form == "op":
        args = [child(arg, "args", k) for k, arg in enumerate(node.get("args", []))]
        tree = Syntax("call", node["op"], [*args, *options])
    else:
        params = [Syntax("keyword", k, [child(v, "params", k)]) for k, v in sorted(node.get("params", {}).items())]
        tree = Syntax("call", node["dist"], [*params, *options])
    return Syntax("at", where, (tree,))


def _form(node: Any, where: str) -> str:
    """Which of the three object forms this is, once its fields are checked."""
    if not isinstance(node, dict):
        raise RequestError.of(ErrorDetail(where, "Expected a number, a list, an expression or an object."))
    forms = [form for form in _FORMS if form in node]
    allowed = [*forms, *_FORMS[forms[0]]] if len(forms) == 1 else [*_FORMS, "params", "args"]
    allowed += ["over", *LABELS]
    types = {"expr": object, "over": object, "params": dict, "args": list}
    faults = []
    for key, value in node.items():
        if key not in allowed:
            faults.append(ErrorDetail(where + pointer(key), f"Unknown field '{key}'.{suggestion(str(key), allowed)}"))
        elif not isinstance(value, types.get(key, str)):
            kind = {"params": "an object", "args": "a list"}.get(key, "text")
            faults.append(ErrorDetail(where + pointer(key), f"'{key}' must be {kind}."))
    if len(forms) != 1:
        faults.append(ErrorDetail(where, "An object needs exactly one of 'expr', 'dist' and 'op'."))
    if faults:
        raise RequestError.of(*faults)
    return forms[0]
