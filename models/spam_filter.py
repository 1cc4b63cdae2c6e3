"""A spam filter small enough to verify manually: 100 synthetic emails, 20 of them spam."""

import numpy as np
import pandas as pd

from bayesnb import BayesianNB, Bernoulli

# The number of the 20 spam emails, and of the 80 others, that contain each word.
DOCUMENT_COUNTS = {"prize": (4, 1), "money": (10, 14), "agenda": (0, 8)}


def make_data() -> tuple[pd.DataFrame, np.ndarray]:
    columns = {
        word: np.concatenate([np.arange(20) < spam_count, np.arange(80) < other_count])
        for word, (spam_count, other_count) in DOCUMENT_COUNTS.items()
    }
    return pd.DataFrame(columns), np.repeat(["spam", "other"], [20, 80])


def fit_model(words: list[str], alpha: float = 1.0) -> BayesianNB:
    families = {w: Bernoulli(alpha, alpha) if w in words else "drop" for w in DOCUMENT_COUNTS}
    return BayesianNB(families).fit(*make_data())


def predict_spam_probability(words: list[str], alpha: float = 1.0) -> dict[str, float]:
    """Return P(spam) for an email that contains all of `words`, from those features alone."""
    model, email = fit_model(words, alpha), pd.DataFrame([dict.fromkeys(DOCUMENT_COUNTS, True)])
    lower, upper = model.predict_interval(email)
    estimates = {name: model.predict_proba(email, name)[0, 1] for name in ("mle", "predictive")}
    return estimates | {"lower": lower[0, 1], "upper": upper[0, 1]}


def compute_results() -> pd.DataFrame:
    feature_sets = {"no features": [], "one word": ["prize"], "three words": list(DOCUMENT_COUNTS)}
    records = {name: predict_spam_probability(words) for name, words in feature_sets.items()}
    return pd.DataFrame(records).T


if __name__ == "__main__":
    print("P(spam), with a 90% credible interval. The MLE of P('agenda' | spam) is 0.")
    print(compute_results().round(3))
