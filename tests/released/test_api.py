"""The names, signatures and result fields that release 0.1.0 documents still exist."""

import json
import pkgutil
from pathlib import Path

import pytest

from tests.released.introspection import build_namespace, get_fields, get_parameters

SIGNATURES = json.loads(Path(__file__).with_name("signatures.json").read_bytes())
RESULTS = json.loads(Path(__file__).with_name("results.json").read_bytes())
FITTED_ATTRIBUTES = "classes_ class_count_ n_features_in_ feature_names_in_ notes_"
ATTRIBUTES = {
    "model": f"{FITTED_ATTRIBUTES} statistics_",
    "calibrated": f"{FITTED_ATTRIBUTES} conjugate_ quality_",
    "sampled": "tree_",
    "comparison": "findings model calibrated",
    "assumptions": "findings",
    "prevalence": "model",
}
RESULT_CLASSES = {
    "comparison": "bayesnb.analysis:Comparison",
    "curves": "bayesnb.analysis:LearningCurves",
    "sweep": "bayesnb.analysis:Sweep",
    "assumptions": "bayesnb.analysis:Assumptions",
    "prevalence": "bayesnb.decisions:Prevalence",
    "sampled": "bayesnb.inference:SampledNB",
}


@pytest.fixture(scope="module")
def namespace():
    return build_namespace()


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature_is_compatible(name):
    actual, expected = get_parameters(pkgutil.resolve_name(name)), SIGNATURES[name]
    positional = [parameter for parameter in expected if parameter.startswith("POSITIONAL")]
    assert actual[: len(positional)] == positional
    assert [parameter for parameter in expected if parameter not in actual] == []
    added = [parameter for parameter in actual if parameter not in expected]
    assert all("=" in parameter or parameter.startswith("VAR_") for parameter in added), added


@pytest.mark.parametrize("expression", RESULTS)
def test_result_has_released_fields(expression, namespace):
    actual = get_fields(eval(expression, namespace))
    assert [field for field in RESULTS[expression] if field not in actual] == []


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_object_has_released_attributes(name, namespace):
    assert [key for key in ATTRIBUTES[name].split() if not hasattr(namespace[name], key)] == []


@pytest.mark.parametrize("name", RESULT_CLASSES)
def test_result_has_released_class(name, namespace):
    assert isinstance(namespace[name], pkgutil.resolve_name(RESULT_CLASSES[name]))
