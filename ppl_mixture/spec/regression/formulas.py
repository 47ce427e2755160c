"""From a formula's text to its response, terms and offsets."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from ppl_mixture.spec.regression.expressions import Factor, columns_read
from ppl_mixture.spec.regression.language.functions import CONSTANTS, LABELLING, METHODS, find_function
from ppl_mixture.spec.regression.language.syntax import Call, Name, Node, read, walk, written
from ppl_mixture.spec.regression.operators import Expansion
from ppl_mixture.support.errors import InputError, listed

_QUOTED = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')""")
_SEVERAL_WORDS = re.compile(r"[^\W\d][\w.]*(?: [\w.]+)+")
_DOT = Name(".")


class Term(NamedTuple):
    """A main effect, or an interaction of several factors."""

    factors: tuple[Factor, ...]

    @property
    def label(self) -> str:
        return ":".join(factor.expr for factor in self.factors)


@dataclass(frozen=True, eq=False)
class Predictors:
    """The right-hand side of a formula, or one side of its `|`."""

    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Factor, ...] = ()

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term.factors))

    @cached_property
    def bare_columns(self) -> tuple[str, ...] | None:
        """The terms' names, if each is a column as it stands."""
        bare = all(len(term.factors) == 1 and not term.factors[0].tree for term in self.terms)
        return tuple(factor.expr for factor in self.factors) if bare else None

    def __str__(self) -> str:
        terms = [":".join(map(_as_term, term.factors)) for term in self.terms]
        offsets = [f"offset({offset})" for offset in self.offsets]
        return " + ".join([*(["0"] if not self.intercept else [] if terms else ["1"]), *terms, *offsets])


@dataclass(frozen=True, eq=False)
class ModelFormula:
    response: Factor
    parts: tuple[Predictors, ...]
    positions: dict[str, int]
    """Each column that the formula reads, as the formula spells it, and its place in the data."""
    labelled: frozenset[str]
    """The columns that need not be numbers, whatever they look like: those inside factor(...), say."""
    factors: tuple[Factor, ...]
    """Every variable. As in R, a row is left out for lacking even one that `-` removed."""


@lru_cache(maxsize=256)
def parse(text: str, header: tuple[Any, ...], reserved: tuple[str, ...] = ()) -> ModelFormula:
    """Read a formula for data with these column names. `.` stands for none of the `reserved` columns."""
    columns = [str(name) for name in header]
    tree = read(_with_phrases_quoted(text, columns))
    if not isinstance(tree, Call) or tree.function != "~" or len(tree.arguments) != 2:
        raise InputError(f"The formula {text!r} has no response. Write it as 'y ~ x'.")
    try:
        return _Reader(columns, reserved).formula(*tree.arguments)
    except RecursionError:
        raise InputError("The formula is nested too deeply. Compute a part of it as a column.") from None


def find_column(name: str, columns: Sequence[str]) -> int:
    """The column's place. Letter case and the encoding of accents matter only where they tell two apart,
    and a dot stands for any symbol, as in the names that R's read.csv makes."""
    if (count := columns.count(name)) == 1:
        return columns.index(name)
    alike = [place for place, column in enumerate(columns) if _folded(column) == _folded(name)]
    alike = alike or [place for place, column in enumerate(columns) if _as_r_reads(column) == name]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise InputError(f"The data has {count or len(alike)} columns named {name!r}. Rename all but one.")
    near = difflib.get_close_matches(name, columns, n=1)
    raise InputError(
        f"The data has no column {name!r}.{f' Did you mean {near[0]!r}?' if near else ''} Its columns are "
        f"{listed(columns)}. In a formula, put a name with symbols between backticks."
    )


