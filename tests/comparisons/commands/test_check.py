import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from comparisons import load_draws, save_draws
from ppl_mixture.support.trees import record_of, to_tree
from tests.comparisons.commands.draws_commands import judged, refusal, run
from tests.comparisons.files.table_spellings import spellings, write_xlsx

FIXTURES = Path(__file__).parents[1] / "files" / "fixtures"
MIXTURE = "--against model.toml --data data.csv"


@pytest.fixture(autouse=True)
def _beside_the_fixtures(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def normal_draws(name, seed, shape=(4, 1000), **changes):
    rng = np.random.default_rng(seed)
    draws = {"mu": rng.normal(size=shape), "sigma": np.exp(rng.normal(0.7, 0.1, shape))}
    np.savez(name, **draws | {key: change(draws) for key, change in changes.items()})
    return name


@pytest.mark.parametrize(("kind", "verdict"), [("right", "agree"), ("wrong", "disagree")])
@pytest.mark.parametrize(
    "draws",
    [
        "jags_{0}_index.txt jags_{0}_chain1.txt jags_{0}_chain2.txt --rename w=weight",
        "rjags_{0}_1.csv rjags_{0}_2.csv --rename w=weight",
        "r_{0}.csv --warmup 100",
    ],
)
def test_real_output_of_jags_and_r(draws, kind, verdict):
    found = judged(f"{draws.format(kind)} {MIXTURE}")
    assert found["verdict"] == verdict, found["reason"]
    assert all(run["passed"] for run in found["runs"].values())
    assert {"mu[0]", "sigma2[1]", "weight[0]", "lp"} <= set(found["pooled"])


def test_the_report_shows_a_command_that_repeats_the_run():
    with Path("data.csv").open("a") as data:
        data.write('"121",NA\n')
    priors = "--prior-mean=-0.001,-0.001 --prior-precision 0.25 --variance-dof 4 --variance-scale 2"
    first = run(f"check r_right.csv --burn-in 100 --against data.csv {priors}")
    assert "1 row was left out" in first.stdout
    assert "No concentration was given" in first.stdout
    page = Path("ppl-mixture-results/check-1/check.html").read_text("utf-8")
    assert "1 row was left out" in html.unescape(page)
    assert "InverseGamma(2, 1)" in page

    (command,) = re.findall(r"<code>ppl-mixture (check .*?)</code>", page)
    assert "--seed" in command
    assert run(html.unescape(command)).stdout == first.stdout.replace("check-1", "check-2")


def test_a_mixture_in_a_python_file():
    Path("models.py").write_text(
        "from ppl_mixture import Mixture\n"
        "right = Mixture(2, prior_mean=0, prior_precision=0.25, variance_dof=4, variance_scale=2)\n"
        "wrong = Mixture(2, prior_mean=0, prior_precision=4, variance_dof=4, variance_scale=2)\n"
    )
    assert (
        judged("r_wrong.csv --warmup 100 --against models.py:right --data data.csv")["verdict"] == "disagree"
    )
    assert judged("r_right.csv --warmup 100 --against models.py:right --data data.csv")["verdict"] == "agree"


def test_other_draws_as_the_reference():
    theirs = "--against r_right.csv --against-warmup 100 --exchangeable mu,sigma2,weight"
    assert judged(f"jags_right_index.txt --rename w=weight {theirs}")["verdict"] == "agree"
    per_chain = "--against rjags_right_1.csv --against rjags_right_2.csv --exchangeable mu,sigma2,w"
    assert judged(f"jags_wrong_index.txt {per_chain}")["verdict"] == "disagree"


def test_a_reference_with_the_same_file_name():
    Path("old").mkdir()
    found = judged(f"{normal_draws('a.npz', 1)} --against {normal_draws('old/a.npz', 2)}")
    assert (found["verdict"], list(found["runs"])) == ("agree", ["a", "a (reference)"])


class TestDrawsThatTripOtherTools:
    def test_two_chains_in_each_labelling(self):
        rng = np.random.default_rng(1)
        np.savetxt("x.txt", np.r_[rng.normal(-5, 1, 30), rng.normal(5, 2, 70)])
        run("sample x.txt --sampler gibbs --seed 1 --out run.nc")
        draws = {
            name: values.to_numpy() for name, values in load_draws("run.nc")["posterior"].data_vars.items()
        }
        np.savez("swapped.npz", **{name: np.r_[a[:2], a[2:, :, ::-1]] for name, a in draws.items()})
        found = judged("swapped.npz --against x.txt --components 2")
        assert found["verdict"] == "agree"
        assert any("relabelled" in note for note in found["notes"])
        estimates = found["runs"]["swapped"]["quantities"]
        for name, values in draws.items():
            assert estimates[f"{name}[0]"]["mean"] == pytest.approx(values[..., 0].mean())

    def test_equal_means_with_different_spreads(self):
        rng = np.random.default_rng(2)
        np.savetxt("x.txt", np.r_[rng.normal(0, 1, 150), rng.normal(0, 4, 150)])
        run("sample x.txt --sampler gibbs --thin 5 --seed 1 --out run.nc")
        found = judged("run.nc --against x.txt --components 2")
        assert found["verdict"] == "agree", found["reason"]
        assert "density[0]" in found["pooled"]

    def test_one_chain_in_the_swapped_mode(self):
        rng = np.random.default_rng(3)
        np.savetxt("x.txt", np.r_[rng.normal(2.5, 1, 350), rng.normal(0, 1, 150)])
        sample = "sample x.txt --sampler gibbs --weights 0.7,0.3 --variances 1"
        run(f"{sample} --seed 1 --out reference.nc")
        for chain, start in enumerate(["2.5,0", "2.5,0", "0.5,3", "2.5,0"]):
            run(f"{sample} --no-label-move --chains 1 --start {start} --seed {chain + 2} --out {chain}.nc")
        found = judged("0.nc 1.nc 2.nc 3.nc --against reference.nc")
        assert found["verdict"] == "inconclusive"
        assert re.search(r"chain 2 is stuck .* log posterior lower by \d", found["reason"])

    def test_swapped_axes(self):
        save_draws(to_tree(dict(np.load(normal_draws("a.npz", 1, (1000, 4)))), record={}), "a.nc")
        for draws in ("a.npz", "a.nc"):
            message = refusal(f"check {draws} --against {normal_draws('b.npz', 2)}")
            assert all(part in message for part in ("(1000, 4)", "(chain, draw, ...)", "(4, 1000)"))

    def test_chains_of_unequal_length(self):
        for length in (1000, 998):
            pd.DataFrame({"mu": np.random.default_rng(length).normal(size=length)}).to_csv(f"{length}.csv")
        message = refusal(f"check 1000.csv 998.csv --against {normal_draws('b.npz', 2)}")
        assert all(part in message for part in ("1,000 draws", "has 998", "Rejections may have been dropped"))

    def test_one_chain_only(self):
        found = judged(f"{normal_draws('a.npz', 1, 4000)} --against {normal_draws('b.npz', 2)}")
        assert found["verdict"] == "agree"
        assert any("split parts" in note for note in found["notes"])

    def test_an_rhat_that_would_round_to_the_limit(self):
        offsets = 0.157 * np.array([[1], [1], [-1], [-1]])
        normal_draws("a.npz", 1, mu=lambda d: d["mu"] - d["mu"].mean(axis=1, keepdims=True) + offsets)
        found = judged(f"a.npz --against {normal_draws('b.npz', 2)}")
        assert 1.0135 < found["runs"]["a"]["quantities"]["mu"]["rhat"] < 1.0145
        assert found["verdict"] == "inconclusive"
        assert "R-hat is 1.014" in found["reason"]

    def test_a_standard_deviation_where_the_other_holds_a_variance(self):
        normal_draws("b.npz", 2, sigma=lambda draws: draws["sigma"] ** 2)
        found = judged(f"{normal_draws('a.npz', 1)} --against b.npz")
        assert found["verdict"] == "disagree"
        assert "the square of" in found["advice"]

    def test_a_missing_value_never_agrees(self):
        table = pd.read_csv("r_right.csv")
        table.loc[500, "mu[1]"] = np.nan
        table.to_csv("gap.csv", na_rep="NA")
        found = judged("gap.csv --against jags_right_index.txt --warmup 100 --rename weight=w")
        assert found["verdict"] == "inconclusive"
        assert "not finite" in found["reason"]


class TestFilesAsPeopleSaveThem:
    X = np.round(np.random.default_rng(0).normal([0] * 15 + [6] * 15), 4).tolist()
    SPELLINGS = spellings(["größe"], [X])

    def sampled(self, path):
        result = run(f"sample {path} --sampler gibbs --draws 20 --warmup 0 --seed 1 --out run.nc")
        assert result.exit_code == 0, result.output
        return load_draws("run.nc"), result.stdout

    def test_every_spelling_of_the_data_gives_the_same_draws(self):
        files = self.SPELLINGS | {"no header": self.SPELLINGS["clean"].split(b"\n", 1)[1]}
        clean, _ = self.sampled(write_xlsx(Path("x.xlsx"), [["größe"], *([value] for value in self.X)]))
        assert clean["observed_data"]["x"].values.tolist() == self.X
        for name, content in files.items():
            Path("x.csv").write_bytes(content)
            assert self.sampled("x.csv")[0]["posterior"].equals(clean["posterior"]), name

    def test_rows_left_out_are_counted(self):
        Path("x.csv").write_bytes(self.SPELLINGS["clean"] + b"NA\n\nNA\n")
        tree, output = self.sampled("x.csv")
        assert tree["observed_data"]["x"].values.tolist() == self.X
        assert "2 rows were left out" in output

    def test_every_spelling_of_the_draws_gives_the_same_estimates(self):
        columns = np.random.default_rng(1).normal(size=(2, 60)).round(5)
        normal_draws("b.npz", 2, (2, 60))
        for name, content in spellings(["mu", "größe"], columns.tolist()).items():
            Path("a.csv").write_bytes(content)
            found = judged("a.csv --rename größe=sigma --against b.npz")["runs"]["a"]["quantities"]
            assert [found[key]["mean"] for key in ("mu", "sigma")] == pytest.approx(columns.mean(axis=1)), (
                name
            )

    def test_several_columns_and_a_cell_that_is_not_a_number(self):
        Path("x.csv").write_text("a,b\n1,2\n3,four\n5,6\n")
        assert "'a', 'b'" in refusal("check r_right.csv --against x.csv --components 2")
        assert "row 3, column 'b': 'four'" in refusal("check r_right.csv --against x.csv --column b")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"r_right.csv --rename sigma2=sigma {MIXTURE}", "Near matches: sigma2"),
        (f"jags_right_index.txt {MIXTURE}", "Near matches: weight"),
        (f"r_right.csv --rename wieght=w {MIXTURE}", "Near matches: 'weight'"),
        (f"r_right.csv --rename w {MIXTURE}", "write OLD=NEW"),
        (f"r_right.csv --rename mu=a --rename mu=b {MIXTURE}", "two names"),
        (f"r_right.csv {MIXTURE} --components 3", "shape (2,)"),
        (f"r_right.csv {MIXTURE} --against-warmup 5", "not for a model"),
        (f"r_right.csv {MIXTURE} --against r_wrong.csv", "give --against once"),
        (f"r_right.csv {MIXTURE} --model model.toml", "Give one"),
        (f"r_right.csv {MIXTURE} --tolerance 0", "tolerance must be"),
        (f"r_right.csv {MIXTURE} --out data.csv", "is an input"),
        (f"jags_right_index.txt {MIXTURE} --out jags_right_chain2.txt", "is an input"),
        (f"r_right.csv {MIXTURE} --out page.pdf", "FILE.html"),
        ("r_right.csv --against model.toml", "Add --data"),
        ("r_right.csv --against data.csv", "add --components"),
        ("r_right.csv --against r_wrong.csv --data data.csv", "--data goes with"),
        ("r_right.csv --against ./r_right.csv", "both the draws and their reference"),
        ("r_right.csv --against none.nc", "no file none.nc"),
        ("r_right.csv --against none.py", "no file none.py"),
        ("r_right.csv --against none.py --components 2", "is the whole model"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing_behind(arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    assert message in refusal(f"check {arguments}")
    assert {path: path.read_bytes() for path in Path().iterdir() if path.name != "__pycache__"} == before


class TestReportCommand:
    def test_one_run_passes_or_fails_its_own_checks(self):
        switched = run("report r_right.csv --warmup 100 --out pages")
        assert (switched.exit_code, "exchangeable" in switched.stdout) == (3, True)
        good = run("report r_right.csv --warmup 100 --exchangeable mu,sigma2,weight --out pages")
        assert good.exit_code == 0
        assert "Diagnostics of r_right" in Path("pages/report.html").read_text("utf-8")
        short = run(f"report {normal_draws('short.npz', 1, (2, 50))} --json")
        found = json.loads(short.stdout)
        assert (short.exit_code, found["passed"]) == (3, False)
        assert "Not ready to use" in Path(found["report"]).read_text("utf-8")

    def test_several_runs_are_compared(self):
        normal_draws("b.npz", 2, mu=lambda draws: draws["mu"] + 0.3)
        result = run(f"report {normal_draws('a.npz', 1)} b.npz --out both.html")
        assert result.exit_code == 1
        assert "Do a and b agree?" in Path("both.html").read_text("utf-8")

    def test_saved_draws_bring_their_model_and_seed(self):
        run("sample data.csv --sampler gibbs --seed 987654 --draws 200 --out run.nc")
        save_draws(load_draws("run.nc"), "copy.nc")
        run("report copy.nc --out run.html")
        page = Path("run.html").read_text("utf-8")
        assert all(part in page for part in ("seed=987654", "Dirichlet(1)", "120 values", "fitted_density"))

    def test_a_name_stays_text_in_the_terminal(self):
        name = "<b>$x_[red]\x1b[2J"
        pd.DataFrame({name: np.random.default_rng(1).normal(size=100)}).to_csv("odd.csv")
        output = run("report odd.csv --out odd.html").stdout
        assert "<b>$x_[red]\\x1b[2J" in output
        assert "\x1b" not in output
        assert "&lt;b&gt;$x_" in Path("odd.html").read_text("utf-8")

    def test_files_of_format_1_always_open(self):
        assert load_draws("format_1.nc")["posterior"]["mu"][1, 19, 0] == -4.06184625633395
        run("report format_1.nc --out old.html")
        assert "weight = [0.35, 0.65]" in Path("old.html").read_text("utf-8")
        line = "sample data.csv --model format_1.toml --sampler gibbs --draws 20 --out new.nc --json"
        assert json.loads(run(line).stdout)["model"] == record_of(load_draws("format_1.nc"))["mixture"]
