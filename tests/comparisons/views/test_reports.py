import base64
import html
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from scipy.signal import lfilter
from scipy.stats import norm

from benchmarks.made_draws import DEFECTS
from comparisons import Verdict, compare, diagnose, report
from comparisons.validation.results import Validation
from comparisons.views.formatting import count, estimate, number
from comparisons.views.html import fragment
from comparisons.views.page import Banner, Bullets, Code, Facts, Page, Table
from handwritten import gibbs
from ppl_mixture import InputError, Mixture
from ppl_mixture.support.trees import to_tree
from tests.comparisons.views.made_results import ODD, agreeing, disagreeing, inconclusive, normal_run

MIXING = ["traces", "log_posterior", "ranks", "autocorrelation", "ess_growth"]


def text_of(markup):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", markup, flags=re.DOTALL))


def table_rows(result):
    (table,) = (block for block in report(result).sections[1].blocks if isinstance(block, Table))
    return [dict(zip(table.header, row, strict=True)) for row in table.rows]


def drawn(result, name, panel=0):
    return report(result).figures[name].figure().axes[panel]


def test_the_verdict_comes_first_and_every_part_follows(tmp_path):
    result = agreeing()
    page = report(result, tmp_path / "new" / "report.html", command="ppl-mixture compare --seed 1")
    text = text_of((tmp_path / "new" / "report.html").read_text("utf-8"))
    parts = ["Agree", result.reason, "What to do next", "weight = [0.3, 0.7]", "MCSE", "tolerance", "Traces"]
    places = [text.index(part) for part in [*parts, "ppl-mixture compare --seed 1", "seed=2", "numba"]]
    assert places == sorted(places)
    assert list(page.figures) == ["differences", "densities", "pairs", "fitted_density", "contours", *MIXING]
    assert all(plot.caption in text and ". " not in plot.caption for plot in page.figures.values())
    assert text.count("within tolerance") == len(result.differences)


def test_the_table_holds_the_result_and_marks_just_its_failures():
    result = inconclusive()
    rows = {row["sampler"].text: row for row in table_rows(result) if row["quantity"] == "mu[0]"}
    for name, diagnosis in result.diagnoses.items():
        assert float(rows[name]["mean"]) == pytest.approx(diagnosis.table["mean"]["mu[0]"], abs=0.001)
    assert [row["sampler"].failed for row in rows.values()] == [False, True, True]
    assert f"✗ {result.diagnoses['stuck'].table['rhat']['mu[0]']:.3f}" in text_of(result._repr_html_())
    assert "fails:" not in agreeing()._repr_html_()
    assert "involves stuck proves nothing" in report(result).sections[2].blocks[0]


def test_rounding_never_hides_a_failure():
    diagnosis = diagnose(normal_run(1))
    table = diagnosis.table.assign(rhat=1.0102, ess_tail=399.7, passed=False)
    row = table_rows(replace(diagnosis, table=table))[0]
    assert [(row[key].text, row[key].failed) for key in ("R-hat", "tail ESS")] == [
        ("1.011", True),
        ("399", True),
    ]


def test_a_single_run_gets_the_same_report_without_the_comparison():
    page = report(agreeing().diagnoses["one"].run)
    assert list(page.figures) == ["densities", "pairs", "fitted_density", "contours", *MIXING]
    assert (page.title, page.opening[0].headline) == ("Diagnostics of gibbs", "Passes its own checks")


def test_nutpies_own_names_for_its_statistics_are_shown():
    stats = {"mean_tree_accept": np.full((4, 1000), 0.83), "logp": normal_run(2)["a"]}
    run = to_tree(normal_run(1), stats=stats, record={})
    assert table_rows(run)[0]["acceptance"] == "0.83"
    assert "log_posterior" in report(run).figures


def test_with_hundreds_of_parameters_the_worst_come_first_and_the_page_stays_small():
    first, second = (np.random.default_rng(seed).normal(size=(4, 250, 300)) for seed in (1, 2))
    second[..., 217] += 1
    page = report(compare({"first": {"b": first}, "second": {"b": second}}))
    assert page.figures["traces"].panels[0].title == page.sections[1].blocks[1].rows[0][0] == "b[217]"
    assert len(page.html().encode()) < 1_500_000


def test_long_runs_make_no_larger_page():
    model = Mixture(3)
    x = model.simulate(60, mu=(-6, 0, 6), sigma2=1, weight=(0.2, 0.3, 0.5), seed=1).x
    short, long = (gibbs(model, x, draws=draws, seed=draws) for draws in (2000, 100_000))
    # Judging 400,000 draws is slow, and not what is tested here.
    judged = diagnose(short)
    runs = dict.fromkeys("abc", replace(judged, run=long))
    page = report(replace(compare({"a": short, "b": long.isel(draw=slice(2000))}), diagnoses=runs))
    assert len(page.figures["traces"].panels) == 9
    assert len(page.html().encode()) < 2_000_000