class _Reader:
    """Ties the names in one formula to the data's columns."""

    def __init__(self, columns: Sequence[str], reserved: tuple[str, ...]) -> None:
        self.columns, self.reserved = columns, reserved
        self.positions: dict[str, int] = {}
        self.spelling: dict[int, str] = {}
        self.labelled: set[str] = set()

    def formula(self, left: Node, right: Node) -> ModelFormula:
        response, sides = self._factor(left), [right]
        while isinstance(sides[0], Call) and sides[0].function == "|":
            sides[:1] = sides[0].arguments
        named = {node.text for node in walk(right) if isinstance(node, Name)}
        hidden = {find_column(name, self.columns) for name in self.reserved if name not in named}
        hidden |= self.spelling.keys()

        def factors_of(node: Node) -> list[Factor]:
            if node != _DOT:
                return [self._factor(node)]
            others = [name for place, name in enumerate(self.columns) if place not in hidden]
            return [Factor(self._column(name)) for name in others]

        expansions = [Expansion(side, factors_of) for side in sides]
        parts = tuple(_predictors(expansion, response) for expansion in expansions)
        met = [_offset_in(factor) or factor for expansion in expansions for factor in expansion.factors]
        factors = tuple(dict.fromkeys([*met, response]))
        if len({factor.expr for factor in factors}) < len(factors):
            raise InputError("A column has the same name as an expression in the formula. Rename the column.")
        used = columns_read([response, *(f for part in parts for f in (*part.factors, *part.offsets))])
        labelled = self.labelled | (self.positions.keys() - {*used, *self.reserved})
        positions = self.positions | {name: find_column(name, self.columns) for name in self.reserved}
        return ModelFormula(response, parts, positions, frozenset(labelled), factors)

    def _column(self, name: str) -> str:
        """The column's name as the formula first spelt it."""
        place = find_column(name, self.columns)
        name = self.spelling.setdefault(place, name)
        self.positions[name] = place
        return name

    def _factor(self, node: Node) -> Factor:
        if isinstance(node, Name):
            return Factor(self._column(node.text))
        columns: list[str] = []
        tree = self._resolved(node, columns, outermost=True)
        if not columns and not _is_offset(tree):
            raise InputError(f"{node} reads no column. Add it to the data as one; or, to compare, write ==.")
        return Factor(str(tree), tree, tuple(dict.fromkeys(columns)))

    def _resolved(self, node: Node, columns: list[str], outermost: bool = False) -> Node:
        """The tree with its functions checked and its columns spelt one way. These are added to `columns`."""
        if isinstance(node, Name):
            if node.text in CONSTANTS and node.text not in self.columns and not node.quoted:
                return node
            columns.append(name := self._column(node.text))
            return Name(name, quoted=written(name) != name)
        if not isinstance(node, Call):
            return node
        owner, _, method = node.function.rpartition(".")
        if owner and method in METHODS and not node.arguments:
            node = Call(METHODS[method], (Name(owner), Name("TRUE")), ("", "na.rm"))
        if (node.keywords or not node.arguments) and not (outermost and _is_offset(node)):
            find_function(node.function)
        arguments = tuple(self._resolved(argument, columns) for argument in node.arguments)
        if node.function in LABELLING:
            self.labelled |= {argument.text for argument in arguments if isinstance(argument, Name)}
        return Call(node.function, arguments, node.keywords)


def _is_offset(node: Node | None) -> bool:
    return isinstance(node, Call) and node.function == "offset" and len(node.arguments) == 1


def _offset_in(factor: Factor) -> Factor | None:
    if not (isinstance(factor.tree, Call) and _is_offset(factor.tree)):
        return None
    inner = factor.tree.arguments[0]
    is_column = isinstance(inner, Name) and factor.columns
    return Factor(factor.columns[0]) if is_column else Factor(str(inner), inner, factor.columns)


def _predictors(expansion: Expansion, response: Factor) -> Predictors:
    terms, offsets = [], []
    for term in map(Term, expansion.terms):
        inside = [offset for factor in term.factors if (offset := _offset_in(factor))]
        if response in term.factors:
            raise InputError(
                f"The response {response.expr} also stands among the predictors. Remove it there."
            )
        if inside and len(term.factors) > 1:
            raise InputError(
                f"An offset cannot be part of an interaction, as in {term.label}. Add it with +."
            )
        offsets += inside
        terms += [] if inside else [term]
    if any(_offset_in(factor) not in (None, *offsets) for factor in expansion.factors):
        raise InputError(
            "R keeps an offset that - removes. Leave it out, or write offset(-x) to subtract it."
        )
    return Predictors(tuple(terms), expansion.intercept, tuple(offsets))


def _as_term(factor: Factor) -> str:
    """A bare comparison needs its parentheses back."""
    return f"({factor})" if isinstance(factor.tree, Call) and not factor.tree.keywords else str(factor)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _as_r_reads(name: str) -> str:
    return ("" if re.match(r"[^\W\d_]|\.(?!\d)", name) else "X") + re.sub(r"[^\w.]", ".", name)


def _with_phrases_quoted(text: str, columns: Sequence[str]) -> str:
    """Put backticks round names such as `body mass`."""
    phrases = sorted(filter(_SEVERAL_WORDS.fullmatch, columns), key=len, reverse=True)
    if not phrases:
        return text
    phrase = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, phrases))})(?![\w.(])", re.IGNORECASE)
    pieces = _QUOTED.split(text)
    pieces[::2] = [phrase.sub(r"`\1`", piece) for piece in pieces[::2]]
    return "".join(pieces)
