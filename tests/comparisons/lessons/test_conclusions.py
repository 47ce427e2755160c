"""Each experiment bears out its conclusion, and each exercise's solution passes its own check."""

import pytest

from comparisons import run_lesson
from comparisons.lessons.catalogue import lessons
from comparisons.lessons.classroom import check, recording


@pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.name)
def test_a_lesson(lesson):
    result = run_lesson(lesson.name, quick=True)
    assert result.findings
    assert [name for name, holds in result.findings.items() if not holds] == []
    assert result.marks
    assert all(result.marks)
    assert result.page.figures


def test_a_conclusion_that_the_run_does_not_bear_out_is_not_drawn():
    # Steps this long leave the spurious mode at any power.
    assert not all(run_lesson("spurious-mode", proposal_variance=4, size=50).findings.values())


@pytest.mark.parametrize(
    ("answer", "passes"), [(1.05, True), (1.2, False), (..., False), ([1, 1], False), ("a", False)]
)
def test_an_exercise_is_marked(answer, passes):
    with recording() as record:
        check(answer, 1.0, within=0.1, hint="")
    assert record.marks == [passes]
