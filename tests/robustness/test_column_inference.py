"""A column's family follows from all of its values, however they arrive."""

import pickle
import zipfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesnb import BayesianNB, CalibratedNB, load
from tests.datasets import make_mixed_data

ROW_COUNT = 200
LABELS = np.repeat([0, 1], ROW_COUNT // 2)
MEASUREMENTS = np.random.default_rng(0).normal(40 + 12 * LABELS, 8).round(2)


def infer_family(values, name="x"):
    labels = np.arange(len(values)) * 2 // len(values)
    return BayesianNB().fit(pd.DataFrame({name: values}), labels).describe()["family"].item()


@pytest.mark.parametrize(
    "template", ["{}", " {} ", "{}kg", "{} mm", "USD {}", "${}", "{}%", "{comma}"]
)
def test_numeric_strings_are_numbers(estimator_class, template, tmp_path):
    numbers = pd.DataFrame({"x": MEASUREMENTS})
    strings = numbers.map(lambda x: template.format(x, comma=str(x).replace(".", ",")))
    numbers.iloc[5], strings.iloc[5] = np.nan, None
    estimator_class().fit(strings, LABELS).save(tmp_path / "model.bnb")
    expected = estimator_class().fit(numbers, LABELS).predict_proba(numbers)
    assert_allclose(load(tmp_path / "model.bnb").predict_proba(strings), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("unit", "query"), [("kg", "40 lb"), ("%", 40.0), ("", "40kg"), ("", "tall")]
)
def test_value_in_another_format_is_rejected_at_predict(estimator_class, unit, query):
    model = estimator_class().fit(pd.DataFrame({"x": [f"{x}{unit}" for x in MEASUREMENTS]}), LABELS)
    with pytest.raises(ValueError, match=f"Column 'x' must contain numbers.*{query}"):
        model.predict(pd.DataFrame({"x": [query]}))


@pytest.mark.parametrize(
    ("replacements", "message"),
    [(["12 lb"], "one unit"), (["12"], "one unit"), (list("abcdefgh"), "also 'a'")],
)
def test_nearly_numeric_column_is_never_dropped(replacements, message):
    values = [f"{x}kg" for x in MEASUREMENTS] + replacements
    with pytest.raises(ValueError, match=message):
        infer_family(values)


@pytest.mark.parametrize(
    ("values", "name", "expected"),
    [
        ([f"{x:03.0f}" for x in MEASUREMENTS], "x", "Gaussian"),
        ([f"{x:.0f}" for x in MEASUREMENTS], "x", "Gaussian"),
        ([f"{x * 1000:.0f}" for x in MEASUREMENTS], "x", "Gaussian"),
        ([f"{index % 40 * 37:05}" for index in range(100)], "x", "Categorical"),
        ([f"{index * 37:05}" for index in range(100)], "postcode", "Categorical"),
        (list("123") * 20, "x", "Categorical"),
        (["1.0", "1.5", "2.0"] * 20, "x", "Categorical"),
        ([f"{index:06}" for index in range(100)], "customer_id", "drop"),
        ([f"AB{index}" for index in range(100)], "x", "drop"),
        ([f"ann{index}@example.org" for index in range(100)], "x", "drop"),
        ([f"http://example.org/page/{index}" for index in range(100)], "x", "Text"),
        ([f"please call me on day {index}" for index in range(100)] * 3, "x", "Text"),
    ],
)
def test_string_column_family(values, name, expected):
    assert infer_family(values, name) == expected


IMPERFECT_ROW_NUMBERS = {
    "repeat": np.r_[1, np.arange(1, ROW_COUNT)],
    "missing": np.r_[np.nan, np.arange(1, ROW_COUNT)],
    "step": np.arange(ROW_COUNT) * 10 + 5000,
    "sample": np.sort(np.random.default_rng(0).choice(570, ROW_COUNT, replace=False)),
    "strings": np.arange(ROW_COUNT).astype(str),
}


@pytest.mark.parametrize("kind", IMPERFECT_ROW_NUMBERS)
@pytest.mark.parametrize("name", ["id", "PassengerId", "Unnamed: 0", "patient", 0])
def test_imperfect_row_numbers_are_dropped(kind, name):
    assert infer_family(IMPERFECT_ROW_NUMBERS[kind], name) == "drop"


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (np.arange(20, 100), "temperature"),
        (np.arange(20, 100), "luminosity"),
        (np.arange(80), "dose_mg"),
        (np.random.default_rng(0).integers(300, size=100), "x"),
        (np.random.default_rng(0).normal(5000, 900, 2000).round(), "x"),
        (np.random.default_rng(0).integers(900, size=60), "price_index"),
    ],
)
def test_integer_measurements_are_kept(values, name):
    assert infer_family(values, name) == "Gaussian"


