"""The tests that every family must pass. A subclass provides the fixture `references`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesnb import BayesianNB, CalibratedNB, load
from bayesnb.data.row_weights import RowWeights
from tests.reference_models import TOKEN_COUNT, Simulation

CLOSED_FORM_ESTIMATES = ["mle", "map", "mean", "predictive"]


def fit_model(simulation, rows=slice(None), X=None, **options):
    X = simulation.X if X is None else X
    return BayesianNB(simulation.features).fit(X.iloc[rows], simulation.y[rows], **options)


def mask_values(X, fraction=0.2):
    return X.mask(np.random.default_rng(0).random(X.shape) < fraction)


class FamilyTests:
    @pytest.fixture
    def simulation(self, references):
        return Simulation(references, 30, seed=1, is_balanced=True)

    @pytest.mark.parametrize("row_count", [1, 200])  # Many rows are scored from lookup tables.
    def test_predictive_equals_scipy(self, simulation, row_count):
        X, rows = simulation.sample_test_rows(row_count)
        expected = [simulation.compute_predictive(row) for row in rows[:9]]
        assert_allclose(fit_model(simulation).predict_proba(X)[:9], expected)

    def test_averaged_estimate_matches_monte_carlo(self, simulation):
        X, rows = simulation.sample_test_rows(4)
        expected = [simulation.sample_probabilities(row, 20_000, False).mean(0) for row in rows]
        model = fit_model(simulation)
        assert_allclose(model.predict_proba(X, "averaged"), expected, atol=0.012)
        assert_allclose(model.predict_draws(X, 4000, joint=True).mean("draw"), expected, atol=0.02)

    @pytest.mark.parametrize("row_count", [6, 30, 300])
    def test_intervals_match_monte_carlo(self, references, row_count):
        simulation = Simulation(references, row_count, seed=2, is_balanced=True)
        X, rows = simulation.sample_test_rows(5)
        draws = [simulation.sample_probabilities(row, 10_000) for row in rows]
        expected = np.quantile(draws, [0.05, 0.95], axis=1)
        bounds = np.array(fit_model(simulation).predict_interval(X))
        assert np.abs(bounds - expected).mean() < 0.007
        # The reference's own levels have a standard error of 0.002.
        low, high = np.quantile(draws, [[0.048, 0.948], [0.052, 0.952]], axis=1)
        assert np.maximum(low - bounds, bounds - high).max() < 0.05

    @pytest.mark.parametrize("row_count", [20, pytest.param(500, marks=pytest.mark.slow)])
    def test_intervals_cover_true_probabilities(self, references, row_count):
        is_covered = []
        for seed in range(150):
            simulation = Simulation(references, row_count, seed)
            model = BayesianNB(simulation.features)
            model.partial_fit(simulation.X, simulation.y, classes=[0, 1, 2])
            X, rows = simulation.sample_test_rows(12)
            lower, upper = model.predict_interval(X)
            expected = np.array([simulation.compute_true_probabilities(row) for row in rows])
            is_covered.append((lower <= expected) & (expected <= upper))
        assert 0.87 <= np.mean(is_covered) <= 0.93

    @pytest.mark.parametrize("weight_delta", [0.0, 1.0])
    def test_row_cumulants_equal_sum_of_feature_cumulants(self, simulation, weight_delta):
        model = fit_model(simulation)
        with model.encode_input(mask_values(simulation.sample_test_rows(200)[0])) as table:
            for component in model.model_.components:
                block, posterior = (
                    table.to_chunk().get_block(component.encoder),
                    component.posterior,
                )
                posterior.add_cumulants(block, weight_delta, actual := np.zeros((3, 3, 200)))
                expected = posterior.compute_feature_cumulants(block, weight_delta).sum_by_row()
                assert_allclose(actual, expected, atol=1e-9)

    def test_held_out_rows_equal_sum_of_features(self, simulation):
        X, classes = mask_values(simulation.X), np.unique(simulation.y, return_inverse=True)[1]
        weights = np.resize([1.0, 0.0, 2.5], len(X))
        model = BayesianNB(simulation.features).fit(X, classes, np.maximum(weights, 1))
        row_weights = RowWeights(classes.astype(np.int32), weights, len(model.classes_))
        deltas = -row_weights.weight_matrix
        with model.encode_input(X) as table:
            for component in model.model_.components:
                block = table.to_chunk().get_block(component.encoder)
                posterior, actual = component.posterior, np.zeros((3, *deltas.shape))
                posterior.add_cumulants(block, deltas, actual)
                expected = posterior.compute_feature_cumulants(block, deltas)
                assert_allclose(actual, expected.sum_by_row(), atol=1e-9)
                for estimate in CLOSED_FORM_ESTIMATES:
                    arguments = block, row_weights, estimate
                    posterior.add_loo_log_density(*arguments, actual := np.zeros(deltas.shape))
                    expected = posterior.compute_feature_loo_log_density(*arguments)
                    assert_allclose(actual, expected.sum_by_row(), atol=1e-9)

    def test_mean_of_marginal_draws_is_predictive(self, simulation):
        X, model = simulation.sample_test_rows(10)[0], fit_model(simulation)
        mean = model.predict_draws(X, 4096).mean("draw")
        assert_allclose(mean, model.predict_proba(X), atol=0.012)

    @pytest.mark.parametrize("estimate", CLOSED_FORM_ESTIMATES)
    @pytest.mark.parametrize("is_weighted", [False, True])
    def test_leave_one_out_equals_refit(self, references, estimate, is_weighted):
        simulation = Simulation(references, 45, seed=1, is_balanced=True)
        X, rows = mask_values(simulation.X), np.arange(45)
        weights = 0.5 + rows % 4 if is_weighted else np.ones(45)
        expected = []
        for row in rows[:10]:
            refit = fit_model(simulation, rows != row, X, sample_weight=weights[rows != row])
            expected.append(refit.predict_proba(X[row : row + 1], estimate)[0])
        model = fit_model(simulation, X=X, sample_weight=weights)
        actual = model.loo_proba(X, simulation.y, estimate, weights)[:10]
        assert_allclose(actual, expected, atol=1e-7 if estimate == "mle" else 1e-9)

    def test_log_evidence_equals_sum_of_sequential_log_predictives(self, simulation):
        rows = zip(*simulation.values, strict=True)
        terms = map(simulation.compute_log_joint, rows, simulation.y, range(30), strict=True)
        assert fit_model(simulation).log_evidence() == pytest.approx(sum(terms), abs=1e-8)

    def test_batches_merge_and_weights_equal_one_fit(self, simulation):
        X, y = mask_values(simulation.X), simulation.y
        copy_counts = np.arange(len(y)) % 3 + np.arange(len(y)) % 2
        order = np.repeat(np.arange(len(y)), copy_counts)
        order = order[np.argsort(y[order], kind="stable")]
        whole, streamed = fit_model(simulation, order, X), BayesianNB(simulation.features)
        for rows in np.array_split(order, 13):
            streamed.partial_fit(X.iloc[rows], y[rows])
        merged = fit_model(simulation, order[20:], X).merge(fit_model(simulation, order[:20], X))
        for model in streamed, merged, fit_model(simulation, X=X, sample_weight=copy_counts):
            for estimate in CLOSED_FORM_ESTIMATES:
                expected = whole.predict_proba(X, estimate)
                assert_allclose(model.predict_proba(X, estimate), expected, atol=1e-9)

    def test_dask_equals_in_memory(self, simulation, estimator_class):
        import dask.dataframe as dd

        X, y = simulation.X, pd.Series(simulation.y)
        partitioned = dd.from_pandas(X, npartitions=3), dd.from_pandas(y, npartitions=3)
        model = estimator_class(simulation.features).fit(*partitioned)
        expected = estimator_class(simulation.features).fit(X, y).predict_proba(X)
        assert_allclose(model.predict_proba(partitioned[0]).compute(), expected, atol=1e-6)

    def test_row_of_missing_values_gets_class_prior(self, simulation):
        model = fit_model(simulation, slice(-1))
        X = simulation.X.iloc[:2].astype(object).map(lambda _: None)
        for estimate in "mean", "predictive":
            assert_allclose(model.predict_proba(X, estimate), [np.array([11, 11, 10]) / 32] * 2)

    def test_attributions_sum_to_log_odds(self, simulation, estimator_class):
        X = mask_values(simulation.X)
        model = estimator_class(simulation.features).fit(simulation.X, simulation.y)
        log_probabilities, attributions = model.predict_log_proba(X), model.explain(X)
        ranked = np.sort(log_probabilities, axis=1)
        totals = attributions.groupby("row")["evidence"].sum()
        assert_allclose(totals, ranked[:, -1] - ranked[:, -2], atol=1e-9)
        totals = model.explain(X, label=2, against=0).groupby("row")["evidence"].sum()
        assert_allclose(totals, log_probabilities[:, 2] - log_probabilities[:, 0], atol=1e-9)
        assert (attributions["lower"] <= attributions["upper"]).all()

    def test_parameter_draws_match_quantiles_and_means(self, simulation):
        for component in fit_model(simulation).model_.components:
            posterior = component.posterior
            draws = posterior.sample_parameters(np.random.default_rng(1), 4000)
            for name, quantile in posterior.compute_quantiles(0.2).items():
                assert_allclose((draws[name] < quantile).mean(0), 0.2, atol=0.035)
            for name, mean in posterior.get_point_estimate("mean").items():
                assert_allclose(draws[name].mean(0), mean, rtol=0.05, atol=0.02)

    def test_parameter_table_has_ordered_intervals(self, simulation):
        table = fit_model(simulation).parameters()
        assert set(table["feature"]) >= set(simulation.X.columns)
        assert table.eval("lower <= mean <= upper").all()

    def test_calibrated_model_is_close_to_true_probabilities(self, references):
        simulation = Simulation(references, 1500, seed=4)
        X, rows = simulation.sample_test_rows(200)
        model = CalibratedNB(simulation.features).fit(simulation.X, simulation.y)
        expected = np.array([simulation.compute_true_probabilities(row) for row in rows])
        baseline_error = np.abs(simulation.class_probabilities - expected).mean()
        assert np.abs(model.predict_proba(X) - expected).mean() < baseline_error / 3

    def test_loaded_model_predicts_identically(self, simulation, estimator_class, tmp_path):
        model = estimator_class(simulation.features).fit(simulation.X, simulation.y)
        model.save(tmp_path / "model.bnb")
        actual = load(tmp_path / "model.bnb").predict_summary(simulation.X)
        pd.testing.assert_frame_equal(actual, model.predict_summary(simulation.X), check_exact=True)

    def test_loaded_model_continues_with_partial_fit(self, simulation, tmp_path):
        fit_model(simulation, slice(20)).save(tmp_path / "model.bnb")
        model = load(tmp_path / "model.bnb").partial_fit(simulation.X[20:], simulation.y[20:])
        expected = fit_model(simulation).predict_proba(simulation.X)
        assert_allclose(model.predict_proba(simulation.X), expected)

    @pytest.mark.parametrize("source", ["prior", "posterior"])
    def test_simulated_rows_follow_reference_predictive(self, references, source):
        simulation = Simulation(references, 9, seed=1, is_balanced=True)
        X, _ = fit_model(simulation).simulate_rows(4000, 1, source, token_count=TOKEN_COUNT)
        assert X.dtypes.to_dict() == simulation.X.dtypes.to_dict()
        is_seen = (simulation.y == 1) & (source == "posterior")
        for reference, x in zip(references, simulation.values, strict=True):
            expected = reference.sample_predictive(simulation.rng, x[is_seen], 4000)
            samples = [np.asarray(rows, float) for rows in (reference.from_frame(X), expected)]
            # The products and the maximum test the joint distribution of the columns.
            first, second = (
                np.column_stack([rows, rows[:, 0] * rows[:, -1], rows.max(axis=1)])
                for rows in samples
            )
            assert stats.ks_2samp(first, second, method="asymp").pvalue.min() > 1e-4

    def test_refit_on_simulated_rows_recovers_parameters(self, references):
        simulation = Simulation(references, 3000, seed=1, is_balanced=True)
        model = fit_model(simulation)
        refit = BayesianNB(simulation.features).fit(*model.simulate_rows(30_000))
        # Ten times the rows put the estimates well within the model's own credible intervals.
        expected, actual = model.parameters(prob=0.98), refit.parameters()["mean"]
        assert actual.between(expected["lower"], expected["upper"]).mean() > 0.95

    def test_joint_log_density_equals_scipy(self, simulation):
        X, rows = simulation.sample_test_rows(2)
        for actual, row in zip(fit_model(simulation).predict_joint_log_proba(X), rows, strict=True):
            pairs = zip(simulation.references, row, strict=True)
            offset = sum(reference.count_log_orderings(x) for reference, x in pairs)
            assert_allclose(
                actual - offset, [simulation.compute_log_joint(row, k) for k in range(3)]
            )

    def test_imputations_fill_only_missing_values(self, simulation):
        X, model = mask_values(simulation.X), fit_model(simulation)
        is_text = (model.describe()["family"] == "Text").to_numpy()
        estimated, (drawn,) = model.impute_missing(X), model.sample_imputations(X, draws=1)
        assert estimated.loc[:, ~is_text].notna().all(axis=None)
        assert drawn.notna().all(axis=None)
        for imputed in estimated, drawn:
            pd.testing.assert_frame_equal(imputed.mask(X.isna()), X, check_exact=True)
            assert np.isfinite(model.predict_joint_log_proba(imputed)).all()
