"""Pass a user's function what its parameters ask for."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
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


def adapted(function: Callable[..., Any], offered: tuple[str, ...], what: str) -> Callable[..., Any]:
    """Takes all of `offered`, and passes what `function` takes: by name if it uses these, else in order."""
    parameters = parameters_of(function, what)
    named = {p.name for p in parameters if p.name in offered and p.kind is not p.POSITIONAL_ONLY}
    placed = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
    in_order = 0 if all(p.name in named for p in filter(required, parameters)) else sum(map(required, placed))
    takes_any = any(p.kind is p.VAR_POSITIONAL for p in placed)
    if takes_any or offered == tuple(p.name for p in placed)[: len(offered)]:
        in_order = len(offered)
    taken = {p.name for p in placed[:in_order]} | {*offered[:in_order]}
    by_name = {name: offered.index(name) for name in named - taken}
    with suppress(TypeError):
        if inspect.Signature(parameters).bind(*offered[:in_order], **by_name).arguments:
            # The function itself where it needs no adapting, since this call is the innermost one.
            return function if in_order == len(offered) else partial(_passing, function, in_order, by_name)
    call = f"{getattr(function, '__name__', 'function')}({', '.join(p.name for p in parameters)})"
    raise InputError(
        f"{what} must take ({', '.join(offered)}), but it is {call}. Wrap it: "
        f"lambda {', '.join(offered)}: ..., where state and data are dicts keyed by the model's names."
    )


def _passing(function: Callable[..., Any], in_order: int, by_name: dict[str, int], *arguments: Any) -> Any:
    return function(*arguments[:in_order], **{name: arguments[place] for name, place in by_name.items()})
