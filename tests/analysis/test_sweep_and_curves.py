import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import log_loss

from bayesnb import BayesianNB, Bernoulli, Categorical, Gaussian, Poisson, Text
from bayesnb.analysis import learning_curves, prior_sweep
from bayesnb.analysis.splits import permute_stratified


def make_features(strength):
    return {
        "size": Gaussian(1, 0.5 * strength, 2 * strength, 3 * strength),
        "color": Categorical({"red": 3 * strength, "green": strength, "blue": strength}),
        "flag": Bernoulli(strength, 2 * strength),
        "visits": Poisson(2 * strength, strength),
        "note": Text(0.5 * strength),
    }


def test_sweep_matches_refits(mixed_data):
    X, y = mixed_data
    sweep = prior_sweep(X, y, [0.1, 1, 20], features=make_features(1))
    subsets = {name: (X.iloc[rows], y.iloc[rows]) for name, rows in sweep.split.items()}
    assert [len(rows) for rows in sweep.split.values()] == [96, 12, 12]
    assert len(set(np.concatenate(list(sweep.split.values())))) == 120
    for strength, record in sweep.scores.iterrows():
        model = BayesianNB(make_features(strength)).fit(*subsets["train"])
        for name in "validation", "test":
            assert record[name] == pytest.approx(
                log_loss(subsets[name][1], model.predict_proba(subsets[name][0]))
            )
        assert record.loo == pytest.approx(
            log_loss(subsets["train"][1], model.loo_proba(*subsets["train"]))
        )
        assert record.log_evidence == pytest.approx(model.log_evidence())
    scores = sweep.scores
    selected_strengths = [
        scores["validation"].idxmin(),
        scores["loo"].idxmin(),
        scores["log_evidence"].idxmax(),
    ]
    assert sweep.best["strength"].tolist() == selected_strengths
    np.testing.assert_allclose(
        sweep.best["change"], scores["test"][selected_strengths] - scores["test"][1]
    )


def test_sweep_does_not_recount_rows_for_each_strength(mixed_data, monkeypatch):
    row_counts, compute_statistics = [], Text.compute_statistics

    def record_row_count(family, block, *arguments):
        row_counts.append(len(block))
        return compute_statistics(family, block, *arguments)

    monkeypatch.setattr(Text, "compute_statistics", record_row_count)
    assert len(prior_sweep(*mixed_data).scores) == 21
    assert 0 < sum(row_counts) < 2 * len(mixed_data[1])


def test_log_evidence_recovers_generating_prior():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 4, 400)
    X = (rng.random((400, 80)) < rng.beta(4, 4, (4, 80))[y]).astype(int)
    sweep = prior_sweep(X, y, [0.25, 1, 4, 16, 64], features=Bernoulli())
    assert sweep.best.loc["log_evidence", "strength"] == 4
    assert "4 by the marginal likelihood" in sweep.findings[0]


def test_permutation_prefixes_are_stratified():
    class_indices = np.repeat([0, 1, 2], [1, 30, 270])
    order = permute_stratified(class_indices, 2, np.random.default_rng(0))
    assert np.bincount(class_indices[order[:5]]).tolist() == [1, 2, 2]
    assert abs(np.sum(class_indices[order[:100]] == 1) - 10) <= 1


def test_curves_match_subsample_fits(mixed_data):
    X, y = mixed_data[0][:80], mixed_data[1][:80]
    test = mixed_data[0][80:], mixed_data[1][80:]
    curves = learning_curves(X, y, *test, features=make_features(1), sizes=[30, 80], repeats=3)
    rng, losses = np.random.default_rng(0), []
    for _ in range(3):
        rows = permute_stratified(pd.factorize(y, sort=True)[0], 2, rng)[:30]
        model = BayesianNB(make_features(1)).fit(X.iloc[rows], y.iloc[rows])
        losses.append(
            [log_loss(test[1], model.predict_proba(test[0], e)) for e in ("mean", "predictive")]
        )
    mean, predictive = np.transpose(losses)
    assert curves.mean().loc[30, "predictive"] == pytest.approx(predictive.mean())
    assert curves.standard_error().loc[30, "mean"] == pytest.approx(stats.sem(mean))
    paired = [np.mean(mean - predictive), stats.sem(mean - predictive)]
    assert curves.differences.loc["mean", 30].tolist() == pytest.approx(paired)
    full_model = BayesianNB(make_features(1)).fit(X, y)
    assert curves.mean("accuracy").loc[80, "predictive"] == pytest.approx(full_model.score(*test))


def test_default_sizes_start_at_two_rows_per_class(penguins):
    curves = learning_curves(*penguins, repeats=4)
    means = curves.mean()
    assert (means.index[0], means.index[-1]) == (6, 344 - 103)
    assert means.loc[6, "predictive"] < means.loc[6, "mean"] < means.loc[6, "mle"]


def test_curves_do_not_leak_identifiers_or_held_out_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 60))).assign(number=np.arange(200))
    curves = learning_curves(X, np.repeat([0, 1], 100), sizes=[10, 140], repeats=5)
    assert curves.mean("accuracy")["predictive"].max() < 0.6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: prior_sweep(X, y, [1, 0]), "strengths must be"),
        (lambda X, y: prior_sweep(X, y, []), "strengths must be"),
        (lambda X, y: prior_sweep(X[:8], y[:8]), "at least 10 rows"),
        (lambda X, y: prior_sweep(X, y, features={"color": Categorical({"rde": 2})}), "'rde'"),
        (lambda X, y: learning_curves(X, y, sizes=[3]), "between 6"),
        (lambda X, y: learning_curves(X, y, sizes=[100]), "and 84"),
        (lambda X, y: learning_curves(X, y, sizes=[0.5]), "sizes must be an instance of int"),
        (lambda X, y: learning_curves(X, y, repeats=0), "repeats"),
    ],
)
def test_invalid_arguments_raise(mixed_data, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(*mixed_data)
