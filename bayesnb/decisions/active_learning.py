"""Active learning by mutual information."""

from typing import Any

import pandas as pd

from bayesnb.estimators.predictor import Predictor
from bayesnb.model.prediction import compute_mutual_information


def rank_for_labelling(model: Predictor, X: Any) -> pd.Series:
    """Rank rows for active learning, by the mutual information of label and parameters (BALD).

    Noisy rows of a well-known kind rank low.

    Parameters
    ----------
    model : fitted classifier
    X : table of shape (row_count, column_count)

    Returns
    -------
    mutual_information : Series on the index of X
        In nats, highest first.

    References
    ----------
    Houlsby, Huszár, Ghahramani and Lengyel, "Bayesian active learning for classification and
    preference learning", 2011.
    """
    with model.encode_input(X) as table:
        information = compute_mutual_information(model.model_.scorer, table, model.resolve_seed())
    scores = pd.Series(information, table.table.index, name="mutual_information")
    return scores.sort_values(ascending=False, kind="stable")
