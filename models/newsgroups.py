"""Topic classification on Ken Lang's 20 Newsgroups collection, with its by-date split."""

from bayesnb import Text, compare
from bayesnb.analysis import Comparison
from models import data


def compute_results() -> Comparison:
    train, test = data.load_newsgroups("train"), data.load_newsgroups("test")
    return compare(train["text"], train["group"], test["text"], test["group"], features=Text())


if __name__ == "__main__":
    print(compute_results())
