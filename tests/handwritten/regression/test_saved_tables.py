"""Tables as pandas reads them from files: row names, dates, and levels spelt in several ways."""

import io

import pandas as pd
import pytest

from handwritten import lm

WRITTEN_BY_R = '"","y","x"\n"3",2,1\n"8",3,2\n"3.1",5,3\n"1",4,4\n"8.1",8,5\n"2",9,6\n'


@pytest.mark.parametrize("saved_again", [False, True])
def test_row_names_are_no_predictor_unless_asked_for(saved_again):
    frame = pd.read_csv(io.StringIO(WRITTEN_BY_R))
    if saved_again:
        frame = pd.read_csv(io.StringIO(frame.to_csv()))
    assert lm("y ~ .", frame).coef.tolist() == pytest.approx([0.2666667, 1.4])
    assert "Unnamed: 0" in lm("y ~ `Unnamed: 0`", frame).names
