"""Open a saved model."""

from collections.abc import Mapping
from typing import Any

from bayesnb._utils.atomic_write import PathLike
from bayesnb._utils.records import ModelFormatError, require_format
from bayesnb.data.custom_tokenizer import TokenizerFunction
from bayesnb.estimators.bayesian import BayesianNB
from bayesnb.estimators.calibrated import CalibratedNB
from bayesnb.estimators.predictor import Predictor
from bayesnb.estimators.sampled import SampledNB
from bayesnb.persistence.reader import add_format_context, read_model

_ESTIMATORS: dict[str, type[Predictor]] = {
    cls.format_key: cls for cls in (BayesianNB, CalibratedNB, SampledNB)
}


def load(
    path: PathLike,
    tokenizer: TokenizerFunction | Mapping[Any, TokenizerFunction] | None = None,
) -> Any:
    """Return the estimator that `save` wrote. The file has data only, so loading runs no code.

    Parameters
    ----------
    path : str or path-like
        A model file of this or an earlier format version.
    tokenizer : callable or mapping, optional
        The function of a model that was fitted with ``Text(tokenizer=...)``, or a function by
        column. Its results on some fixed texts and on the vocabulary must be as they were.

    Returns
    -------
    model : BayesianNB, CalibratedNB or SampledNB

    Raises
    ------
    ValueError
        If the file is truncated, foreign, inconsistent, too large or of a newer version, or if
        its tokenizer is missing or different.
    """
    try:
        saved = read_model(path, tokenizer)
        require_format(
            saved.estimator_name in _ESTIMATORS, f"estimator must be one of {list(_ESTIMATORS)}"
        )
        with add_format_context("parameters and attributes"):
            return _ESTIMATORS[saved.estimator_name].from_saved_model(saved)
    except ModelFormatError as error:
        raise ValueError(
            f"{path} is not a bayesnb model, or it is truncated or damaged ({error})."
        ) from error
