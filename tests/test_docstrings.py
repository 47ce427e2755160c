"""Every public name says what it takes and gives, with an example that runs."""

import doctest
import inspect
import re

import pytest

import comparisons
import handwritten
import ppl_mixture


def public():
    for package in (ppl_mixture, handwritten, comparisons):
        for name in package.__all__:
            value = getattr(package, name)
            if inspect.ismodule(value):
                yield from (pytest.param(getattr(value, n), id=f"{name}.{n}") for n in value.__all__)
            else:
                yield pytest.param(value, id=f"{package.__name__}.{name}")


def section(value, title):
    found = re.search(
        rf"^{title}\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", inspect.getdoc(value), re.DOTALL | re.MULTILINE
    )
    return found[1] if found else ""


@pytest.mark.parametrize("function", [one for one in public() if inspect.isfunction(one.values[0])])
def test_a_function_documents_its_arguments_and_its_result(function):
    entries = " ".join(
        line.split(" :")[0] for line in section(function, "Parameters").splitlines() if line[:1].strip()
    )
    assert set(inspect.signature(function).parameters) <= set(re.findall(r"\w+", entries))
    assert section(function, "Returns") or inspect.signature(function).return_annotation is None


@pytest.mark.parametrize("value", list(public()))
def test_the_example_runs(value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(section(value, "Examples"), {}, value.__name__, None, 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example)
    assert (results.attempted > 0, results.failed) == (True, 0)
