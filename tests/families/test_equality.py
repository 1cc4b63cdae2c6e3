"""Equality of families, whose options can be arrays and pandas objects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from bayesnb import Binned, Categorical, Gaussian, Hurdle, LogNormal, MultivariateGaussian, Text


@dataclass(frozen=True, repr=False)
class CustomText(Text):
    pass


@pytest.mark.parametrize(
    "build_family",
    [
        lambda value: MultivariateGaussian(scale=value * np.eye(2)),
        lambda value: MultivariateGaussian(scale=list(value * np.eye(2))),
        lambda value: Binned(np.array([0.0, value])),
        lambda value: Categorical(categories=pd.Index([0, value])),
        lambda value: Categorical(pd.DataFrame({"u": [1, value], "v": [1, 1]}, ["a", "b"])),
        lambda value: Hurdle(Gaussian({"a": pd.Series({"x": value, "z": 0})})),
        lambda value: CustomText(vocabulary=np.array(["word", str(value)])),
    ],
)
def test_array_options_are_compared_by_value(build_family):
    assert build_family(2) == build_family(2)
    assert build_family(2) != build_family(3)


def test_families_of_different_classes_differ():
    assert len({Gaussian(), Gaussian(), LogNormal(), Text(), CustomText(), "drop"}) == 5
    assert CustomText(min_df=1) != CustomText(min_df=1.0)
