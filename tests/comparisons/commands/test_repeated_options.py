import click
import pytest
from click.testing import CliRunner

from comparisons.commands.main import main

CONTEXT = click.Context(main)


@pytest.mark.parametrize("name", main.list_commands(CONTEXT))
def test_no_option_is_silently_one_of_two_values(name):
    options = [p for p in main.get_command(CONTEXT, name).params if isinstance(p, click.Option)]
    for option in (p for p in options if not (p.multiple or p.is_flag)):
        result = CliRunner().invoke(main, [name, option.opts[-1], "1", f"{option.opts[0]}=2"])
        assert result.exit_code == 2
        assert f"{option.opts[0]} takes one value, but was given '1' and '2'" in result.stderr


def test_the_same_value_a_flag_and_a_list_may_repeat(tmp_path):
    (data := tmp_path / "data.csv").write_text("y,x\n2,1\n3,2\n5,3\n4,4\n")
    twice = ["--level", "0.9", "--no-report"] * 2
    result = CliRunner().invoke(main, ["regress", str(data), "y ~ x", *twice, "--test=x = 1", "--test=x = 2"])
    assert result.exit_code == 0
    assert "x = 1" in result.stdout
