"""The one hook by which a result reaches its views."""

from importlib import import_module
from typing import Any


class Result:
    """The base of whatever a computation returns: it prints, shows in a notebook, and has a page.

    Results know nothing of how they look. `comparisons.views.reports` has an entry for each type.
    """

    def page(self) -> Any:
        """The page that `report` writes. Its `figures` are the plots by name."""
        return self._view().page(self)

    def __str__(self) -> str:
        return str(self._view().text(self))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> Any:
        return self._view().cell(self)

    def _view(self) -> Any:
        # By name, since the views lie above every result and import them all.
        return import_module("comparisons.views.reports").view_of(self)