class TestPlotsShowTheDraws:
    """Each plot against theory, on an AR(1) chain with a standard normal law."""

    RHO = 0.8
    CHAINS = lfilter([np.sqrt(1 - RHO**2)], [1, -RHO], np.random.default_rng(1).normal(size=(4, 20_000)))

    def test_density(self):
        x, density = drawn({"z": 1e9 + 1e-3 * self.CHAINS}, "densities").lines[0].get_data()
        assert np.abs(1e-3 * density - norm.pdf((x - 1e9) / 1e-3)).max() < 0.025

    def test_autocorrelation(self):
        lags, values = drawn({"z": self.CHAINS}, "autocorrelation").lines[-1].get_data()
        assert np.abs(values - self.RHO**lags).max() < 0.04

    def test_ess_growth(self):
        draws, ess = drawn({"z": self.CHAINS}, "ess_growth").lines[0].get_data()
        assert draws[-1] == 80_000
        assert ess == pytest.approx(draws * (1 - self.RHO) / (1 + self.RHO), rel=0.3)

    def test_thinning_keeps_a_single_spike(self):
        spiked = self.CHAINS.copy()
        spiked[2, 12_345] = 50
        x, y = drawn({"z": spiked}, "traces").lines[0].get_data()
        assert (np.nanmax(y), round(x[np.nanargmax(y)])) == (50, 2)

    @pytest.mark.parametrize(("shift", "leaves"), [(0, False), (0.5, True)])
    def test_only_a_shifted_chain_leaves_the_band_of_ranks(self, shift, leaves):
        axes = drawn({"z": self.CHAINS + np.array([[0], [0], [0], [shift]])}, "ranks")
        band = axes.collections[0].get_paths()[0].vertices[:, 1].max()
        assert (np.nanmax(np.abs(axes.lines[0].get_ydata())) > band) == leaves

    def test_contours_hold_their_share_of_the_draws(self):
        mu = agreeing().diagnoses["one"].run["posterior"]["mu"].to_numpy().reshape(-1, 2)
        outlines = drawn(agreeing(), "contours").collections[0].get_paths()
        shares = [Outline(outline.vertices).contains_points(mu).mean() for outline in outlines]
        assert shares == pytest.approx([0.99, 0.9, 0.5], abs=0.04)

    def test_fitted_density(self):
        mu = agreeing().diagnoses["one"].table["mean"]
        x, density = drawn(agreeing(), "fitted_density").lines[0].get_data()
        assert (
            np.abs(density - 0.3 * norm.pdf(x - mu["mu[0]"]) - 0.7 * norm.pdf(x - mu["mu[1]"])).max() < 0.005
        )

    def test_panels_that_share_their_axes_come_out_as_if_drawn_alone(self):
        plots = report(
            {"small": 1e-6 * self.CHAINS[:, :500], "large": 1e4 + self.CHAINS[:, 500:1000]}
        ).figures
        for plot in plots.values():
            shared, alone = (replace(plot, alike=alike, dense=True).images() for alike in (True, False))
            assert shared == alone, plot.name


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda a: np.where(np.arange(a.shape[1]) == 7, np.inf, a),
        lambda a: a * np.nan,
        lambda a: a * 0,
        lambda a: a * 0 + np.arange(4)[:, None],
        lambda a: (a > 0).astype(int),
        lambda a: np.exp(60 * a),
        lambda a: a[:, :5],
        lambda a: a[:1],
    ],
    ids=["infinite", "all NaN", "constant", "stuck", "binary", "heavy tail", "five draws", "one chain"],
)
def test_broken_draws_still_get_their_report(change):
    run = normal_run(1, shape=(4, 200))
    result = compare({"broken": {name: change(a) for name, a in run.items()}, "sound": normal_run(2)})
    assert result.reason in text_of(report(result).html())


def test_a_figure_alone_in_each_format(tmp_path):
    plot = report(disagreeing()).figures["pairs"]
    for suffix, start in (("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<?xml")):
        plot.save(tmp_path / f"plot.{suffix}")
        assert (tmp_path / f"plot.{suffix}").read_bytes().startswith(start)
    labels = {text.text for text in ElementTree.parse(tmp_path / "plot.svg").iterfind(".//{*}text")}
    assert {ODD, f"{ODD}$", *disagreeing().diagnoses} <= labels
    with pytest.raises(InputError, match=r"\.png, \.svg or \.pdf"):
        plot.save(tmp_path / "plot.jpg")


def test_names_stay_text_in_the_plots_of_a_page():
    (uri,) = report(disagreeing()).figures["differences"].images()
    picture = ElementTree.fromstring(base64.b64decode(uri.split(",")[1]))
    assert {ODD, "location"} <= {text.text for text in picture.iterfind(".//{*}text")}


