import contextlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from comparisons.files import text
from comparisons.files.columns import read_column, refuse_stray_text
from comparisons.files.tables import read_table
from ppl_mixture import InputError
from tests.comparisons.files.table_spellings import LENGTHS, WAITS, spell, spellings, write_xlsx

TWO_COLUMNS = spellings(["größe", "wait"], [LENGTHS, WAITS])
ONE_COLUMN = spellings(["größe"], [LENGTHS])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "data.csv"

    def save(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("spelling", TWO_COLUMNS)
def test_every_spelling_gives_the_clean_table(saved, spelling):
    assert read_table(saved(TWO_COLUMNS[spelling])).to_dict("list") == {"größe": LENGTHS, "wait": WAITS}


@pytest.mark.parametrize("spelling", ONE_COLUMN)
def test_every_spelling_of_one_column_needs_no_name(saved, spelling):
    column = read_column(saved(ONE_COLUMN[spelling]))
    assert (column.name, column.values.tolist(), column.left_out) == ("größe", LENGTHS, 0)


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_without_a_header_the_first_row_is_data(saved, separator):
    path = saved(spell(separator, header=None))
    assert read_table(path).to_dict("list") == {"V1": LENGTHS, "V2": WAITS}
    assert read_column(path, "2").values.tolist() == WAITS


@pytest.mark.parametrize("index", [True, False])
def test_the_numbers_that_pandas_gives_unnamed_columns_are_not_data(saved, index):
    assert read_column(saved(pd.Series(LENGTHS).to_csv(index=index))).values.tolist() == LENGTHS
    assert read_column(saved("0\n1\n2.5\n")).values.tolist() == [0, 1, 2.5]


@pytest.mark.parametrize("rows", [["3", "8", "3.1", "3.10"], ["1962.25", "1962.5", "1962.75", "1963"]])
@pytest.mark.parametrize(("corner", "separator"), [('"",', ","), ('"";', ";"), ("", " ")])
@pytest.mark.parametrize("cells", [[1.5, 2.5, 4.5, 3.0], ["a", "b", "a", "c"]])
def test_row_names_of_any_kind_are_no_column(saved, rows, corner, separator, cells):
    lines = [separator.join([f'"{row}"', str(cell), "u"]) for row, cell in zip(rows, cells, strict=True)]
    table = read_table(saved("\n".join([f'{corner}"y"{separator}"g"', *lines])))
    assert table.to_dict("list") == {"y": cells, "g": ["u"] * 4}


@pytest.mark.parametrize(
    ("rows", "levels"),
    [
        ('1,"NA"\n\n2,"EU"\nNA,NA\n4,"EU"', ["NA", "EU", None, "EU"]),
        ('1,"NA"\n2,"EU"\n3,"n/a"', ["NA", "EU", "n/a"]),
        ('1,"NA"\n2,"NA"', ["NA", "NA"]),
        ('"1","NA"\n"2","EU"\n"3",""', ["NA", "EU", None]),
        # Files that put their missing values in quotes too.
        ('1,"NA"\n2,"EU"\n"NA","EU"', [None, "EU", "EU"]),
        ('"1","NA"\n"2","EU"\n"3","EU"', [None, "EU", "EU"]),
    ],
)
def test_na_in_quotes_is_a_level_where_missing_values_have_none(saved, rows, levels):
    table = read_table(saved(f'"y","region"\n{rows}\n'))
    assert [level if pd.notna(level) else None for level in table["region"]] == levels
    assert table["y"].dtype.kind in "if"


def test_spreadsheet_with_a_title_and_gaps(tmp_path):
    rows = [
        ["Spring"],
        [],
        [None, "größe", "wait"],
        *([None, *row] for row in zip(LENGTHS, WAITS, strict=True)),
    ]
    column = read_column(write_xlsx(tmp_path / "data.XLSX", [*rows, [], [None, None, 3]]), "Größe")
    assert (column.values.tolist(), column.left_out) == (LENGTHS, 1)
    assert column.table.index.tolist() == [4, 5, 6, 7, 8, 9, 11]


@pytest.mark.parametrize("missing", ["NA", "NaN", "n/a", "#N/A", '""'])
@pytest.mark.parametrize("beside", ["", ",a"])
def test_missing_values_are_counted(saved, missing, beside):
    lines = ["x", missing, "1.5", missing, "2.5"]
    column = read_column(saved("".join(f"{line}{beside}\n" for line in lines)), "x")
    assert (column.values.tolist(), column.left_out) == ([1.5, 2.5], 2)
    assert column.notes == ("2 rows were left out for a missing value of 'x'.",)


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ('x,y\n"1,234.5",1\n2.5,2\n', [1234.5, 2.5]),
        ('x,y\n"1,234",1.5\n2,2.5\n', [1234, 2]),
        ("x;y\n1.234,5;1\n2,5;2\n", [1234.5, 2.5]),
        ("x;y\n1.234;1,5\n2;2,5\n", [1234, 2]),
        ("x;y\n1.234;1.5\n2;2.5\n", [1.234, 2]),
        ("x;y\n1,234;1\n2,345;2\n", [1.234, 2.345]),
        ("x\n1\u00a0234,5\n\u22122,5e1\n", [1234.5, -25]),
        ('x,y\n"1,5","a, b"\n"2,25",c\n', [1.5, 2.25]),
        ("x\n1,79\n2,54\n3,74\n", [79, 54, 74]),  # R's row names, unquoted.
        (",x\n-,-\n1,3.5\n2,4.5\n", [3.5, 4.5]),
        ("name,x\n#1,1.5\n#2,2.5\n", [1.5, 2.5]),
        ("name,x\nNew York 12 B,1\nSan Jose 14 C,2\n", [1, 2]),
        ("name,x\na,1.5\nb,2.5\nTotal,4\n", [1.5, 2.5]),
    ],
)
def test_numbers_are_read_as_the_file_means_them(saved, content, values):
    assert read_column(saved(content), "x").values.tolist() == values


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        ("a,b,name\n1,2,u\n3,4,v\n", None, "several numeric columns: 'a', 'b'. Choose one with --column"),
        ("price,n\n$1.50,1\n$2.50,2\n", None, "several numeric columns: 'price', 'n'"),
        ("3,6\n1,8\n", None, "one column with decimal commas"),
        ("Title\n\nx\n1\n\n2\noops\n4\n", None, "row 7, column 'x': 'oops' is not a number"),
        ("x,name\nabout 3,a\n1,b\n2,c\n", None, "row 2, column 'x': 'about 3' is not a number"),
        ("x\n#DIV/0!\n1\n2\n", None, "row 2, column 'x': '#DIV/0!' is not a number"),
        ("x,y\n1,2\noops,3\n4,5\n", None, "several numeric columns: 'x', 'y'"),
        ('note,x\n"two\nlines",1\nb,2\nc,3\nd,oops\ne,4\n', "x", "row 6, column 'x': 'oops'"),
        ("x\n1\nInf\n", None, "row 3, column 'x': inf is not a finite number"),
        ("x\n1,234\n2,345\n", None, "'1,234' could be 1.234 or 1234"),
        ("x;y\n1,5;1\n2.5;2\n", "x", "row 3, column 'x': '2.5' has another decimal mark"),
        ("x,y\n1,2\n3\n5,6\n7,8\n", "x", "row 3: '3' has 1 cell, where other rows have 2"),
        ("x,y\n1,2\n3,4,5\n5,6\n7,8\n", "x", "row 3: '3,4,5' has 3 cells"),
        ("x,y,z\n1,2\n3,4\n", "x", "the header has 3 names"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "x", "the header has 2 names"),
        ('x,note\n1,a\n2,"b\n3,c\n4,d\n', "x", "row 3: a quote opens and is never closed"),
        ("x,x\n1,2\n", "x", "more than one column is named 'x'"),
        ("name,x\na,1\nb,2\nTotal,9\n", "x", "row 4: the row 'Total' looks like a summary"),
        ("length,wait\n1,2\n", "lenght", "Did you mean 'length'"),
        ("x,y\nNA,1\nNA,2\n", "x", "all 2 are missing"),
        ("a,b\nu,v\n", None, "no column of numbers"),
        (",x\n1,\n2,\n3,\n", None, "all 3 are missing"),
        (",a,b\n0,u,v\n1,u,v\n2,u,v\n", None, "no column of numbers"),
        ("x\n", None, "no rows of data"),
        ("\n \n", None, "is empty"),
        (b"\x89PNG\0\0\x01", None, "not a text file"),
    ],
)
def test_bad_files_get_a_message_that_names_the_cause(saved, content, column, message):
    with pytest.raises(InputError, match=message):
        read_column(saved(content), column)


