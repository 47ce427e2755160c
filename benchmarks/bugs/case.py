"""One sampler of the catalogue."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Case:
    family: str
    bug: str
    """Empty for the right sampler."""
    block: str | None
    """The one block in which the bug lies, if it lies in one."""
    model: Callable[[], Any]
    first_state: Callable[..., dict]
    """Where a user would start it: first_state(data, rng)."""
    blocks: Callable[[str], dict] | None = None
    loop: Callable[[str], Callable] | None = None

    @property
    def name(self) -> str:
        return f"{self.family}: {self.bug or 'right'}"

    def arguments(self) -> dict[str, Any]:
        """What to hand to `validate`."""
        return {"step": self.blocks(self.bug)} if self.blocks else {"run": self.loop(self.bug)}

    def without_a_start(self) -> Callable:
        """The same sampler as a loop that calibration can check."""
        loop = self.loop(self.bug) if self.loop else as_loop(self.blocks(self.bug))
        return lambda data, draws, rng: loop(data, self.first_state(data, rng), draws, rng)


def as_loop(blocks: dict) -> Callable:
    def loop(data, start, draws, rng):
        state, rows = dict(start), []
        for _ in range(draws):
            for block in blocks.values():
                state |= block(state, data, rng)
            rows.append(dict(state))
        return {name: [row[name] for row in rows] for name in start}

    return loop


def cases(family: str, bugs: dict[str, str | None], model, first_state, **sampler) -> list[Case]:
    return [
        Case(family, bug, block, model, first_state, **sampler) for bug, block in ({"": None} | bugs).items()
    ]
