"""The methods that use a model as a joint distribution of classes and rows."""

from abc import abstractmethod
from collections.abc import Hashable
from copy import copy
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.parallel import limit_threads
from bayesnb._utils.progress import call_without_progress, show_progress, track_progress
from bayesnb._utils.validation import validate_integer
from bayesnb.data.dask import is_dask, lazy_on_dask
from bayesnb.data.table import Table
from bayesnb.data.targets import find_class_index, read_row_weights
from bayesnb.estimators.prior_table import tabulate_priors
from bayesnb.families.base import ClosedFormEstimate
from bayesnb.model.fitted_model import FittedModel
from bayesnb.model.generative_model import GenerativeModel
from bayesnb.model.imputation import Imputer
from bayesnb.model.joint_density import compute_joint_log_density
from bayesnb.model.simulation import simulate_rows


class GenerationMixin:
    """Simulation, imputation, the joint density and the priors.

    The weighted scores of `CalibratedNB` are not a density, so it uses `conjugate_` for these
    methods. `SampledNB` uses its draws.
    """

    n_jobs: int | None

    @abstractmethod
    def get_model(self) -> FittedModel: ...

    @abstractmethod
    def align_input(self, X: Any) -> Table: ...

    @abstractmethod
    def resolve_seed(self) -> int: ...

    def _get_generative_estimator(self) -> Any:
        """Return the estimator whose model is a joint distribution."""
        return getattr(self, "conjugate_", self)

    def _get_prior_model(self, classes: Any) -> FittedModel:
        """Return the conjugate model whose priors apply."""
        raise ValueError(
            f"{type(self).__name__} has posterior draws only, and no prior. Use the BayesianNB "
            "that it came from, or pm.sample_prior_predictive."
        )

    def _build_generative_model(self) -> GenerativeModel:
        return GenerativeModel(self._get_generative_estimator().get_model())

    def _build_imputation_model(self) -> GenerativeModel:
        return self._build_generative_model()

    def simulate_rows(
        self,
        row_count: int,
        label: Hashable | None = None,
        source: Literal["posterior", "prior"] = "posterior",
        joint: bool = False,
        token_count: int | None = None,
        classes: Any = None,
        random_state: Any = None,
    ) -> tuple[Any, np.ndarray]:
        """Draw labelled rows from the posterior or prior predictive distribution.

        `CalibratedNB` draws from `conjugate_`, and `SampledNB` from its draws. A binned value is
        uniform within its bin, a column of integers is rounded, and a dropped column is missing
        unless it was a constant number. Other values are missing only by a missing indicator.

        Parameters
        ----------
        row_count : int
        label : hashable, optional
            The class of every row. By default the classes are drawn too.
        source : {"posterior", "prior"}, default="posterior"
            "prior" also works before `fit`, if `features` states every column and prior.
        joint : bool, default=False
            If True, all rows share one draw of the parameters, like a replicated data set.
            Otherwise each row has its own, so that the rows are independent.
        token_count : int, optional
            The length of each text, and the total of each `Multinomial` row. By default it is
            Poisson, with the class's mean in the training data, or 20 before `fit`.
        classes : array-like, optional
            The labels, before `fit`. The default is the keys of `class_prior` or `class_alpha`.
        random_state : int or Generator, optional
            The seed of this call. The default is the estimator's.

        Returns
        -------
        X : DataFrame, ndarray, CSR matrix or list of documents
            In the form of the training data, with its columns and data types.
        y : ndarray of shape (row_count,)
        """
        row_count = validate_integer(row_count, "row_count", 0)
        if token_count is not None:
            token_count = validate_integer(token_count, "token_count")
        if source not in ("posterior", "prior"):
            raise ValueError(f"source must be 'posterior' or 'prior'; got {source!r}.")
        if source == "prior":
            generative = GenerativeModel(self._get_prior_model(classes), is_prior=True)
        elif classes is not None:
            raise ValueError(f"classes requires source='prior'; got {classes!r}. See label.")
        else:
            generative = self._build_generative_model()
        class_index = None if label is None else find_class_index(label, generative.model.classes)
        with limit_threads(self.n_jobs), show_progress("simulating", row_count):
            return simulate_rows(
                generative,
                row_count,
                self._build_generator(random_state),
                class_index=class_index,
                is_joint=bool(joint),
                token_count=token_count,
                statistics=getattr(self._get_generative_estimator(), "statistics_", None),
            )

    def _build_generator(self, random_state: Any) -> np.random.Generator:
        if random_state is None:
            return np.random.default_rng(self.resolve_seed())
        if isinstance(random_state, np.random.Generator | np.random.RandomState):
            return np.random.default_rng(np.random.default_rng(random_state).integers(2**63))
        return np.random.default_rng(validate_integer(random_state, "random_state", 0))

    @lazy_on_dask
    def predict_joint_log_proba(
        self, X: Any, estimate: ClosedFormEstimate = "predictive"
    ) -> np.ndarray:
        """Return log p(class, row), which integrates to 1 over the classes and the rows.

        Missing values, unseen categories and unknown words are marginalized out. A binned value has
        its bin's probability. A text is conditional on its length, and a row of `Multinomial`
        counts on its total. For `CalibratedNB` this is the density of `conjugate_`, so its softmax
        is not the calibrated `predict_proba`.

        Parameters
        ----------
        X : table of shape (row_count, n_features_in_)
        estimate : {"predictive", "mle", "map", "mean"}, default="predictive"
            As for `predict_proba`.

        Returns
        -------
        log_density : ndarray of shape (row_count, class_count)
        """
        self.get_model()
        estimator = self._get_generative_estimator()
        with limit_threads(self.n_jobs):
            table = self.align_input(X)
            with show_progress("scoring", table.row_count):
                encoded = estimator.model_.encode_table(table)
                return compute_joint_log_density(estimator.model_, encoded, estimate)

    def _build_imputer(self, X: Any, y: Any) -> Imputer:
        if is_dask(X):
            raise TypeError(
                "X must be in memory for sample_imputations, or with y; got a Dask collection. Use "
                "map_partitions."
            )
        table, classes = self.align_input(X), self.get_model().classes
        labels = None if y is None else read_row_weights(y, None, classes, table).class_indices
        return Imputer.from_table(self._build_imputation_model(), table, labels)

    def impute_missing(self, X: Any, y: Any = None) -> Any:
        """Replace each missing number by its predicted mean, and each category by its mode.

        The prediction uses the row's other values, through the class and through any dependence
        that the model has. `CalibratedNB` has a model of the correlations for this purpose. A count
        is rounded, and a bin gives its midpoint. A text and a dropped column stay missing.

        Parameters
        ----------
        X : table of shape (row_count, n_features_in_)
            A Dask collection gives a lazy result, without `y`.
        y : array-like of shape (row_count,), optional
            The rows' labels. Without them the classes are averaged over. Do not pass them for rows
            whose labels will be predicted.

        Returns
        -------
        imputed : DataFrame, ndarray or CSR matrix
            A copy of X with the same observed values, data types and index.
        """
        if is_dask(X) and y is None:
            self.get_model()
            is_frame = hasattr(X, "map_partitions")
            # The copy keeps a later fit from changing the result.
            impute = partial(call_without_progress, copy(self).impute_missing)
            if is_frame:
                return X.map_partitions(impute, meta=X._meta, enforce_metadata=False)
            return X.rechunk({1: -1}).map_blocks(impute, meta=X._meta)
        with limit_threads(self.n_jobs), show_progress("imputing"):
            return self._build_imputer(X, y).estimate_values()

    def sample_imputations(
        self,
        X: Any,
        y: Any = None,
        draws: int = 20,
        random_state: Any = None,
        parameter_seed: int | None = None,
    ) -> list[Any]:
        """Draw completed copies of X (multiple imputation).

        Each copy has one draw of the parameters, of each row's class, and of its missing values.

        Parameters
        ----------
        X, y
            As for `impute_missing`, in memory.
        draws : int, default=20
            The number of copies.
        random_state : int or Generator, optional
            The seed of this call. The default is the estimator's.
        parameter_seed : int, optional
            Seeds the draws of the parameters alone, so that batches of one table share them.

        Returns
        -------
        imputations : list of DataFrame, ndarray or CSR matrix

        References
        ----------
        Rubin, Multiple Imputation for Nonresponse in Surveys, 1987.
        """
        draws, rng = validate_integer(draws, "draws"), self._build_generator(random_state)
        parameter_rng = rng
        if parameter_seed is not None:
            # The second key keeps it apart from a `random_state` of the same value.
            seed = validate_integer(parameter_seed, "parameter_seed", 0)
            parameter_rng = np.random.default_rng([seed, 1])
        with limit_threads(self.n_jobs), show_progress("imputing"):
            imputer = self._build_imputer(X, y)
            table = imputer.table
            byte_count = (
                8.0 * draws * table.row_count * table.get_values_per_row(table.column_names)
            )
            check_available_memory(byte_count, f"{draws:,} imputations", "Pass fewer draws.")
            imputations = (imputer.sample_values(rng, parameter_rng) for _ in range(draws))
            return list(track_progress(imputations, draws))

    def describe_priors(
        self, column: Hashable | None = None, prob: float = 0.9, classes: Any = None
    ) -> pd.DataFrame:
        """Return each resolved prior in the data's units, with its worth in rows.

        Parameters
        ----------
        column : hashable, optional
            By default all columns, and the class probabilities.
        prob : float, default=0.9
            The interval's prior probability.
        classes : array-like, optional
            As for `simulate_rows`, before `fit`.

        Returns
        -------
        priors : DataFrame
            For each `feature`, `value`, `parameter` and `class`: the prior's `center`, `lower` and
            `upper`, its `prior_sample_size`, and the `sample_size` of the training data in the same
            unit, which is rows, or tokens for text and `Multinomial`.
        """
        return tabulate_priors(self._get_prior_model(classes), column, prob)
