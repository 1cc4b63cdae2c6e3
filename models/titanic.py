"""Titanic survival: numbers, categories, counts, text and missing values in one model."""

import pandas as pd

from bayesnb import BayesianNB, Binned, Categorical, Poisson, compare
from bayesnb.analysis import Comparison
from models import data

# Sex, Age, Name and Embarked are inferred, and the identifiers are dropped.
FEATURES = {"Pclass": Categorical(), ("SibSp", "Parch"): Poisson(), "Fare": Binned(5)}


def load_data() -> tuple[pd.DataFrame, pd.Series]:
    frame = data.load_titanic()
    return frame.drop(columns="Survived"), frame["Survived"].map({0: "died", 1: "survived"})


def fit_model() -> BayesianNB:
    return BayesianNB(FEATURES).fit(*load_data())


def compute_results() -> Comparison:
    """Score the estimates by leave-one-out cross-validation."""
    return compare(*load_data(), features=FEATURES, baselines=["logistic"])


if __name__ == "__main__":
    print(fit_model().describe(), compute_results(), sep="\n\n")
