"""R's grammar for expressions, with a few of Python's spellings, and the trees that it gives."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

from ppl_mixture.support.errors import InputError

# From the loosest operator to the tightest, as in R's ?Syntax. `!` takes a whole comparison, anywhere.
_GRAMMAR = r"""
!?start: either | either "~" either -> binary | "~" either -> unary
!?either: both | either ("|" | "||") both -> binary
!?both: comparison | both ("&" | "&&") comparison -> binary
!?comparison: sum | sum ("<" | "<=" | ">" | ">=" | "==" | "!=" | "<-") sum -> binary
!?sum: product | sum ("+" | "-") product -> binary
!?product: special | product ("*" | "/" | "//" | "%") special -> binary
!?special: range | special SPECIAL range -> binary
!?range: signed | range ":" signed -> binary
!?signed: power | ("+" | "-") signed -> unary | "!" comparison -> unary
!?power: atom | atom ("^" | "**") signed -> binary
?atom: NAME -> name
    | QUOTED -> quoted
    | NUMBER -> number
    | TEXT -> text
    | "(" either ")" -> group
    | "{" either "}" -> braces
    | "[" _arguments? "]" -> vector
    | (NAME "::")? NAME "(" _arguments? ")" -> call
_arguments: argument ("," argument)*
argument: (NAME "=")? either

NAME: /([^\W\d]|\.(?!\d))[\w.\u0300-\u036f]*/
QUOTED: /`[^`]+`/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?L?/
TEXT: /"([^"\\]|\\["'\\])*"|'([^'\\]|\\["'\\])*'/
SPECIAL: /%[^%\s]*%/
%ignore /\s+/
"""
_SAME_OPERATOR = {"^": "**", "%": "%%", "//": "%/%"}
_ADVICE = {
    "$": "Write the column's name alone: x for data$x.",
    "[": "A formula cannot pick rows or columns with [ ]. Do that in the data.",
    "=": "To compare, write ==.",
    "and": "Write &.",
    "or": "Write |.",
    "if": "Write ifelse(test, yes, no).",
    "in": "Write x %in% c(1, 2).",
    **dict.fromkeys(("<", "<=", ">", ">="), "Join comparisons with &, as in I(x > 3 & x < 6)."),
}
_PLAIN_NAME = re.compile(r"[^\W\d][\w.]*")

type Node = Name | Constant | Call


@dataclass(frozen=True)
class Name:
    text: str
    quoted: bool = False

    def __str__(self) -> str:
        return f"`{self.text}`" if self.quoted else self.text


@dataclass(frozen=True)
class Constant:
    value: float | str

    def __str__(self) -> str:
        return repr(self.value).removesuffix(".0")


@dataclass(frozen=True)
class Call:
    """A function with its arguments. As in R, operators and parentheses are functions too."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[str, ...] = ()
    """Each argument's keyword, or "". An operator has none."""

    def __str__(self) -> str:
        parts = [str(argument) for argument in self.arguments]
        if self.function == "(":
            return f"({parts[0]})"
        if self.keywords or not parts:
            given = [f"{key}={part}" if key else part for key, part in zip(self.keywords, parts, strict=True)]
            return f"{self.function}({', '.join(given)})"
        if len(parts) == 1:
            return self.function + parts[0]
        return (":" if self.function == ":" else f" {self.function} ").join(parts)


def read(text: str) -> Node:
    """The tree of a formula. Raises InputError, with the place, if the text is not in the grammar."""
    from lark import UnexpectedInput

    try:
        tree: Node = _parser().parse(text)
    except UnexpectedInput as error:
        found = getattr(error, "token", None) or getattr(error, "char", "")
        if not found or getattr(found, "type", "") == "$END":
            why = "it ends too soon. A term or a closing bracket is missing."
        else:
            advice = _ADVICE.get(str(found), "Put a name with spaces or symbols between backticks.")
            why = f"{str(found)!r} cannot follow {text[: error.pos_in_stream].rstrip()!r}. {advice}"
        raise InputError(f"The formula {text!r} cannot be read: {why}") from None
    return tree


def walk(tree: Node) -> Iterator[Node]:
    """Every node, from left to right. A sum of a thousand terms is too deep for recursion."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, Call):
            waiting += reversed(node.arguments)


def written(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if _PLAIN_NAME.fullmatch(name) else f"`{name}`"


def _binary(left: Node, operator: str, right: Node) -> Node:
    if operator == "<-":
        raise InputError("In R, <- assigns. To compare with a negative number, write x < -1.")
    return Call(_SAME_OPERATOR.get(operator, str(operator)), (left, right))


def _call(*parts: Any) -> Node:
    function = str([part for part in parts if isinstance(part, str)][-1])  # The package does not matter.
    pairs = [part for part in parts if isinstance(part, tuple)]
    match function, pairs:
        case "Q", [(_, Constant(str(name)))]:
            return Name(name, quoted=True)
    return Call(function, tuple(node for _, node in pairs), tuple(key for key, _ in pairs))


# For each rule of the grammar: from the parts that it matched to their node.
_BUILDERS: dict[str, Callable[..., Any]] = {
    "binary": _binary,
    "unary": lambda operator, operand: Call(str(operator), (operand,)),
    "name": lambda token: Name(str(token)),
    "quoted": lambda token: Name(token[1:-1], quoted=True),
    "number": lambda token: Constant(float(token.removesuffix("L"))),
    "text": lambda token: Constant(re.sub(r"\\(.)", r"\1", token[1:-1])),
    "group": lambda inner: Call("(", (inner,)),
    "braces": lambda inner: Call("I", (inner,), ("",)),
    "vector": partial(_call, "c"),
    "argument": lambda *parts: (str(parts[0]) if len(parts) == 2 else "", parts[-1]),
    "call": _call,
}


@cache
def _parser() -> Any:
    from lark import Lark  # Fits to arrays never need it.

    builders = {rule: lambda parts, build=build: build(*parts) for rule, build in _BUILDERS.items()}
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=SimpleNamespace(**builders))
