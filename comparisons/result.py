"""The one hook by which a result reaches its views."""

from importlib import import_module
from typing import Any


class Result:
    """The base of whatever a computation returns: it prints, shows in a notebook, and has a page.

    Results know nothing of how they look. `comparisons.views.results` has an entry for each type.
    """

    def page(self) -> Any:
        """The page that `report` writes. Its `figures` are the plots by name."""
        return self._view("as_page")

    def __str__(self) -> str:
        return str(self._view("as_text"))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> Any:
        return self._view("as_cell")

    def _view(self, name: str) -> Any:
        # By name, since the views lie above every result and import them all.
        return getattr(import_module("comparisons.views.results"), name)(self)
