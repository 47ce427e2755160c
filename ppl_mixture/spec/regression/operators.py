"""R's algebra of terms, refusing what looks like arithmetic but would silently do nothing."""

from collections.abc import Callable, Iterable

from ppl_mixture.spec.regression.expressions import Factor
from ppl_mixture.spec.regression.language.syntax import Call, Constant, Node
from ppl_mixture.support.errors import InputError

MAX_COEFFICIENTS = 2_000  # The cost of a fit grows as their cube.

type Terms = list[frozenset[Factor]]


class Expansion:
    """The terms that one side of a formula stands for, in R's order, and whether it has an intercept."""

    def __init__(self, tree: Node, factors_of: Callable[[Node], list[Factor]]) -> None:
        """`factors_of` gives the one variable that a name or call stands for, or the many of a dot."""
        self._factors_of = factors_of
        self.intercept = True
        self.factors: dict[Factor, int] = {}
        """Every variable met, even if it was then removed, with its place in the order of meeting."""
        self.terms = [self._ordered(term) for term in sorted(self._sum(tree, True), key=len)]

    def _ordered(self, term: Iterable[Factor]) -> tuple[Factor, ...]:
        return tuple(sorted(term, key=self.factors.__getitem__))

    def _sum(self, node: Node, adding: bool) -> Terms:
        """`adding` is False behind a minus, where 1 and 0 change places."""
        signed = []
        while isinstance(node, Call) and node.function in ("+", "-") and len(node.arguments) == 2:
            signed.append((node.function, node.arguments[1]))
            node = node.arguments[0]
        if isinstance(node, Call) and node.function in ("+", "-"):
            signed.append((node.function, node.arguments[0]))
        elif signed:
            signed.append(("+", node))
        else:
            return self._operand(node, adding)
        terms: dict[frozenset[Factor], None] = {}
        for sign, part in reversed(signed):
            if sign == "+":
                terms |= dict.fromkeys(self._sum(part, adding))
                continue
            removed = self._sum(part, not adding)
            if removed and not any(term in terms for term in removed):
                raise InputError(
                    f"In a formula, '- {part}' removes that term, but it is not there to remove. "
                    f"To subtract, write I(a - {part})."
                )
            for term in removed:
                terms.pop(term, None)
        return list(terms)

    def _operand(self, node: Node, adding: bool) -> Terms:
        match node:
            case Constant(0 | 1 as number):
                self.intercept = bool(number) == adding
                return []
            case Constant(str(name)):
                raise InputError(f"In a formula, {node} is text. For the column, write `{name}`.")
            case Constant():
                raise InputError(f"{node} is no term. Put arithmetic inside I(...), as in I(x + {node}).")
            case Call("(", (inner,)):
                return self._sum(inner, adding)
            case Call("|" | "||"):
                raise InputError(
                    f"Random effects, as in ({node}), are not supported. For 'or', write I({node})."
                )
            case Call("**", (base, exponent)):
                return _power(self._sum(base, adding), base, exponent)
            case Call("*" | ":" | "/" | "%in%" as operator, (first, second)):
                return self._product(operator, first, second, adding)
        factors = self._factors_of(node)
        for factor in factors:
            self.factors.setdefault(factor, len(self.factors))
        return [frozenset([factor]) for factor in factors]

    def _product(self, operator: str, first: Node, second: Node, adding: bool) -> Terms:
        arithmetic = InputError(
            f"In a formula, {operator} joins terms. To compute, write I({Call(operator, (first, second))})."
        )
        if any(
            isinstance(side, Constant) or getattr(side, "function", "") == "c" for side in (first, second)
        ):
            raise arithmetic
        left, right = self._sum(first, adding), self._sum(second, adding)
        if not left or not right:
            raise arithmetic
        if operator in ("*", ":") and len(left) == 1 and left == right:
            raise InputError(f"In a formula, {first} times {first} is just {first}. Write I({first}**2).")
        if operator == "%in%":
            return _crossed(left, [frozenset().union(*right)])
        if operator == "/":
            return _distinct([*left, *_crossed([frozenset().union(*left)], right)])
        return _distinct([*(left + right if operator == "*" else []), *_crossed(left, right)])


def _power(terms: Terms, base: Node, exponent: Node) -> Terms:
    """(a + b + c)^2 is every interaction of up to two terms. Built up one order at a time."""
    order = exponent.value if isinstance(exponent, Constant) else None
    if len(terms) < 2 or not isinstance(order, float) or not order.is_integer() or order < 1:
        raise InputError(
            f"In a formula, {base}**{exponent} and {base}^{exponent} ask for interactions, not for a power. "
            f"Write I({base}**{exponent})."
        )
    crossed = terms
    for _order in range(1, min(int(order), len(terms))):
        crossed = _crossed(terms, crossed)
    return crossed


def _crossed(left: Terms, right: Terms) -> Terms:
    return _distinct(first | second for first in left for second in right)


def _distinct(terms: Iterable[frozenset[Factor]]) -> Terms:
    distinct: dict[frozenset[Factor], None] = {}
    for term in terms:
        distinct[term] = None
        if len(distinct) > MAX_COEFFICIENTS:
            raise InputError(
                f"The formula expands to more than {MAX_COEFFICIENTS:,} terms, which is the limit."
            )
    return list(distinct)