def test_columns_keep_their_kind_and_rows_their_line(saved):
    table = read_table(saved("y,n,g\n1.5,1,None\n\nNA,2,\n2.5,3, b \n"))
    assert [str(kind) for kind in table.dtypes] == ["float64", "int64", "str"]
    assert table.index.tolist() == [2, 4, 5]
    assert table["g"].fillna("missing").tolist() == ["None", "missing", "b"]


def test_a_typo_does_not_turn_numbers_into_categories(saved):
    table = read_table(saved("x,g\n1,a\n2,b\n3o,1\n4,c\n"))
    refuse_stray_text(table, ["g"])
    with pytest.raises(InputError, match="row 4, column 'x': '3o'"):
        refuse_stray_text(table, ["x"])


def test_a_fault_far_below_the_first_rows_is_found(saved):
    values = np.random.default_rng(0).normal(size=300_000)
    content = "x\n" + "\n".join(map(repr, values.tolist())) + "\n"
    assert np.array_equal(read_column(saved(content)).values, values)
    with pytest.raises(InputError, match="row 300002, column 'x': 'oops'"):
        read_column(saved(content + "oops\n"))


def test_files_that_cannot_be_read(tmp_path, saved, monkeypatch):
    (tmp_path / "data.xlsx").write_text("x\n1\n")
    for name, message in [("none.csv", "no file"), ("", "is a folder"), ("data.xlsx", "not a spreadsheet")]:
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / name)
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 3)
    with pytest.raises(InputError, match="the limit is"):
        read_table(saved("x\n1\n"))


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=20),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), (" ", ".")]),
)
def test_every_float_comes_back_exactly(saved, rows, marks):
    columns = list(zip(*rows, strict=True))
    table = read_table(saved(spell(*marks, ("a", "b"), columns)))
    assert np.array_equal(table.to_numpy(dtype=float), rows)


@settings(max_examples=300)
@given(st.text('01.,;\t "\n\n#-eNAx', max_size=40))
@example('"\n')
def test_any_text_gives_values_or_a_message(saved, content):
    with contextlib.suppress(InputError):
        assert np.isfinite(read_column(saved(content)).values).all()


def test_reading_a_table_loads_no_heavy_library():
    script = (
        "import sys, comparisons.files.columns; print({'pymc', 'arviz', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
