"""Pass a user's function what its parameters ask for."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from ppl_mixture.support.errors import InputError

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def parameters_of(function: Callable[..., Any], what: str) -> list[inspect.Parameter]:
    if not callable(function):
        raise InputError(
            f"{what} must be a function, not {type(function).__name__}. Pass it without calling it."
        )
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Compiled code may have no signature.
        return [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]


def required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind not in _VARIADIC


class Adapted:
    """Calls a function with as many of `offered` as it takes: by name if it uses these, else in order."""

    def __init__(self, function: Callable[..., Any], offered: tuple[str, ...], what: str) -> None:
        self.function, self._offered = function, offered
        parameters = parameters_of(function, what)
        needed = [p.name for p in parameters if required(p)]
        named = [p.name for p in parameters if p.name in offered and p.kind is not p.POSITIONAL_ONLY]
        if any(p.kind is p.VAR_POSITIONAL for p in parameters):
            self._in_order = len(offered)
        else:
            self._in_order = (
                0 if set(needed) <= set(named) else len([n for n in needed if n not in _keywords(parameters)])
            )
        taken = {p.name for p in parameters[: self._in_order]}
        self._by_name = [
            (n, offered.index(n)) for n in named if n not in taken and n not in offered[: self._in_order]
        ]
        unknown = set(needed) - taken - {name for name, _ in self._by_name}
        if unknown or self._in_order > len(offered) or not (self._in_order or self._by_name):
            call = f"{getattr(function, '__name__', 'function')}({', '.join(p.name for p in parameters)})"
            raise InputError(
                f"{what} must take ({', '.join(offered)}), but it is {call}. Wrap it: "
                f"lambda {', '.join(offered)}: ..., where state and data are dicts keyed by the "
                "model's names."
            )
        if [p.name for p in parameters[: len(self._by_name)] if p.kind is not p.KEYWORD_ONLY] == list(
            offered
        ):
            self._in_order, self._by_name = len(offered), []

    def direct(self) -> Callable[..., Any]:
        """The function itself where it needs no adapting, since this call is the innermost one."""
        return self.function if self._in_order == len(self._offered) else self

    def __call__(self, *arguments: Any) -> Any:
        return self.function(
            *arguments[: self._in_order], **{name: arguments[i] for name, i in self._by_name}
        )


def _keywords(parameters: Collection[inspect.Parameter]) -> set[str]:
    return {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
