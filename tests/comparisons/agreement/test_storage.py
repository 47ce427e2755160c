"""Right draws that were shuffled, resampled, put on a grid or stored in another convention."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from benchmarks.made_draws import on_a_grid, resampled, shuffled
from comparisons import compare
from comparisons.agreement.verdict.causes import mix_up


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def against(mine, law, rng, *shape):
    return compare({"mine": mine, "exact": {"q": law.rvs(size=(4, 5000, *shape), random_state=rng)}})


@pytest.mark.parametrize("store", [np.asarray, np.float32, lambda q: q[:, :18_000].reshape(4, -1)])
def test_shuffled_draws_are_convicted_only_of_a_gross_difference(store, rng):
    results = [against({"q": store(shuffled(rng)["q"])}, stats.norm, rng) for _ in range(8)]
    assert all(result.verdict != "disagree" and "shuffled" in str(result) for result in results)
    assert against({"q": store(shuffled(rng, 0.7)["q"])}, stats.norm, rng).verdict == "disagree"


@pytest.mark.parametrize(
    ("particles", "verdict"), [(60, "inconclusive"), (600, "inconclusive"), (40_000, "agree")]
)
def test_resampled_draws_are_worth_their_particles(particles, verdict, rng):
    result = against(resampled(rng, particles=particles), stats.norm, rng, 2)
    assert (result.verdict, "resampled" in str(result)) == (verdict, True), result


def test_resampled_draws_of_another_law_disagree(rng):
    assert against(resampled(rng, shift=0.7), stats.norm, rng, 2).verdict == "disagree"


@pytest.mark.parametrize(
    "store",
    [
        lambda z: z.round(1),
        lambda z: z.round(3),
        lambda z: z.round(4),
        lambda z: np.exp(z.round(2)),
        lambda z: np.where(z < 0, 0, z),
        lambda z: np.sqrt(np.round(5 * z) + 40) + np.log(np.round(5 * np.roll(z, 7)) + 40),
    ],
)
def test_ties_that_are_no_copies_cost_no_power(store, rng):
    for shift, verdict in [(0, "agree"), (0.15, "disagree")]:
        a, b = rng.normal(size=(2, 4, 2500))
        result = compare({"a": {"q": store(a + shift)}, "b": {"q": store(b)}})
        assert (result.verdict, "shuffled" in str(result)) == (verdict, False), result


def test_a_grid_is_judged_to_its_resolution_against_a_model(rng):
    with pm.Model() as model:
        pm.Beta("q", 5, 8)

    def result(points, law):
        return compare(on_a_grid(rng, np.linspace(0, 1, points), law), model, seed=1)

    assert result(50, stats.beta(5, 8)).verdict == "agree"
    assert result(50, stats.beta(5, 9)).verdict == "disagree"
    coarse = result(7, stats.beta(5, 8))
    assert (coarse.verdict, "finer grid" in coarse.advice) == ("inconclusive", True), coarse


def test_a_function_of_two_grids_is_no_sign_of_copies(rng):
    def run(a, b):
        return {"a": a, "b": b, "f": a + np.exp(b / 3)}

    mine = run(*(on_a_grid(rng, np.linspace(-5, 5, points))["q"] for points in (50, 60)))
    result = compare({"mine": mine, "exact": run(*rng.normal(size=(2, 4, 2500)))})
    assert (result.verdict, "shuffled" in str(result)) == ("agree", False), result


@pytest.mark.parametrize("correlation", [0.9, 0.99])
def test_a_grid_that_is_coarse_across_a_ridge_convicts_nobody(correlation, rng):
    law, axis = stats.multivariate_normal(cov=[[1, correlation], [correlation, 1]]), np.linspace(-5, 5, 40)
    mine = on_a_grid(rng, np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2), law)
    assert against(mine, law, rng).verdict != "disagree"
    rng.shuffle(mine["q"][0, :, 0])
    assert against(mine, law, rng).verdict == "disagree"


def test_a_grid_point_on_a_bound_convicts_nobody(rng):
    result = against(on_a_grid(rng, np.linspace(0, 12, 70), stats.expon), stats.expon, rng)
    assert (result.verdict, "finer grid" in result.advice) == ("inconclusive", True), result


@pytest.mark.parametrize(
    "points",
    [
        np.linspace(-1.5, 1.5, 50),
        np.sinh(np.linspace(-2.3, 2.3, 60)),
        np.delete(np.linspace(-5, 5, 60), [33, 34, 35]),
    ],
    ids=["cut short", "stretched without weights", "with a hole"],
)
def test_a_grid_excuses_no_fault(points, rng):
    assert against(on_a_grid(rng, points), stats.norm, rng).verdict == "disagree"


def test_a_count_that_skips_values_is_no_grid(rng):
    counts = stats.poisson(6)
    assert against({"q": 2 * rng.poisson(3, (4, 2500))}, counts, rng).verdict == "disagree"


@pytest.mark.parametrize("law", [stats.lognorm(1), stats.beta(2, 2)])
def test_no_hint_names_a_change_that_leaves_the_law_as_it_is(law, rng):
    def hint():
        trimmed, whole = (law.ppf(rng.uniform(0, top, (4, 2000))) for top in (0.99, 1))
        return mix_up("a", "b", "q", {"a": {"q": trimmed}, "b": {"q": whole}})

    assert sum(hint() is not None for _ in range(200)) <= 2


def test_either_run_may_be_off_when_only_one_has_a_rare_mode(rng):
    whole = rng.normal(size=(4, 2000)) + 25 * (rng.random((4, 2000)) < 0.01)
    result = against({"q": whole}, stats.norm, rng)
    assert (result.verdict, "exact misses a rare mode" in result.advice) == ("disagree", True), result


@pytest.mark.parametrize(
    ("store", "words"), [(lambda t: t % (2 * np.pi), "0 to 2 pi"), (np.degrees, "degrees")]
)
def test_an_angle_in_another_convention_is_named(store, words, rng):
    with pm.Model() as model:
        pm.VonMises("q", 0.4, 4)
    result = compare({"q": store(rng.vonmises(0.4, 4, (4, 2000)))}, model, seed=1)
    assert (result.verdict, words in result.reason) == ("inconclusive", True), result
    wrong = {"q": store(rng.vonmises(1.2, 4, (4, 2000)))}
    assert against(wrong, stats.vonmises(4, 0.4), rng).verdict == "disagree"
