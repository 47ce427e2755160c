"""From a formula's text to its response, terms and offsets."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor, Term, Token

from ppl_mixture.spec.errors import InputError
from ppl_mixture.spec.regression.choices import listed
from ppl_mixture.spec.regression.expressions import FUNCTIONS, is_column, makes_labels, names_in
from ppl_mixture.spec.regression.operators import GuardedOperators

_PARSER = DefaultFormulaParser(operator_resolver=GuardedOperators())
_QUOTED = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')""")
_SEVERAL_WORDS = re.compile(r"[^\W\d]\w*(?:[ .]\w+)+")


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
        bare = all(len(term.factors) == 1 and is_column(term.factors[0]) for term in self.terms)
        return tuple(factor.expr for factor in self.factors) if bare else None

    def __str__(self) -> str:
        terms = [":".join(map(_written, term.factors)) for term in self.terms]
        offsets = [f"offset({_written(offset)})" for offset in self.offsets]
        return " + ".join([*(["0"] if not self.intercept else [] if terms else ["1"]), *terms, *offsets])


@dataclass(frozen=True, eq=False)
class Formula:
    response: Factor
    parts: tuple[Predictors, ...]
    positions: dict[str, int]
    """Each column that the formula reads, as the formula spells it, and its place in the data."""
    labelled: frozenset[str]
    """The columns that stand inside C(...): labels, whatever they look like."""


@lru_cache(maxsize=256)
def parse(text: str, header: tuple[Any, ...], reserved: tuple[str, ...] = ()) -> Formula:
    """Read a formula for data with these column names. `.` stands for none of the `reserved` columns."""
    columns = [str(name) for name in header]
    try:
        tokens = list(_PARSER.get_tokens(_in_formulaic_spelling(text, columns)))
        mentioned = [
            token.to_factor() for token in tokens if token.kind in (Token.Kind.NAME, Token.Kind.PYTHON)
        ]
        spelling = {find_column(name, columns): name for name in columns_read(mentioned, columns)}
        tree = _PARSER.get_ast_from_tokens(tokens, context={})
        response = _response(tree, text)
        explained = columns_read([response], columns)
        hidden = {find_column(name, columns) for name in reserved} - spelling.keys()
        others = [spelling.get(place, name) for place, name in enumerate(columns) if place not in hidden]
        context = {"__formulaic_variables_available__": others, "__formulaic_variables_used_lhs__": explained}
        right = _PARSER.get_terms_from_ast(tree, context=context).rhs
    except (FormulaicError, SyntaxError) as error:
        raise InputError(f"The formula {text!r} cannot be read: {str(error).splitlines()[0]}") from error
    if "1" in columns and (Factor("1") in mentioned or any(token.token == "." for token in tokens)):
        raise InputError("A column named 1 cannot be told from the intercept. Rename it.")

    parts = tuple(_predictors(terms, response) for terms in (right if isinstance(right, tuple) else [right]))
    factors = [*(factor for part in parts for factor in (*part.factors, *part.offsets)), response]
    positions = {name: find_column(name, columns) for name in (*columns_read(factors, columns), *reserved)}
    return Formula(
        response, parts, positions, frozenset(columns_read(filter(makes_labels, factors), columns))
    )


def columns_read(factors: Iterable[Factor], columns: Sequence[str]) -> list[str]:
    """The names that must be columns. Inside Python code, `np` or `contr` is ours unless the data has it."""
    read: dict[str, None] = {}
    for factor in factors:
        for name in names_in(factor).values:
            if is_column(factor) or name in columns or name not in FUNCTIONS:
                read[name] = None
    return list(read)


def find_column(name: str, columns: Sequence[str]) -> int:
    """The column's place. Letter case and the encoding of accents matter only where they tell two apart."""
    if (count := columns.count(name)) == 1:
        return columns.index(name)
    alike = [place for place, column in enumerate(columns) if _folded(column) == _folded(name)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise InputError(f"The data has {count or len(alike)} columns named {name!r}. Rename all but one.")
    near = difflib.get_close_matches(name, columns, n=1)
    raise InputError(
        f"The data has no column {name!r}.{f' Did you mean {near[0]!r}?' if near else ''} Its columns are "
        f"{listed(columns)}. In a formula, put a name with symbols between backticks."
    )


def formula_text(response: Factor, parts: Iterable[Predictors]) -> str:
    return f"{_written(response)} ~ {' | '.join(map(str, parts))}"


def _written(factor: Factor) -> str:
    return f"`{factor.expr}`" if is_column(factor) and not factor.expr.isidentifier() else factor.expr


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _in_formulaic_spelling(text: str, columns: Sequence[str]) -> str:
    """Quote names such as `body mass` and `Sepal.Length`, and read ^ as R does: in Python it is
    exclusive or."""
    phrases = sorted(filter(_SEVERAL_WORDS.fullmatch, columns), key=len, reverse=True)
    phrase = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, phrases))})(?![\w.(])", re.IGNORECASE)
    pieces = _QUOTED.split(text)
    for index in range(0, len(pieces), 2):
        piece = pieces[index].replace("^", "**").replace("as.factor(", "factor(")
        pieces[index] = phrase.sub(r"`\1`", piece) if phrases else piece
    return "".join(pieces)


def _response(tree: Any, text: str) -> Factor:
    if not isinstance(tree, ASTNode) or tree.operator.symbol != "~" or tree.operator.arity != 2:
        raise InputError(f"The formula {text!r} has no response. Write it as 'y ~ x'.")
    left = next(iter(tree.args))
    if not isinstance(left, Token) or left.kind not in (Token.Kind.NAME, Token.Kind.PYTHON):
        raise InputError(
            f"The left of {text!r} must be one column or one call. Put arithmetic inside I(...), and write "
            "successes with failures as cbind(successes, failures)."
        )
    return left.to_factor()


def _predictors(written: Iterable[Term], response: Factor) -> Predictors:
    terms, offsets, intercept = [], [], False
    for term in written:
        calls = [f for f in term.factors if not is_column(f) and f.expr.startswith("offset(")]
        if not term.degree:
            intercept = True
        elif response in term.factors:
            raise InputError(
                f"The response {response.expr} also stands among the predictors. Remove it there."
            )
        elif not calls:
            terms.append(term)
        elif len(term.factors) == 1:
            offsets.append(
                Factor(calls[0].expr.removeprefix("offset(").removesuffix(")"), eval_method="python")
            )
        else:
            raise InputError(f"An offset cannot be part of an interaction, as in {term}. Add it with +.")
    predictors = Predictors(tuple(terms), intercept, tuple(offsets))
    names = [names_in(factor) for factor in predictors.factors]
    for name in {name for n in names for name in n.values} & {name for n in names for name in n.functions}:
        mend = "Write factor(...) for C(...)" if name == "C" else "Rename the column"
        raise InputError(f"The formula uses {name} both as a column and as a function. {mend}.")
    return predictors
