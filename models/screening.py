"""The positive predictive value of a screening test for a rare disease."""

import pandas as pd

from bayesnb import BayesianNB, Bernoulli

SENSITIVITY, FALSE_POSITIVE_RATE, PREVALENCE = 0.8, 0.1, 0.004
POSITIVE_RESULT = pd.DataFrame({"positive": [True]})


def fit_model(group_size: int) -> BayesianNB:
    """Fit a study of `group_size` diseased and as many healthy subjects, at a known prevalence."""
    X = pd.DataFrame({"positive": [True, False, True, False]})
    y = ["diseased", "diseased", "healthy", "healthy"]
    rates = SENSITIVITY, 1 - SENSITIVITY, FALSE_POSITIVE_RATE, 1 - FALSE_POSITIVE_RATE
    model = BayesianNB(Bernoulli(), class_prior={"diseased": PREVALENCE, "healthy": 1 - PREVALENCE})
    return model.fit(X, y, sample_weight=[group_size * rate for rate in rates])


def compute_results() -> pd.DataFrame:
    """Return P(diseased | positive) and its 90% credible interval for three study sizes."""
    records = {}
    for group_size in 10, 100, 10_000:
        model = fit_model(group_size)
        lower, upper = model.predict_interval(POSITIVE_RESULT)
        estimates = {
            e: model.predict_proba(POSITIVE_RESULT, e)[0, 0] for e in ("mle", "predictive")
        }
        records[group_size] = estimates | {"lower": lower[0, 0], "upper": upper[0, 0]}
    return pd.DataFrame(records).T.rename_axis("group size")


if __name__ == "__main__":
    print("P(diseased | positive), with a 90% credible interval.")
    print("The MLE is Bayes' rule with the observed rates.")
    print(compute_results().round(4))
