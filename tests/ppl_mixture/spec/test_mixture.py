import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ppl_mixture import InputError, Mixture, example_data, with_defaults


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": [0.5, 0.6]}, r"sum to 1, but \[0.5, 0.6\] sum to 1.1"),
        ({"variances": [1, 2, 3]}, r"\[1.0, 2.0, 3.0\], but the model has 2 components"),
        ({"variances": [1, -1]}, "positive"),
        ({"prior_mean": np.nan}, "finite"),
        ({"variance_dof": 0.01}, "at least 0.1"),
        ({"weights": 0.5, "concentration": 2}, "no use"),
        ({"components": 0}, "components"),
        ({"components": 51}, "50"),
        ({"prior_precision": "wide"}, "'wide'"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        Mixture(**settings)
    assert issubclass(InputError, ValueError)


def test_simulated_data_follow_the_mixture():
    x = Mixture(2).simulate(20_000, mu=[-1, 2], sigma2=[4, 0.25], weight=[0.3, 0.7], seed=1).x

    def p_value(sd):
        return stats.kstest(x, lambda v: stats.norm.cdf(v[:, None], [-1, 2], sd) @ [0.3, 0.7]).pvalue

    assert p_value([2, 0.5]) > 1e-4 > p_value([4, 0.25])


@given(power=st.integers(-30, 30), shift=st.floats(-1e3, 1e3), independent=st.booleans())
def test_the_default_prior_follows_the_units_of_the_data(power, shift, independent):
    model, x, scale = Mixture(2, independent_means=independent), example_data(200), 10.0**power
    plain = with_defaults(model, x)
    restored = with_defaults(model, (x + shift) * scale).rescaled(shift * scale, scale)
    for setting in ("prior_mean", "prior_precision", "variance_scale"):
        np.testing.assert_allclose(restored.array(setting), plain.array(setting), rtol=1e-3)


def test_a_model_survives_being_written_down():
    model = with_defaults(
        Mixture(3, weights=[0.1, 0.2, 0.7], shared_variance=True, prior_mean=0), example_data(50)
    )
    assert Mixture(**model.to_dict()) == model


def test_draws_are_filled_out_and_only_like_components_are_ordered():
    model = Mixture(3, weights=[0.25, 0.5, 0.25], shared_variance=True)
    draws = {"mu": np.array([[3.0, 9, 1], [0, -9, 2]]), "sigma2": np.array([4.0, 5])}
    full = model.in_full(model.ordered(draws))
    assert full["mu"].tolist() == [[1, 9, 3], [0, -9, 2]]
    assert full["sigma2"].tolist() == [[4] * 3, [5] * 3]
    assert full["weight"].tolist() == [[0.25, 0.5, 0.25]] * 2
