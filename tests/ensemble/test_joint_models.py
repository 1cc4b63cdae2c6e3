"""Every kind of joint model against its specification, and the properties that all must have."""

import re
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from bayesnb import CalibratedNB
from bayesnb._kernels.forest import grow_trees
from bayesnb.ensemble.joint.base import JOINT_MODELS, invert_symmetric
from bayesnb.ensemble.joint.distances import Entries, MahalanobisMetric
from bayesnb.ensemble.joint.encoding import JointRows
from bayesnb.ensemble.joint.forest import TreePartitions
from bayesnb.ensemble.joint.weights import merge_redundant_weights
from tests.datasets import make_dependent_data
from tests.ensemble.joint_reference import build_design_row, compute_log_density


@cache
def fit_unpruned_model(row_count=150):
    """Return a model that has every candidate, and its training rows."""
    X, y = make_dependent_data(row_count)
    with patch("bayesnb.ensemble.joint.fitting._MIN_WEIGHT", 0.0):
        return CalibratedNB(missing_indicators=None).fit(X, y), X


def read_columns(model, X):
    with model.encode_input(X) as table:
        return model.model_.scorer.pools[0].joint_input.read_columns(table.to_chunk())


def test_log_densities_match_the_specification():
    model = fit_unpruned_model()[0]
    joint = model.model_.combination.joint.models
    columns = read_columns(model, make_dependent_data(12, seed=1, missing_fraction=0.3)[0])
    actual = joint.compute_log_densities(columns)
    assert {m.format_key for m in joint.models} == set(JOINT_MODELS._classes)
    for row in range(len(columns)):
        ranks, codes = (
            columns.normal_scores[row],
            np.where(columns.codes < 0, np.nan, columns.codes)[row],
        )
        design_row = build_design_row(joint.encoder.to_arrays(), columns.numbers[row], ranks, codes)
        for index, joint_model in enumerate(joint.models):
            expected = compute_log_density(
                joint_model.format_key, joint_model.to_arrays(), design_row, ranks, codes
            )
            assert_allclose(actual[:, index, row], expected - expected.max(), atol=1e-8)


def test_moments_match_the_log_densities_in_blocks_of_any_size():
    model = fit_unpruned_model()[0]
    joint = model.model_.combination.joint.models
    columns = read_columns(model, make_dependent_data(50, seed=2, missing_fraction=0.2)[0])
    log_densities, variances = joint.compute_moments(columns)
    assert_allclose(log_densities, joint.compute_log_densities(columns), atol=1e-8)
    with patch("bayesnb.ensemble.joint.candidates._BLOCK_ROW_COUNT", 7):
        assert_allclose(joint.compute_moments(columns), (log_densities, variances), atol=1e-8)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(1, 20), st.integers(1, 21), st.floats(0, 1))
def test_distances_are_those_of_the_observed_entries(group_count, center_count, width, fraction):
    rng = np.random.default_rng(width)
    factors = rng.normal(size=(group_count, width, 2 * width)) * 10.0 ** rng.integers(-8, 8)
    covariances, centers = factors @ factors.mT, rng.normal(size=(group_count, center_count, width))
    x = np.where(rng.random((width, 11)) < fraction, np.nan, rng.normal(size=(width, 11)))
    metric = MahalanobisMetric(centers, invert_symmetric(covariances))
    distances, changes = metric.compute_distances(Entries(x))
    for group, row in np.ndindex(changes.shape):
        is_observed, covariance = ~np.isnan(x[:, row]), covariances[group]
        block = covariance[np.ix_(is_observed, is_observed)]
        deviations = (x[:, row] - centers[group])[:, is_observed]
        expected = np.vecdot(deviations @ np.linalg.inv(block), deviations)
        assert_allclose(distances[group, :, row], expected, atol=1e-8 / covariance.max())
        expected_change = np.linalg.slogdet(block)[1] - np.linalg.slogdet(covariance)[1]
        assert_allclose(changes[group, row], expected_change, atol=1e-8)


