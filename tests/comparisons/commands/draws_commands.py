"""Running `check` and `report` on draws that a test has made."""

import json
import shlex

from click.testing import CliRunner

from comparisons.commands.main import main


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def judged(line):
    """The JSON of a `check`, whose exit status must match its verdict."""
    result = run(f"check {line} --json --no-report --seed 1")
    assert result.exit_code != 2, result.output
    found = json.loads(result.stdout)
    assert result.exit_code == {"agree": 0, "disagree": 1, "inconclusive": 3}[found["verdict"]]
    return found


def refusal(line):
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr
