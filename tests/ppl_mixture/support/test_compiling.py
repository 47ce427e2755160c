"""Each private part of Numba that we use. A failure here after an upgrade means that Numba changed it."""

import subprocess
import sys
import time

import numba
import numpy as np
import pytest

from ppl_mixture.support.compiling import cpu_seconds, fill_uniform, scratch, seeded_compiled_code

HEADER = "import numpy as np\nfrom ppl_mixture.support.compiling import compiled\n"


@pytest.mark.parametrize(
    ("other_file", "imports", "expression"),
    [
        ("@compiled\ndef inner(): return {}", "from other import inner", "inner()"),
        ("LIMIT = {}", "from other import LIMIT", "LIMIT"),
        ("TABLE = (np.array([{}]),)", "from other import TABLE", "TABLE[0][0]"),
        ("LIMIT = {}", "import other", "other.LIMIT"),
    ],
)
def test_cache_is_reused_until_another_file_changes_what_was_compiled_in(
    tmp_path, other_file, imports, expression
):
    def value_and_cache_hits(value):
        (tmp_path / "other.py").write_text(HEADER + other_file.format(value))
        script = "from caller import outer; print(outer(), len(outer.stats.cache_hits))"
        command = [sys.executable, "-B", "-c", script]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout.split()

    (tmp_path / "caller.py").write_text(f"{HEADER}{imports}\n@compiled\ndef outer(): return {expression}\n")
    assert value_and_cache_hits(1) == ["1", "0"]
    assert value_and_cache_hits(1) == ["1", "1"]
    assert value_and_cache_hits(2) == ["2", "0"]


FAMILY = """
from typing import NamedTuple
class Family(NamedTuple):
    start: int
    @compiled
    def value(self): return self.start + {}
"""
ENGINE = """
from ppl_mixture.support.compiling import compiled_method, generic
compiled_method("value")
@generic()
def engine(family): return family.value()
"""
RUN_ENGINE = """
from numba.core import event
from engine import engine
from family import Family
with event.install_recorder("numba:compile") as compilations:
    print(engine(Family(10)), bool(compilations.buffer))
"""


def test_a_generic_kernel_is_cached_until_the_method_that_it_calls_changes(tmp_path):
    def value_and_whether_compiled(value):
        (tmp_path / "family.py").write_text(HEADER + FAMILY.format(value))
        command = [sys.executable, "-B", "-c", RUN_ENGINE]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    (tmp_path / "engine.py").write_text(ENGINE)
    assert value_and_whether_compiled(1) == ["11", "True"]
    assert value_and_whether_compiled(1) == ["11", "False"]
    assert value_and_whether_compiled(2) == ["12", "True"]


def test_a_cache_that_names_a_class_that_has_moved_is_started_afresh(tmp_path):
    (tmp_path / "kernel.py").write_text(f"{HEADER}@compiled\ndef start(family): return family.start")
    for module in ("before", "after"):
        (home := tmp_path / f"{module}.py").write_text(HEADER + FAMILY.format(0))
        script = f"import kernel, {module}; print(kernel.start({module}.Family(3)))"
        assert subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True) == "3\n"
        home.unlink()


def test_without_its_runtime_a_kernel_has_scratch_arrays_and_no_others():
    @numba.njit(_nrt=False)
    def last(rows, columns):
        matrix = scratch(rows, columns)
        for i in range(rows * columns):
            matrix[i // columns, i % columns] = i
        return matrix.shape, matrix[-1][-1]

    assert last(3, 5) == ((3, 5), 14)
    with pytest.raises(Exception, match="NRT"):
        numba.njit(_nrt=False)(lambda: np.empty(3))()


def test_uniform_draws_are_the_halves_of_numpys_raw_bits():
    out, bits = np.empty(4), np.random.default_rng(1).bit_generator.random_raw(2)
    fill_uniform(out, np.random.default_rng(1))
    assert np.array_equal(out * 2**32 - 0.5, [*(bits % 2**32), *(bits[::-1] // 2**32)])


def test_the_clock_stands_still_while_numba_compiles():
    began, on_the_clock = time.process_time(), cpu_seconds()
    numba.njit(lambda x: x.sum())(np.ones(2))
    assert cpu_seconds() - on_the_clock < (time.process_time() - began) / 2


def test_the_global_generator_of_compiled_code_is_seeded_and_put_back():
    draw = numba.njit(lambda: np.random.random())

    def seeded(seed):
        with seeded_compiled_code(np.random.default_rng(seed)):
            return draw()

    assert seeded(1) == seeded(1) != seeded(2)
    with seeded_compiled_code(np.random.default_rng(1)):
        assert seeded(2) != draw() == seeded(1)
