"""What a lesson shows with. The same calls fill a page and a notebook."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from comparisons import wording
from comparisons.lessons.markup import code, prose, styles
from comparisons.verdict import Verdict
from comparisons.views.formatting import number
from comparisons.views.html import fragment
from comparisons.views.page import Banner, Block, Html, Table


@dataclass
class Record:
    """What the cells of a run have shown."""

    blocks: list[Block] = field(default_factory=list)
    findings: dict[str, bool] = field(default_factory=dict)
    marks: list[bool] = field(default_factory=list)


_RECORD: ContextVar[Record] = ContextVar("record")


@contextmanager
def recording() -> Iterator[Record]:
    token = _RECORD.set(record := Record())
    try:
        yield record
    finally:
        _RECORD.reset(token)


def _record() -> Record:
    """In a notebook there is none, and nothing is kept."""
    return _RECORD.get(Record())


def show(*blocks: Block) -> None:
    if record := _RECORD.get(None):
        record.blocks += blocks
    else:
        from IPython.display import display

        display({"text/html": fragment([styles(), *blocks])}, raw=True)


def tell(markdown: str) -> None:
    """Text with numbers from the run."""
    show(prose(markdown))


def finding(name: str, holds: object, text: str, otherwise: str) -> None:
    """A conclusion, which is drawn only if this run bears it out."""
    _record().findings[name] = bool(holds)
    show(prose(text if holds else otherwise, "finding"))


def verdict(name: str, result: Any, expected: str = "agree") -> None:
    """The verdict of `compare` or `validate`, with its reason."""
    _record().findings[name] = result.verdict == expected
    show(Banner(result.verdict, result.reason, "" if result.verdict == Verdict.AGREE else result.advice))


def table(rows: Mapping[Any, Mapping[str, Any]] | pd.DataFrame, corner: str = "", caption: str = "") -> None:
    """A row per key. Numbers that are not yet text get three significant digits."""
    by_name = rows.to_dict("index") if isinstance(rows, pd.DataFrame) else rows
    columns = list(dict.fromkeys(str(column) for row in by_name.values() for column in row))
    body = [[str(name), *(_cell(row.get(column)) for column in columns)] for name, row in by_name.items()]
    show(Table([corner, *columns], body, caption=caption))


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int | np.integer) else number(value)


def _source(function: Any) -> str:
    """A function as it stands in its file, without its decorators."""
    text = inspect.getsource(getattr(function, "py_func", function))
    return text[text.index("def ") :].strip()


def listing(function: Any) -> None:
    show(code(_source(function)))


def side_by_side(declaration: Callable[..., Any], *by_hand: Any) -> None:
    """The PyMC model beside the functions that do its work by hand."""
    sides = {
        "In PyMC: what the model is": _source(declaration),
        "By hand: the code that runs": "\n\n\n".join(map(_source, by_hand)),
    }
    column = Markup("<div><p><strong>{}</strong></p>{}</div>")
    columns = "".join(column.format(title, Markup(code(text).markup)) for title, text in sides.items())
    show(Html(f'<div class="pair">{columns}</div>'))


def check(answer: Any, expected: Any, *, within: float, hint: str) -> None:
    """Mark an exercise: is every number of the answer `within` this distance of the expected one?"""
    if answer is ... or answer is None:
        _mark(False, "**Not answered yet.** Replace the `...`, and run both cells again.", "inconclusive")
        return
    try:
        given = np.asarray(answer, dtype=float)
    except (TypeError, ValueError):
        _mark(False, "**Not yet.** The answer must be a number, or an array of numbers.")
        return
    if given.shape != np.shape(expected):
        _mark(False, f"**Not yet.** The answer has shape {given.shape}, but needs {np.shape(expected)}.")
    elif (np.abs(given - expected) <= within).all():
        _mark(True, f"**Correct.** You have {_numbers(given)}, and the check found {_numbers(expected)}.")
    else:
        _mark(False, f"**Not yet.** You have {_numbers(given)}. {hint}")


def check_sampler(validation: Any) -> None:
    """Mark an exercise by the verdict of `validate`."""
    passed = validation.verdict == Verdict.AGREE
    _mark(passed, "**Correct.**" if passed else "**Not yet.**")
    show(Banner(validation.verdict, validation.reason, "" if passed else validation.advice))


def _mark(passed: bool, text: str, look: str | None = None) -> None:
    _record().marks.append(passed)
    show(prose(text, f"mark {look or ('agree' if passed else 'disagree')}"))


def _numbers(values: Any) -> str:
    return wording.listing([number(float(value)) for value in np.ravel(values)])
