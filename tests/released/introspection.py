"""Extract signatures and result fields from the installed bayesnb.

`signatures.json` and `results.json` were recorded with these functions under release 0.1.0.
"""

import inspect
from annotationlib import Format
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

import bayesnb
from bayesnb import analysis, decisions, inference


def get_parameters(function):
    """Return each parameter as "KIND name" or "KIND name=default"."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    return [
        f"{parameter.kind.name} {name}"
        + ("" if parameter.default is parameter.empty else f"={parameter.default!r}")
        for name, parameter in signature.parameters.items()
        if name != "self"
    ]


def get_fields(result):
    """Return the names by which a program can index `result`."""
    match result:
        case pd.DataFrame():
            index_names = [f"index {name}" for name in result.index.names if name]
            return [*index_names, *map(str, result.columns)]
        case pd.Series():
            return [f"series {result.name}"]
        case xr.DataArray():
            return [f"dims {', '.join(result.dims)}"]
        case xr.DataTree():
            return [
                f"{group}/{name}({', '.join(variable.dims)})"
                for group, node in result.children.items()
                for name, variable in node.data_vars.items()
            ]
        case Mapping():
            return list(result)
    return [str(item) for item in result]


def build_namespace():
    """Return the objects to which the expressions in `results.json` refer."""
    rng = np.random.default_rng(0)
    class_indices = np.arange(120) % 2
    y = pd.Series(np.array(["a", "b"])[class_indices])
    words = np.array(["red", "green", "blue", "tall", "short"])
    X = pd.DataFrame(
        {
            "x": rng.normal(class_indices),
            "visits": rng.poisson(2 + class_indices),
            "smokes": rng.random(120) < 0.3 + 0.4 * class_indices,
            "color": words[rng.integers(2, size=120) + class_indices],
            "text": [" ".join(words[rng.integers(4, size=6) + index]) for index in class_indices],
        }
    )
    features = {"visits": bayesnb.Poisson(), "text": bayesnb.Text()}
    model = bayesnb.BayesianNB(features).fit(X, y)
    return {
        "analysis": analysis,
        "decisions": decisions,
        "inference": inference,
        "X": X,
        "y": y,
        "model": model,
        "calibrated": bayesnb.CalibratedNB(features).fit(X, y),
        "sampled": inference.from_draws(model, model.sample(draws=50)),
        "comparison": bayesnb.compare(X, y, features=features, baselines=["logistic", "knn"]),
        "curves": analysis.learning_curves(X, y, features=features, sizes=[10, 20], repeats=2),
        "sweep": analysis.prior_sweep(X, y, features=features, strengths=[0.1, 1]),
        "assumptions": analysis.check_assumptions(X, y, features=features),
        "sets": decisions.PredictionSets(model, X, y),
        "prevalence": decisions.estimate_prevalence(model, X, draws=20),
    }
