import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesnb._kernels.softmax import normalize_logit_draws, normalize_logits, sample_logits

FALLBACK_LOGITS = np.arange(5.0)


@pytest.mark.parametrize("is_log", [False, True])
def test_normalized_logits_match_scipy(rng, is_log):
    logits, out = rng.normal(0, 300, (5, 21)), np.empty((21, 5))
    logits[0, 1] = logits[:, 20] = -np.inf
    normalize_logits(logits.copy(), FALLBACK_LOGITS, out, is_log)
    logits[:, 20] = FALLBACK_LOGITS
    expected = (special.log_softmax if is_log else special.softmax)(logits.T, axis=1)
    assert_allclose(out, expected, rtol=1e-11, atol=1e-15)


def test_normalized_draws_and_entropies_match_scipy(rng):
    logits = rng.normal(0, 3, (3, 5, 21))
    logits[0, 0, 1] = logits[2, :, 20] = -np.inf
    probabilities = logits.copy()
    entropies = normalize_logit_draws(probabilities, FALLBACK_LOGITS)
    logits[2, :, 20] = FALLBACK_LOGITS
    assert_allclose(probabilities, special.softmax(logits, axis=1), rtol=1e-11)
    assert_allclose(entropies, stats.entropy(probabilities, axis=1), atol=1e-12)


def test_sampled_logits_match_clipped_cube(rng):
    without_row, with_row = rng.normal(size=(2, 3, 5, 4))
    cumulative_probabilities = np.cumulative_sum(
        rng.dirichlet(np.ones(5), 4), axis=1, include_initial=True
    )
    variates = np.vstack([rng.random(21), rng.normal(size=(5, 21))])
    actual = sample_logits(without_row, with_row, cumulative_probabilities, variates)
    assert actual.shape == (4, 5, 21)
    for i in range(4):
        assigned_classes = np.searchsorted(cumulative_probabilities[i], variates[0]) - 1
        is_assigned = np.arange(5)[:, None] == assigned_classes
        offset, scale, slope = np.where(is_assigned, with_row[..., [i]], without_row[..., [i]])
        expected = offset + scale * np.maximum(1 + slope * variates[1:], 0) ** 3
        assert_allclose(actual[i], expected, atol=1e-12)