@pytest.mark.parametrize("template", ["S{}", "Shop {}", "{:04}"])
def test_many_categories_give_the_model_of_one_fit(template):
    shops = np.random.default_rng(0).integers(3000, size=30_000)
    X, y = pd.DataFrame({"shop": [template.format(shop) for shop in shops]}), pd.Series(shops % 2)
    batches = [
        (X[start : start + 1000], y[start : start + 1000]) for start in range(0, 30_000, 1000)
    ]
    streamed, merged = BayesianNB(), BayesianNB().fit(*batches[0])
    for batch in batches:
        streamed.partial_fit(*batch)
    merged = merged.merge(BayesianNB().fit(X[1000:], y[1000:]))
    partitioned = BayesianNB().fit(dd.from_pandas(X, 30), dd.from_pandas(y, 30))
    calibrated = CalibratedNB().fit_batches(lambda: batches)

    expected = BayesianNB().fit(X, y).predict_proba(X)

    for model in streamed, merged, partitioned, calibrated.conjugate_:
        assert model.describe()["family"].item() == "Categorical"
        assert_allclose(model.predict_proba(X), expected)
    assert calibrated.score(X, y) == 1


def test_small_first_batch_does_not_decide_the_family():
    X = pd.DataFrame(
        {
            "code": [f"K{index}" for index in range(ROW_COUNT)],
            "amount": MEASUREMENTS.astype(str),
            "title": [
                f"item {index % 7} n{index}" if index else "none" for index in range(ROW_COUNT)
            ],
        }
    )
    model = BayesianNB().fit(X[:1], LABELS[:1]).partial_fit(X[1:], LABELS[1:])
    assert model.describe()["family"].tolist() == ["drop", "Gaussian", "Text"]
    assert_allclose(model.predict_proba(X), BayesianNB().fit(X, LABELS).predict_proba(X))


def test_saved_and_pickled_models_contain_no_identifier(estimator_class, tmp_path):
    X = pd.DataFrame({"code": [f"secret{index}" for index in range(ROW_COUNT)], "x": MEASUREMENTS})
    model = estimator_class().fit(X, LABELS)
    model.save(tmp_path / "model.bnb")
    with zipfile.ZipFile(tmp_path / "model.bnb") as archive:
        assert not any(b"secret" in archive.read(name) for name in archive.namelist())
    assert b"secret" not in pickle.dumps(model)


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("第{}次点这家的菜味道{}", ["很差", "很好"]),
        ("この店の料理は{}回目でも{}です", ["まずい", "おいしい"]),
        ("สั่งครั้งที่{}อาหาร{}มาก", ["แย่", "อร่อย"]),
        ("{}{}", ["差评", "好吃"]),
    ],
)
@pytest.mark.parametrize("convert", [list, lambda texts: pd.DataFrame({"review": texts})])
def test_unspaced_text_is_text(estimator_class, template, words, convert):
    texts = [template.format(index, words[index % 2]) for index in range(60)]
    model = estimator_class().fit(convert(texts[:40]), np.arange(40) % 2)
    assert model.describe()["family"].item() == "Text"
    assert model.score(convert([f"新{text}呀" for text in texts[40:]]), np.arange(20) % 2) == 1


@pytest.mark.parametrize("row_count", [80, 200])
def test_identifiers_and_dates_are_dropped(estimator_class, row_count):
    X, y = make_mixed_data(row_count)
    X, y = X.iloc[np.argsort(y)], np.sort(y)
    times = pd.date_range("2020-01-01", periods=row_count, freq="h")
    columns = {
        "code": [f"X{index:x}" for index in range(row_count)],
        "row": range(1, row_count + 1),
        "timestamp": times,
        "iso": times.astype(str),
        "british": times.strftime("%d %b %Y"),
        "american": times.strftime("%A, %B %d, %Y %H:%M"),
    }
    model = estimator_class().fit(X.assign(**columns), y)
    description = model.describe().loc[list(columns)]
    assert set(description["family"]) == {"drop"}
    if estimator_class is CalibratedNB:
        assert set(description["weight"]) == {0}
    assert_allclose(model.predict_proba(X), estimator_class().fit(X, y).predict_proba(X))
