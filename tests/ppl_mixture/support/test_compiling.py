import subprocess
import sys

import pytest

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
