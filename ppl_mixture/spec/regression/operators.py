"""formulaic's operators, refusing what looks like arithmetic but would silently do nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.types import Operator, OrderedSet, Term

from ppl_mixture.spec.errors import InputError

MAX_COEFFICIENTS = 2_000

type _Terms = OrderedSet[Term]
type _Expansion = Callable[[_Terms, _Terms], _Terms]


class GuardedOperators(DefaultOperatorResolver):
    @property
    def operators(self) -> list[Operator]:
        guards = {"**": _power, "*": _product, ":": _product, "-": _difference}
        return [
            Operator(
                operator.symbol,
                arity=2,
                precedence=operator.precedence,
                associativity=operator.associativity,
                to_terms=partial(guards[operator.symbol], operator.to_terms),
            )
            if operator.symbol in guards and operator.arity == 2
            else operator
            for operator in super().operators
        ]


def _power(_: _Expansion, terms: _Terms, exponent: _Terms) -> _Terms:
    """(a + b + c)**2 is every interaction of up to two terms. Built up one order at a time."""
    order = " + ".join(map(str, exponent))
    if len(terms) == 1 or not order.isdecimal() or int(order) < 1:
        base = _written(terms)
        raise InputError(
            f"In a formula, {base}**{order} and {base}^{order} ask for interactions, not for a power. "
            f"Write I({base}**{order})."
        )
    crossed = terms
    for _order in range(1, min(int(order), len(terms))):
        crossed = _by_degree([*crossed, *(left * right for left in crossed for right in terms)])
    return crossed


def _product(expand: _Expansion, left: _Terms, right: _Terms) -> _Terms:
    if len(left) == 1 and list(left) == list(right):
        base = _written(left)
        raise InputError(f"In a formula, {base} times {base} is just {base}. Write I({base}**2).")
    return _by_degree(expand(left, right))


def _difference(expand: _Expansion, left: _Terms, right: _Terms) -> _Terms:
    for term in right:
        if term.degree and term not in left:
            raise InputError(
                f"In a formula, '- {term}' removes that term, but it is not there to remove. "
                f"To subtract, write I(a - {term})."
            )
    return expand(left, right)


def _by_degree(terms: Any) -> _Terms:
    """Within one product, main effects come before interactions, as in R."""
    ordered = OrderedSet(sorted(terms, key=lambda term: term.degree))
    if len(ordered) > MAX_COEFFICIENTS:
        raise InputError(f"The formula expands to more than {MAX_COEFFICIENTS:,} terms, which is the limit.")
    return ordered


def _written(terms: _Terms) -> str:
    text = " + ".join(map(str, terms))
    return text if len(terms) == 1 else f"({text})"