@pytest.mark.parametrize("threshold", [-2.0, -0.3, 1e-4, 1.0, 1.9999999])
def test_tree_separates_values_adjacent_to_its_threshold(threshold):
    threshold, counts = float(np.float32(threshold)), np.array([[3.0, 3], [3, 0], [0, 3]])
    tree = TreePartitions(np.array([0]), np.array([0, -1, -1]), np.full(3, threshold), counts)
    x = np.array([np.nextafter(threshold, -9), threshold, np.nextafter(threshold, 9)])[:, None]
    log_densities = tree.compute_log_densities(JointRows(None, x, np.array([0])))
    assert log_densities.argmax(axis=0).tolist() == [0, 0, 1]


def test_only_proportional_models_of_one_label_are_merged():
    first, second = np.random.default_rng(0).normal(size=(2, 3, 50))
    scores = np.stack([2 * first, first, second, first], axis=1)
    merged = merge_redundant_weights(np.array([0.1, 0.4, 0.3, 0.2]), scores, list("aaab"))
    assert_allclose(merged, [0, 0.6, 0.3, 0.2])


def test_specification_names_every_kind_and_array():
    text = (Path(__file__).parents[2] / "docs" / "model-files.md").read_text(encoding="utf-8")
    record = fit_unpruned_model()[0].model_.combination.joint.to_record()
    names = {*record.options, *record.options["joint_models"]}
    names |= {name.rpartition(".")[2] for name in record.arrays}
    assert names <= set(re.findall(r"`(\w+)`", text[text.index("#### Joint models") :]))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([0.0, 0.3, 0.7]))
def test_evidence_sums_to_log_odds_and_is_zero_for_missing_values(seed, missing_fraction):
    model, X = fit_unpruned_model()[0], make_dependent_data(5, 3, seed, missing_fraction)[0]
    evidence, log_probabilities = model.explain(X, label=0, against=2), model.predict_log_proba(X)
    expected = log_probabilities[:, 0] - log_probabilities[:, 2]
    assert_allclose(evidence.groupby("row")["evidence"].sum(), expected, atol=1e-8)
    evidence = evidence[evidence["feature"] != "(class prior)"]
    assert set(evidence["feature"]) == set(X)
    assert_allclose(evidence.loc[evidence["value"].isna(), "evidence"], 0, atol=1e-9)


def test_empty_row_gets_the_class_prior_and_unseen_category_is_missing():
    model, X = fit_unpruned_model()
    assert_allclose(model.predict_proba(X[:1].mask(lambda f: f.notna())), 1 / 3, atol=1e-9)
    assert_allclose(*(model.predict_proba(X.assign(color=value)) for value in ("new", None)))


def test_joint_and_marginal_draws_have_equal_spread():
    model, X = fit_unpruned_model()
    joint, marginal = (
        np.log(model.predict_draws(X[:4], 1500, is_joint).to_numpy()) @ [1, -1, 0]
        for is_joint in (True, False)
    )
    assert_allclose(joint.std(axis=0), marginal.std(axis=0), rtol=0.15)
    assert (np.abs(joint.mean(axis=0) - marginal.mean(axis=0)) < 0.15 * joint.std(axis=0)).all()


def test_no_center_or_tree_cell_is_a_single_row():
    model, X = fit_unpruned_model()
    joint = model.model_.combination.joint.models
    design = joint.encoder.encode_columns(read_columns(model, X.dropna())).values
    mixtures, (trees,) = ([m for m in joint.models if m.label == n] for n in ("mixture", "trees"))
    assert trees.counts.sum(axis=1).min() >= 3 - 1e-6
    for mixture in mixtures:
        assert mixture.counts.min() >= 3 - 1e-6
        assert cdist(mixture.centers, design[:, mixture.indices]).min() > 0.01


@pytest.mark.parametrize("class_count", [2, 5])
def test_tree_nodes_count_the_rows_that_reach_them(class_count):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(80, 3)).astype(np.float32), rng.uniform(0.5, 2, 80)
    y = np.digitize(x[:, 1], np.linspace(-1, 1, class_count + 1)[1:-1])
    splits, thresholds, counts = grow_trees(x, y, weights, class_count, 4, 3, rng.random(999))
    masks = [np.ones(80, bool)] * 4
    for node, split in enumerate(splits):
        assert_allclose(counts[node], np.bincount(y, weights * masks[node], class_count))
        if split >= 0:
            is_above = x[:, split] > thresholds[node]
            masks += [masks[node] & ~is_above, masks[node] & is_above]
    assert len(masks) == len(splits) and (splits[:4] == 1).all()
