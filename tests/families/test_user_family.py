"""A family that is defined outside the package, with only one optional method."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln

from bayesnb import BayesianNB, CalibratedNB, Family
from bayesnb.families import ArraySpec, FactorizedDistribution, Posterior
from tests.families.shared import FamilyTests
from tests.reference_models import Reference, Simulation

DIMS = ("class", "feature")


@dataclass(frozen=True, repr=False)
class Rayleigh(Family):
    """p(x) = 2 precision x exp(−precision x²), with precision ~ Gamma(shape, rate)."""

    format_key = "test_rayleigh"
    statistics_specs = {
        "count": ArraySpec(DIMS, minimum=0),
        "sum_of_squares": ArraySpec(DIMS, minimum=0),
        "sum_of_logs": ArraySpec(DIMS),
    }
    prior_specs = dict.fromkeys(["shape", "rate"], ArraySpec(DIMS, is_positive=True))

    shape: float = 1.0
    rate: float = 1.0

    def compute_statistics(self, block, row_weights, info):
        weights = row_weights.weight_matrix
        return {
            "count": weights @ ~np.isnan(block),
            "sum_of_squares": weights @ np.nan_to_num(block**2),
            "sum_of_logs": weights @ np.nan_to_num(np.log(2 * block)),
        }

    def resolve_prior(self, statistics, resolver):
        return {name: resolver.resolve(self, name) for name in self.prior_specs}

    def compute_posterior(self, statistics, prior, info):
        return RayleighPosterior(self, statistics, prior, info)


class RayleighPosterior(Posterior):
    @property
    def shape(self):
        return self.prior["shape"] + self.statistics["count"]

    @property
    def rate(self):
        return self.prior["rate"] + self.statistics["sum_of_squares"]

    def get_point_estimate(self, estimate):
        precision = (self.shape - (estimate == "map")) / self.rate
        if estimate == "mle":
            count, total = self.statistics["count"], self.statistics["sum_of_squares"]
            np.divide(count, total, out=precision, where=total > 0)
        return {"precision": precision}

    def sample_parameters(self, rng, draw_count):
        return {"precision": rng.gamma(self.shape, 1 / self.rate, (draw_count, *self.shape.shape))}

    def build_distribution(self, parameters):
        return RayleighDistribution(parameters)

    def build_predictive(self):
        return RayleighPredictive({"shape": self.shape, "rate": self.rate})

    def compute_log_marginal_likelihood(self):
        prior = self.prior["shape"] * np.log(self.prior["rate"]) - gammaln(self.prior["shape"])
        posterior = self.shape * np.log(self.rate) - gammaln(self.shape)
        return (self.statistics["sum_of_logs"] + prior - posterior).sum(axis=0)


class RayleighDistribution(FactorizedDistribution):
    def compute_value_log_density(self, x):
        precision = self.parameters["precision"]
        return np.log(2 * precision * x) - precision * x**2

    def sample_values(self, rng):
        return rng.rayleigh((2 * self.parameters["precision"]) ** -0.5)


class RayleighPredictive(FactorizedDistribution):
    def compute_value_log_density(self, x):
        shape, rate = self.parameters["shape"], self.parameters["rate"]
        return np.log(2 * x * shape / rate) - (shape + 1) * np.log1p(x**2 / rate)


class RayleighReference(Reference):
    columns, family = ("r0", "r1"), Rayleigh(shape=3.0, rate=2.0)

    def sample_posterior(self, rng, x, draw_count):
        return rng.gamma(3.0 + len(x), 1 / (2.0 + (x**2).sum(0)), (draw_count, 2))

    def sample_rows(self, rng, theta):
        return rng.rayleigh((2 * theta) ** -0.5)

    def compute_log_likelihood(self, theta, row):
        return stats.rayleigh.logpdf(row, scale=(2 * theta) ** -0.5).sum(-1)

    def compute_log_predictive(self, x, row):
        return stats.burr12.logpdf(row, 2, 3.0 + len(x), scale=np.sqrt(2.0 + (x**2).sum(0))).sum()


class TestUserFamily(FamilyTests):
    @pytest.fixture
    def references(self):
        return [RayleighReference()]


@pytest.fixture
def simulation():
    return Simulation([RayleighReference()], 30, seed=0, is_balanced=True)


def test_load_names_unregistered_family(simulation, tmp_path):
    BayesianNB(simulation.features).fit(simulation.X, simulation.y).save(tmp_path / "model.bnb")
    command = [sys.executable, "-m", "bayesnb", "show", tmp_path / "model.bnb"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0
    assert "'test_rayleigh' is unknown; import the module that defines it" in result.stderr


def test_subclass_without_format_key_fits_but_is_not_saved(simulation, tmp_path):
    class Unregistered(Rayleigh):
        pass

    model = BayesianNB(Unregistered()).fit(simulation.X, simulation.y)
    with pytest.raises(ValueError, match="Unregistered must define format_key"):
        model.save(tmp_path / "model.bnb")
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("estimator_class", [BayesianNB, CalibratedNB])
def test_value_outside_support_is_rejected(simulation, estimator_class):
    model = estimator_class(simulation.features).fit(simulation.X, simulation.y)
    with pytest.raises(ValueError, match=r"'r1' must be in its family's support; got -2\.0"):
        model.predict_proba(simulation.X.assign(r1=-2.0))


def test_family_without_sampling_hook_is_named(simulation, monkeypatch):
    monkeypatch.delattr(RayleighDistribution, "sample_values")
    model = BayesianNB(simulation.features).fit(simulation.X, simulation.y)
    message = "Rayleigh of column 'r0'.*RayleighDistribution must define sample_values"
    with pytest.raises(NotImplementedError, match=message):
        model.simulate_rows(5)
    with pytest.raises(NotImplementedError, match=message):
        model.impute_missing(simulation.X.assign(r0=np.nan))


def test_default_imputation_is_the_mean(simulation):
    model = BayesianNB(simulation.features).fit(simulation.X, simulation.y)
    imputed = model.impute_missing(simulation.X[:3].assign(r0=np.nan), [0, 1, 2])["r0"]
    expected = stats.rayleigh.mean(scale=(2 * model.table("r0")["precision"]) ** -0.5)
    assert np.allclose(imputed, expected, rtol=0.03)
