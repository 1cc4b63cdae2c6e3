"""The classifiers that CalibratedNB is compared with."""

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler


def get_categorical_columns(X):
    return X.columns.difference(X.select_dtypes("number").columns, sort=False).tolist()


def convert_categories(X):
    """Return the table with strings in its categorical columns, where missing is a category."""
    columns = get_categorical_columns(X)
    return X.assign(**{name: X[name].astype(object).fillna("").astype(str) for name in columns})


def build_logistic_regression(X):
    """Standardized numbers and one-hot categories, with a penalty that is tuned for log loss."""
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()),
            make_column_selector(dtype_include=np.number),
        ),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), get_categorical_columns(X)),
    )
    model = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    return make_pipeline(FunctionTransformer(convert_categories), encoder, model)


def build_text_logistic_regression():
    return make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=100))


def build_catboost(X):
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(
        cat_features=get_categorical_columns(X),
        verbose=0,
        allow_writing_files=False,
    )
    return make_pipeline(FunctionTransformer(convert_categories), model)