@given(st.text())
def test_any_text_stays_text_in_every_block(text):
    def tags(text):
        text = f"a{text}".replace("`", "").replace(" ", "")
        blocks = [text, Banner(Verdict.AGREE, text, text, text), Table([text], [[text]], caption=text)]
        page = Page(text, [*blocks, Facts([(text, text)]), Bullets([text]), Code(text)], [])
        return re.findall(r"<[^>]*>", page.html())

    assert tags(f"<i>{text}") == tags("plain")


def test_a_notebook_gets_styles_that_reach_only_its_own_cell():
    for markup in (
        disagreeing()._repr_html_(),
        report(agreeing()).figures["traces"]._repr_html_(),
        fragment([]),
    ):
        styles = re.sub(r"@media[^{]*{", "", re.search(r"<style>(.*)</style>", markup, re.DOTALL)[1])
        selectors = ",".join(re.findall(r"([^{}]+){", styles)).split(",")
        assert all(selector.strip().startswith(".ppl-mixture") for selector in selectors)
        assert "<body" not in markup
    assert disagreeing().reason in text_of(disagreeing()._repr_html_())


def test_the_users_plot_settings_neither_change_a_report_nor_are_changed():
    plot = report(agreeing()).figures["densities"]
    plain = plot.images()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert plot.images() == plain
        assert matplotlib.rcParams["axes.facecolor"] == "black"


def test_a_validation_gets_its_evidence(tmp_path):
    rng = np.random.default_rng(1)
    evidence = pd.DataFrame(
        {"quantity": [ODD, "b"], "pattern": "too high", "size": [0.4, 0.1], "z": [9.5, 1]}
    )
    result = Validation(
        *(Verdict.DISAGREE, "Why.", "What next.", "calibration", 4321, 0.001),
        evidence=evidence,
        blocks={"means": "fails alone"},
        scores={ODD: rng.normal(size=(300, 2))},
        ranks=pd.DataFrame(rng.random((300, 2)), columns=["b", ODD]),
        traceback="ZeroDivisionError: <here>",
        state={"mu": np.array([0.1, 2.0])},
        model="mu ~ Normal(0, 1)",
    )
    page = report(result, tmp_path / "report.html")
    text = text_of((tmp_path / "report.html").read_text("utf-8"))
    expected = ["Disagree", "Why.", "What next.", "<here>", "'mu': [0.1, 2. ]", "fails alone", "9.5", "4321"]
    assert all(part in text for part in [*expected, result.model])
    assert list(page.figures) == ["evidence", "before_and_after", "calibration"]
    assert page.figures["calibration"].panels[0].title == ODD
    assert "Why." in report(Validation(Verdict.AGREE, "Why.", "", "density", 1, 0)).html()


def test_bad_arguments(tmp_path):
    with pytest.raises(InputError, match="Cannot report on a str"):
        report("draws.nc")
    with pytest.raises(InputError, match=r"with \.html"):
        report(agreeing(), tmp_path / "report.pdf")
    with pytest.raises(InputError, match=r"report\(compare\(runs\)\)"):
        report({"one": normal_run(1), "other": normal_run(2)})
    assert not list(tmp_path.iterdir())


def test_a_report_loads_neither_pymc_nor_pyplot(tmp_path):
    script = (
        "import sys, numpy as np; from comparisons import report\n"
        "report({'a': np.random.default_rng(1).normal(size=(2, 100))}).html()\n"
        "print({'pymc', 'arviz_plots', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@given(st.floats(-1e30, 1e30), st.floats(1e-30, 1e30))
def test_an_estimate_is_shown_to_within_its_error(value, error):
    assert abs(float(estimate(value, error)) - value) <= max(error, 1e-15 * abs(value))


def test_numbers():
    assert [number(v) for v in (0.012345, 1234567.8, 1.5e-9, 0)] == ["0.0123", "1,234,568", "1.50e-09", "0"]
    assert (estimate(1e9 + 3.21, 0.1), estimate(-0.0001, 0.1), count(np.nan)) == (
        "1000000003.2",
        "0.0",
        "\u2013",
    )


def test_what_is_judged_but_not_stored_is_plotted():
    rng = np.random.default_rng(1)
    across = report(compare(DEFECTS["shift across a ridge"](rng)))
    assert any(panel.title.startswith("whitened") for panel in across.figures["densities"].panels)
    funnel = report(compare(DEFECTS["funnel half lost"](rng)))
    assert funnel.figures["pairs"].panels[0].title == "x against v"
    x = Mixture(2).simulate(200, mu=[0, 0], sigma2=[1, 16], weight=0.5, seed=1).x
    mixture = report(gibbs(Mixture(2), x, draws=300, seed=1))
    assert any(panel.title.startswith("density[") for panel in mixture.figures["densities"].panels)
