import subprocess
import sys

import pytest

import comparisons
import handwritten
import ppl_mixture

HELP = "from comparisons.commands.main import main; main(['--help'], standalone_mode=False)"


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("from handwritten import *", {"pymc", "pytensor", "matplotlib", "arviz"}),
        (HELP, {"pymc", "matplotlib", "numba", "pandas", "scipy"}),
    ],
)
def test_heavy_libraries_are_not_loaded(code, absent):
    listing = subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "comparisons" in listing.stdout or "handwritten" in listing.stdout
    assert not absent & set(listing.stdout.split())


@pytest.mark.parametrize("package", [ppl_mixture, handwritten, handwritten.textbook, comparisons])
def test_every_public_name_can_be_called_and_has_a_docstring(package):
    for name in package.__all__:
        assert callable(getattr(package, name)) or getattr(package, name) is handwritten.textbook, name
        assert getattr(package, name).__doc__, name
