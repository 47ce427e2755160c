"""Each experiment bears out its conclusion, and each exercise's solution passes its own check."""

from functools import cache

import pytest

from comparisons import run_lesson
from comparisons.lessons.catalogue import lessons
from comparisons.lessons.classroom import check, recording
from tests.comparisons.views.test_browser import browser, visit  # noqa: F401 (a fixture)

CUT_OFF = """[...document.querySelectorAll('pre')]
    .filter(pre => pre.scrollWidth > pre.clientWidth).map(pre => pre.innerText.split('\\n')[0])"""
each_lesson = pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.name)


@cache
def quick_run(name):
    return run_lesson(name, quick=True)


@each_lesson
def test_a_lesson(lesson):
    result = quick_run(lesson.name)
    assert result.findings
    assert [name for name, holds in result.findings.items() if not holds] == []
    assert result.marks
    assert all(result.marks)
    assert result.page.figures


@each_lesson
def test_no_listing_is_cut_off(browser, lesson, tmp_path):  # noqa: F811
    quick_run(lesson.name).page.save(tmp_path / "lesson.html")
    page, messages, requests = visit(browser, tmp_path / "lesson.html")
    assert (messages, requests) == ([], [])
    page.evaluate("document.querySelectorAll('details').forEach(folded => folded.open = true)")
    page.set_viewport_size({"width": 1200, "height": 900})
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 1200
    # On a phone the listings scroll and the page does not, which shows that a cut would be seen.
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate(CUT_OFF)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.close()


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
