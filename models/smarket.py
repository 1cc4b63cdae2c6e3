"""Daily direction of the S&P 500: Smarket, from James, Witten, Hastie and Tibshirani's ISLR."""

from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from bayesnb import Gaussian, compare
from bayesnb.analysis import Comparison
from models import data

COLUMNS = ["Lag1", "Lag2"]


def compute_results() -> Comparison:
    """Train on the days before 2005, and test on 2005."""
    frame = data.load_smarket()
    train, test = frame[frame["Year"] < 2005], frame[frame["Year"] == 2005]
    baselines = {"logistic": LogisticRegression(), "3-NN": KNeighborsClassifier(3)}
    return compare(
        train[COLUMNS],
        train["Direction"],
        test[COLUMNS],
        test["Direction"],
        features=Gaussian(),
        baselines=baselines,
    )


if __name__ == "__main__":
    print(compute_results())
