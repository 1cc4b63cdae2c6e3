import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from bayesnb import Gaussian, Hurdle, LogNormal, Multinomial, Poisson
from bayesnb.analysis import check_assumptions

ROW_COUNT = 600


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def y(rng):
    return rng.integers(0, 3, ROW_COUNT)


def get_dependent_pairs(checks):
    return {
        frozenset(pair)
        for pair in checks.dependence.query("dependent")[["first", "second"]].to_numpy()
    }


def test_p_values_are_uniform_under_the_model(rng, y):
    X = pd.DataFrame({f"x{j}": rng.normal(3 * y) for j in range(10)})
    X = X.mask((rng.random(ROW_COUNT) < 0.4)[:, None] & (np.arange(10) < 5))  # Jointly missing.
    X = X.assign(**{f"c{j}": rng.binomial(3, 0.3 + 0.2 * y).astype(str) for j in range(8)})
    X = X.assign(**{f"n{j}": rng.poisson(1 + 4 * y) for j in range(4)})
    checks = check_assumptions(X, y, features={("n0", "n1", "n2", "n3"): Poisson()})
    assert len(checks.dependence) == 22 * 21 / 2 and len(checks.fit) == 14
    assert not get_dependent_pairs(checks) and not checks.fit["poor"].any()
    assert stats.kstest(checks.dependence["p_value"], "uniform").pvalue > 0.01


def test_dependence_is_detected_for_every_column_kind(rng, y):
    a, b, c, d, e = rng.normal(size=(5, ROW_COUNT))
    X = pd.DataFrame(
        {
            "a": a + y,
            "linear": 0.7 * a + 0.51**0.5 * d,
            "b": b,
            "curved": b**2,
            "c": np.where(c > 0, "high", "low"),
            "note": [
                f"{'yes' if v > 0 else 'w0'} w{i % 7} w{i % 11} w{i % 13}" for i, v in enumerate(c)
            ],
            "alone": e + 2 * y,
        }
    )
    checks = check_assumptions(X, y)
    expected_pairs = {
        frozenset(p) for p in [("a", "linear"), ("b", "curved"), ("c", "“yes” in note")]
    }
    assert expected_pairs <= get_dependent_pairs(checks)
    assert not any("alone" in pair for pair in get_dependent_pairs(checks))
    linear = checks.dependence.set_index(["first", "second"]).loc["a", "linear"]
    assert linear.correlation == pytest.approx(0.7, abs=0.06)


def test_categorical_pair_matches_pearson_chi_squared(rng):
    y = np.repeat([0, 1], 300)
    a = rng.integers(0, 3, 600)
    b = np.where(rng.random(600) < 0.1, a, rng.integers(0, 3, 600))
    checks = check_assumptions(pd.DataFrame({"a": a, "b": b}).astype(str), y)
    tables = (pd.crosstab(a[y == k], b[y == k]) for k in (0, 1))
    statistic = sum(stats.chi2_contingency(table).statistic for table in tables) * 299 / 300
    assert checks.dependence["p_value"][0] == pytest.approx(stats.chi2.sf(statistic, 8))


def test_poor_fits_are_described(rng, y):
    X = pd.DataFrame(
        {
            "skewed": rng.lognormal(y),
            "few": rng.integers(0, 4, ROW_COUNT),
            "spike": np.maximum(rng.normal(size=ROW_COUNT), 0),
            "bimodal": rng.normal(rng.choice([-4, 4], ROW_COUNT)),
            "wide": rng.negative_binomial(1, 0.2, ROW_COUNT),
            "fine": rng.normal(10 * y, 1 + y),
        }
    )
    fit = check_assumptions(X, y, features={"wide": Poisson()}).fit
    expected_phrases = {
        "skewed": "try LogNormal()",
        "few": "4 values",
        "spike": "values are 0",
        "bimodal": "not normally",
        "wide": "variance",
    }
    assert all(word in fit.loc[name, "problem"] for name, word in expected_phrases.items())
    assert not fit.loc["fine", "poor"]
    subsets = [x for _, x in X["skewed"].groupby(y)]
    distances = [stats.kstest(stats.zscore(x), "norm").statistic for x in subsets]
    assert fit.loc["skewed", "value"] == pytest.approx(
        np.average(distances, weights=list(map(len, subsets)))
    )


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_overdispersion_check_ignores_row_totals(rng, y, convert):
    lengths = rng.integers(5, 60, ROW_COUNT)
    multinomial_counts = rng.multinomial(lengths, [0.5, 0.3, 0.2])
    checks = check_assumptions(convert(multinomial_counts), y, features=Multinomial())
    assert len(checks.dependence) == 3 and not get_dependent_pairs(checks)
    assert checks.fit["value"].iloc[0] == pytest.approx(1, abs=0.1)
    overdispersed_counts = rng.multinomial(lengths, rng.dirichlet([1, 1, 1], ROW_COUNT))
    assert "overdispersed" in str(
        check_assumptions(convert(overdispersed_counts), y, features=Multinomial())
    )


def test_most_columns_selects_by_relevance(rng, y):
    X = rng.normal(size=(ROW_COUNT, 500))
    X[:, 400] += 2 * y
    X[:, 7] = X[:, 400]
    checks = check_assumptions(X, y, most_columns=5)
    assert len(checks.dependence) == 10 and get_dependent_pairs(checks) == {frozenset([7, 400])}
    assert "least relevant 495 columns" in checks.findings[-1]


def test_suggested_families_fit(rng, y):
    is_nonzero = rng.random(ROW_COUNT) < 0.5
    X = pd.DataFrame(
        {
            "income": rng.lognormal(y),
            "dose": is_nonzero * rng.lognormal(y),
            "change": is_nonzero * rng.normal(3 + y, 2),
            "visits": is_nonzero * (1 + rng.poisson(5 + y)),
        }
    )
    families = LogNormal(), Hurdle(LogNormal()), Hurdle(Gaussian()), Hurdle(Poisson())
    problems = check_assumptions(X, y, features={"visits": Poisson()}).fit["problem"]
    assert [problems[name].rpartition("try ")[2] for name in X] == [
        "LogNormal()",
        "Hurdle(LogNormal())",
        "Hurdle(Gaussian())",
        "Hurdle(Poisson())",
    ]
    fit = check_assumptions(X, y, features=dict(zip(X, families, strict=True))).fit
    assert len(fit) == 4 and not fit["poor"].any()
    fit = check_assumptions(X, y, features={"dose": Hurdle(Gaussian())}).fit
    assert fit.loc["dose", "problem"].endswith("right-skewed; try Hurdle(LogNormal())")
