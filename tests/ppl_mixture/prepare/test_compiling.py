import subprocess
import sys

HEADER = "from ppl_mixture.prepare.compiling import compiled\n"


def test_cache_is_reused_until_a_callee_in_another_file_changes(tmp_path):
    def value_and_cache_hits(callee_returns):
        (tmp_path / "callee.py").write_text(f"{HEADER}@compiled\ndef inner(): return {callee_returns}\n")
        script = "from caller import outer; print(outer(), len(outer.stats.cache_hits))"
        command = [sys.executable, "-B", "-c", script]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout.split()

    caller = f"{HEADER}from callee import inner\n@compiled\ndef outer(): return inner()\n"
    (tmp_path / "caller.py").write_text(caller)
    assert value_and_cache_hits(1) == ["1", "0"]
    assert value_and_cache_hits(1) == ["1", "1"]
    assert value_and_cache_hits(2) == ["2", "0"]
