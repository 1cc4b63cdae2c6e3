"""Sampling a family that is defined outside the package, without and with the PyMC hooks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

from bayesnb import BayesianNB, load
from bayesnb.inference import compare_samplers, from_draws
from tests.families.test_user_family import Rayleigh, RayleighPosterior

LABELS = np.arange(40) % 2
X = pd.DataFrame(np.random.default_rng(0).rayleigh(1 + LABELS[:, None], (40, 3)), columns=[*"abc"])
X.loc[3, "a"] = np.nan


@dataclass(frozen=True, repr=False)
class PymcRayleigh(Rayleigh):
    def compute_posterior(self, statistics, prior, info):
        return PymcRayleighPosterior(self, statistics, prior, info)


class PymcRayleighPosterior(RayleighPosterior):
    def add_pymc_prior(self, builder):
        shape = self.prior["shape"]
        rate = self.prior["rate"]
        return {"precision": builder.add_variable("precision", pm.Gamma, shape, rate)}

    def compute_pymc_log_likelihood(self, variables):
        precision = variables["precision"]
        statistics = self.statistics
        terms = pm.math.log(precision) * statistics["count"]
        terms -= precision * statistics["sum_of_squares"]
        return terms.sum() + statistics["sum_of_logs"].sum()


@pytest.fixture(scope="module")
def model():
    return BayesianNB({("a", "b"): Rayleigh()}).fit(X, LABELS)


def test_exact_draws_have_labels_and_log_likelihood():
    model = BayesianNB(Rayleigh(), class_prior={0: 0.5, 1: 0.5}).fit(X, LABELS)
    tree = model.sample(X, LABELS, draws=1, chains=1, likelihood="row").isel(chain=0, draw=0)
    precision = tree.posterior["rayleigh_precision"]
    assert precision["rayleigh_column"].values.tolist() == [*"abc"]
    densities = stats.rayleigh.logpdf(X, scale=(2 * precision.values[LABELS]) ** -0.5)
    expected = np.log(0.5) + np.nansum(densities, axis=1)
    np.testing.assert_allclose(tree.log_likelihood["whole_row"], expected, atol=1e-7)


def test_selected_column_has_its_posterior(model):
    draws = model.sample(columns=["b"]).posterior["rayleigh_precision"][:, :, 1]
    marginal = stats.gamma(1 + 20, scale=1 / (1 + (X["b"][LABELS == 1] ** 2).sum()))
    assert stats.kstest(draws.values.ravel(), marginal.cdf).pvalue > 0.001


def test_from_draws_reproduces_conjugate_model_and_saves(model, tmp_path):
    sampled = from_draws(model, model.sample(X, LABELS, elementwise_log_prior=True))
    np.testing.assert_allclose(sampled.predict_proba(X), model.predict_proba(X), atol=0.02)
    sampled.save(tmp_path / "model.bnb")
    pd.testing.assert_frame_equal(load(tmp_path / "model.bnb").explain(X), sampled.explain(X))


def test_pymc_without_hooks_raises_with_component_name(model):
    for call in (
        model.to_pymc,
        lambda: model.to_pymc(X, LABELS),
        lambda: model.sample(method="nuts"),
    ):
        with pytest.raises(ValueError, match=r"Rayleigh\('a'\) has no PyMC.*add_pymc_prior"):
            call()


@pytest.mark.parametrize(
    "rows", [(), (X[:10], LABELS[:10], np.linspace(0, 2, 10))], ids=["statistics", "rows"]
)
def test_pymc_density_with_hooks_matches_scipy(rows, python_mode):
    model = BayesianNB(PymcRayleigh(), class_prior={0: 0.5, 1: 0.5}).fit(X, LABELS)
    precision = np.array([[0.5, 0.4, 0.6], [0.1, 0.2, 0.3]])
    values, labels, weights = rows or (X, LABELS, 1.0)
    densities = stats.rayleigh.logpdf(values, scale=(2 * precision[labels]) ** -0.5)
    expected = ((np.nansum(densities, axis=1) + np.log(0.5)) * weights).sum() - precision.sum()
    logp = remove_value_transforms(model.to_pymc(*rows)).compile_logp(mode=python_mode)
    assert logp({"pymc_rayleigh_precision": precision}) == pytest.approx(expected)


def test_nuts_with_hooks_agrees_with_exact_draws():
    model = BayesianNB(PymcRayleigh(), class_prior={0: 0.5, 1: 0.5}).fit(X, LABELS)
    table = compare_samplers(model, chains=2, progressbar=False, cores=1)
    assert len(table) == 6
    assert table[["mean_z", "sd_z"]].abs().max().max() < 4
