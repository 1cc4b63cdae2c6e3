"""Spam detection on the SMS Spam Collection of Almeida and Gómez Hidalgo."""

import pandas as pd

from bayesnb import BayesianNB, Text, compare
from bayesnb.analysis import Comparison, telling_words
from models import data


def load_data() -> tuple[pd.Series, pd.Series]:
    frame = data.load_sms_spam()
    return frame["text"], frame["type"]


def fit_model(alpha: float = 1.0) -> BayesianNB:
    return BayesianNB(Text(alpha)).fit(*load_data())


def compute_results() -> Comparison:
    """Score the estimates by leave-one-out cross-validation."""
    return compare(*load_data(), features=Text())


if __name__ == "__main__":
    print(compute_results(), telling_words(fit_model()).head(10), sep="\n\n")
