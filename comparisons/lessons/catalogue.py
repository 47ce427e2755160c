"""Which lessons there are, and the settings that change their runs."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import Any

from ppl_mixture.support.errors import InputError, number_between, whole_number

# Fewer points show no second mode, and more make a lesson take minutes.
SMALLEST_SIZE, LARGEST_SIZE = 50, 10_000
# Past these, a walk neither moves visibly nor is ever accepted.
_VARIANCES = 1e-8, 1e6

type LessonSettings = dict[str, Any]
"""Each replaces the lesson's constant of that name in capitals."""


def checked_settings(
    seed: int | None = None,
    size: int | None = None,
    proposal_variance: float | None = None,
    quick: bool = False,
) -> LessonSettings:
    """Those that are given. The rest keep the lesson's own values."""
    settings: LessonSettings = {}
    if seed is not None:
        settings["seed"] = whole_number("seed", seed, 0)
    if size is not None:
        settings["size"] = whole_number("size", size, SMALLEST_SIZE, LARGEST_SIZE)
    if proposal_variance is not None:
        settings["proposal_variance"] = number_between("proposal_variance", proposal_variance, *_VARIANCES)
    return settings | ({"quick": True} if quick else {})


@dataclass(frozen=True, repr=False)
class Lesson:
    number: int
    name: str
    title: str
    question: str
    source: str
    """Jupytext Markdown: a heading, a paragraph that asks the question, and then the lesson."""

    def takes(self, setting: str) -> bool:
        return bool(_assignment(setting).search(self.source))

    def source_with(self, settings: LessonSettings) -> str:
        source = self.source
        for name, value in settings.items():
            source = _assignment(name).sub(f"{name.upper()} = {value!r}", source, count=1)
        return source

    def require_use_of(self, settings: LessonSettings) -> None:
        """An option that would change nothing is a misunderstanding. Any lesson may be asked to be quick."""
        for name in settings.keys() - {"quick"}:
            if not self.takes(name):
                takers = ", ".join(lesson.name for lesson in lessons() if lesson.takes(name))
                raise InputError(f"Lesson {self.name} has no {name.replace('_', ' ')}. These do: {takers}.")


def _assignment(setting: str) -> re.Pattern[str]:
    return re.compile(rf"^{setting.upper()} = \S+", re.MULTILINE)


@cache
def lessons() -> tuple[Lesson, ...]:
    found = []
    for file in sorted((files(__package__) / "sources").iterdir(), key=lambda file: file.name):
        if named := re.fullmatch(r"(\d+)-([a-z-]+)\.md", file.name):
            source = file.read_text(encoding="utf-8")
            heading, question, _ = source.split("\n\n", 2)
            title = heading.removeprefix("# ")
            found.append(Lesson(int(named[1]), named[2], title, " ".join(question.split()), source))
    return tuple(found)


def find_lesson(name: str | int) -> Lesson:
    """By its name or its number."""
    wanted = re.sub(r"[ _]", "-", str(name).strip().lower())
    for lesson in lessons():
        if wanted == lesson.name or wanted.lstrip("0") == str(lesson.number):
            return lesson
    names = [lesson.name for lesson in lessons()]
    guess = "".join(f" Did you mean {close}?" for close in get_close_matches(wanted, names, 1))
    raise InputError(f"There is no lesson {name!r}.{guess} The lessons are {', '.join(names)}.")
