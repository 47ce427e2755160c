"""Tables as pandas reads them from files: row names, dates, and levels spelt in several ways."""

import io

import pandas as pd
import pytest

from handwritten import contingency, lm
from ppl_mixture import InputError

Y = [2, 3, 5, 4, 8, 9]
DATES = pd.Series(["2024-02-27", "2024-02-28", "2024-02-29", "2024-03-01", "2024-03-02", "2024-03-03"])
WRITTEN_BY_R = '"","y","x"\n"3",2,1\n"8",3,2\n"3.1",5,3\n"1",4,4\n"8.1",8,5\n"2",9,6\n'


@pytest.mark.parametrize("saved_again", [False, True])
def test_row_names_are_no_predictor_unless_asked_for(saved_again):
    frame = pd.read_csv(io.StringIO(WRITTEN_BY_R))
    if saved_again:
        frame = pd.read_csv(io.StringIO(frame.to_csv()))
    assert lm("y ~ .", frame).coef.tolist() == pytest.approx([0.2666667, 1.4])
    assert "Unnamed: 0" in lm("y ~ `Unnamed: 0`", frame).names


@pytest.mark.parametrize(
    "dates",
    [
        DATES,
        DATES.str.replace("-0", "/").str.replace("-", "/"),
        DATES + "T01:00:00+01:00",
        pd.to_datetime(DATES),
        pd.to_datetime(DATES).dt.date,
        pd.to_datetime(DATES, utc=True).dt.tz_convert("Asia/Tokyo"),
    ],
)
def test_dates_give_a_slope_per_day(dates):
    fit = lm("y ~ .", pd.DataFrame({"y": Y, "day": dates}).reindex(range(7)))
    assert fit.coef.tolist() == pytest.approx([-27690.333333, 1.4])  # R: lm(y ~ as.Date(day))
    assert "per day" in fit.notes[-1]
    assert fit.predict({"day": ["2024-03-13", "2024-03-13 12:00"]}).tolist() == pytest.approx(
        [22.666667, 23.366667]
    )
    with pytest.raises(InputError, match="'20240313' in row 0 is no date"):
        fit.predict({"day": [20240313]})


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y"])
def test_other_dates_are_labels_only_on_request(form):
    frame = pd.DataFrame({"y": Y * 2, "day": [*pd.to_datetime(DATES).dt.strftime(form)] * 2, "x": range(12)})
    with pytest.raises(InputError, match=r"in row 0 is no date of the form 2024-01-31.*factor\(day\)"):
        lm("x ~ day", frame)
    assert len(lm("x ~ factor(day)", frame).coef) == 6


@pytest.mark.parametrize("typo", ["2024-02-30", "soon"])
def test_a_typo_among_dates_is_named(typo):
    with pytest.raises(InputError, match=f"'{typo}' in row 5"):
        lm("y ~ day", {"y": Y, "day": [*DATES[:5], typo]})


@pytest.mark.parametrize("kind", ["str", "category"])
def test_an_accent_stored_in_two_ways_is_one_level(kind):
    one, two = "Z\u00fcrich West", "Zu\u0308rich\u00a0West"
    frame = pd.DataFrame(
        {"y": Y, "g": pd.Series(["Bern"] * 3 + [one, two, two], dtype=kind), "h": list("ab") * 3}
    )
    fit = lm("y ~ g", frame)
    assert fit.coef.tolist() == pytest.approx([10 / 3, 11 / 3])
    assert fit.predict({"g": [one, two]}).tolist() == pytest.approx([7, 7])
    assert len(contingency(frame, ["g", "h"]).cells) == 4


@pytest.mark.parametrize("other", ["north", "North.", " North"])
def test_levels_that_look_alike_get_a_warning(other):
    with pytest.warns(UserWarning, match="count as different levels") as caught:
        fit = lm("y ~ g", {"y": Y, "g": ["North", "North", other, "A+", "A-", "A-"]})
    assert caught[0].filename == __file__
    assert repr(other) in fit.notes[0]
    assert "A+" not in fit.notes[0]


@pytest.mark.parametrize("form", ["({})", "{}-", "${}", "{} €", "{}%", "1,00{}"])
def test_numbers_as_spreadsheets_show_them_are_not_levels(form):
    with pytest.raises(InputError, match=r"'x' is .* in row 0 .*Most of the column is numbers"):
        lm("y ~ x", {"y": Y, "x": [form.format(y + 0.5) for y in Y]})


def test_ranges_are_levels():
    assert len(lm("y ~ age", {"y": Y, "age": ["<18", "18-65", "65+"] * 2}).coef) == 3


def test_text_with_nearly_a_level_to_each_row_gets_a_warning():
    frame = {"y": range(20), "mass": [f"{row % 15}.5 kg" for row in range(20)]}
    with pytest.warns(UserWarning, match="'0.5 kg', with 15 levels in 20 rows"):
        lm("y ~ mass", frame)
    assert not lm("y ~ factor(mass)", frame).notes
