"""Rows of Dask input stay paired with their labels, weights and predictions."""

from collections import Counter

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import train_test_split

from bayesnb import BayesianNB, CalibratedNB

FEATURES = ["size", "shop"]
ROW_COUNT = 240
SHOPS = pd.DataFrame({"shop": range(7), "region": range(7)})
TRANSFORMS = {
    "identity": lambda frame: frame,
    "merge": lambda frame: frame.merge(dd.from_pandas(SHOPS, 2), on="shop"),
    "shuffle": lambda frame: frame.shuffle("shop"),
    "task_shuffle": lambda frame: frame.shuffle("shop", shuffle_method="tasks"),
    "sort_values": lambda frame: frame.sort_values("shop"),
    "set_index": lambda frame: frame.assign(key=frame["shop"]).set_index("key"),
    "filter": lambda frame: frame[frame["size"] > -100].shuffle("shop").dropna(),
    "repartition": lambda frame: frame.repartition(npartitions=17),
}
COLUMN_FORMATS = {
    "pandas": lambda column: column,
    "numpy": lambda column: column.to_numpy(),
    "list": lambda column: column.tolist(),
    "array": lambda column: da.from_array(column.to_numpy(), 33),
    "series": lambda column: dd.from_pandas(column, 4),
    "other_partitions": lambda column: dd.from_pandas(column, 7),
    "values": lambda column: dd.from_pandas(column, 4).values,
}
TABLE_FORMATS = {
    "frame": lambda X: dd.from_pandas(X, 4),
    "unknown_divisions": lambda X: dd.from_pandas(X, 3).clear_divisions(),
    "array": lambda X: da.from_array(X.to_numpy(), (50, 1)),
    "values": lambda X: dd.from_pandas(X, 4).values,
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=ROW_COUNT)
    columns = {"size": rng.normal(2 * y), "shop": rng.integers(7, size=ROW_COUNT), "y": y}
    return pd.DataFrame(columns | {"weight": rng.integers(1, 4, ROW_COUNT)})


@pytest.fixture(scope="module")
def parquet_frame(table, tmp_path_factory):
    directory = tmp_path_factory.mktemp("parquet")
    padded = table.assign(**{f"unused_{i}": 0.5 for i in range(4)})
    for i in range(12):
        padded[20 * i : 20 * i + 20].to_parquet(directory / f"{i:02}.parquet", index=False)
    return dd.read_parquet(directory)


def select_inputs(frame):
    return frame[FEATURES], frame["y"], frame["weight"]


def assert_matches_memory_fit(model, table):
    expected = BayesianNB().fit(*select_inputs(table))
    X = table[FEATURES] if hasattr(model, "feature_names_in_") else table[FEATURES].to_numpy()
    assert_allclose(model.predict_proba(X), expected.predict_proba(table[FEATURES]))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_columns_of_one_frame_stay_paired(table, parquet_frame, transform):
    inputs = select_inputs(TRANSFORMS[transform](parquet_frame))
    model = BayesianNB().fit(*inputs)
    assert_matches_memory_fit(model, table)
    assert model.score(*inputs) == pytest.approx(model.score(*select_inputs(table)))


def test_calibrated_fit_after_merge(table, parquet_frame):
    model = CalibratedNB().fit(*select_inputs(TRANSFORMS["merge"](parquet_frame)))
    assert_matches_memory_fit(model.conjugate_, table)
    assert model.quality_["accuracy"] > 0.7


@pytest.mark.parametrize("column_format", COLUMN_FORMATS)
@pytest.mark.parametrize("table_format", TABLE_FORMATS)
def test_every_combination_of_containers(table, table_format, column_format):
    X, y, weights = select_inputs(table)
    convert = COLUMN_FORMATS[column_format]
    model = BayesianNB().fit(TABLE_FORMATS[table_format](X), convert(y), convert(weights))
    assert_matches_memory_fit(model, table)


@pytest.mark.parametrize("column_format", COLUMN_FORMATS)
@pytest.mark.parametrize("has_duplicate_index", [False, True])
def test_from_pandas_after_train_test_split(table, column_format, has_duplicate_index):
    train, _ = train_test_split(table.rename(lambda i: i // 3) if has_duplicate_index else table)
    X, y, weights = select_inputs(train)
    convert = COLUMN_FORMATS[column_format]
    inputs = dd.from_pandas(X, 4), convert(y), convert(weights)
    if column_format in ("numpy", "list", "array"):
        with pytest.raises(ValueError, match=r"y cannot be paired.*sort=False"):
            BayesianNB().fit(*inputs)
        inputs = dd.from_pandas(X, 4, sort=False), *inputs[1:]
    assert_matches_memory_fit(BayesianNB().fit(*inputs), train)


@pytest.mark.parametrize("column_format", ["pandas", "series"])
@pytest.mark.parametrize("transform", ["shuffle", "sort_values", "repartition"])
def test_separate_labels_follow_the_index(table, transform, column_format):
    X, y, weights = select_inputs(table)
    X, convert = TRANSFORMS[transform](dd.from_pandas(X, 4)), COLUMN_FORMATS[column_format]
    assert_matches_memory_fit(BayesianNB().fit(X, convert(y), convert(weights)), table)


def test_index_that_restarts_in_each_file_is_not_a_key(table, parquet_frame):
    X, y, weights = select_inputs(parquet_frame)
    for inputs in (X, table["y"], table["weight"]), (X.values, y.values, weights.values):
        assert_matches_memory_fit(BayesianNB().fit(*inputs), table)


def test_ambiguous_pairing_is_rejected(table):
    frame = dd.from_pandas(table, 4)
    merged, shuffled = TRANSFORMS["merge"](frame), table.sample(frac=1, random_state=0)
    for X, y, message in [
        (merged[FEATURES], table["y"], "one Dask frame"),
        (merged[FEATURES], table["y"].to_numpy(), "one Dask frame"),
        (merged[FEATURES].values, merged["y"].values, "one Dask frame"),
        (dd.from_pandas(shuffled[FEATURES], 4).values, shuffled["y"], "one Dask frame"),
        (frame[FEATURES], shuffled["y"], "another order"),
        (frame[FEATURES], table["y"][:-1], "y must have the 240 rows of X; got 239"),
        (frame[frame["size"] > 0][FEATURES], frame["y"], "y must have the rows of X"),
    ]:
        with pytest.raises(ValueError, match=message):
            BayesianNB().fit(X, y)


@pytest.mark.parametrize("source", ["identity", "merge", "repartition", "pandas_y", "array"])
def test_graph_runs_once_per_pass(table, estimator_class, source):
    run_counts = Counter()

    def load_partition(start):
        run_counts[start] += 1
        return table[start : start + 60]

    partitions = [dask.delayed(load_partition)(start) for start in range(0, ROW_COUNT, 60)]
    frame = TRANSFORMS.get(source, TRANSFORMS["identity"])(dd.from_delayed(partitions, table[:0]))
    X, y, weights = select_inputs(frame)
    if source == "array":
        X, y, weights = (frame.values[:, columns] for columns in (slice(2), 2, 3))
    elif source == "pandas_y":
        y = table["y"]
    model = estimator_class().fit(X, y, weights)
    assert list(run_counts.values()) == [1] * 4
    model.score(X, y, weights)
    assert list(run_counts.values()) == [2] * 4


@pytest.mark.parametrize("transform", ["identity", "merge", "shuffle", "sort_values", "filter"])
def test_lazy_predictions_align_with_their_rows(table, parquet_frame, transform):
    model = BayesianNB().fit(table[FEATURES], table["y"])
    frame = TRANSFORMS[transform](parquet_frame)
    X = frame[FEATURES]
    result = frame.assign(label=model.predict(X), lower=model.predict_summary(X)["lower"]).compute()
    assert_array_equal(result["label"], model.predict(result[FEATURES]))
    assert_allclose(result["lower"], model.predict_summary(result[FEATURES])["lower"])


def test_interval_of_shuffled_frame_keeps_the_index(table):
    model = BayesianNB().fit(table[FEATURES], table["y"])
    bounds = dask.compute(*model.predict_interval(dd.from_pandas(table, 4).shuffle("shop")))
    assert_allclose([b.sort_index() for b in bounds], model.predict_interval(table[FEATURES]))


@pytest.mark.parametrize("source", ["pandas", "parquet", "delayed"])
def test_boolean_column_with_missing_values(table, source, tmp_path):
    flags = (table["size"] > 2).astype(object).where(table.index % 9 > 0, None)
    data = pd.DataFrame({"flag": flags, "y": table["y"]})
    slices = [data[:100], data[100:]]
    for i, rows in enumerate(slices):
        rows.to_parquet(tmp_path / f"{i}.parquet")
    frame = {
        "pandas": dd.from_pandas(data, 3),
        "parquet": dd.read_parquet(tmp_path),
        "delayed": dd.from_delayed(list(map(dask.delayed, slices))),
    }[source]
    model, expected = (BayesianNB().fit(rows[["flag"]], rows["y"]) for rows in (frame, data))
    pd.testing.assert_frame_equal(model.describe(), expected.describe())
    assert_allclose(model.predict_proba(data), expected.predict_proba(data))
    assert_allclose(expected.predict_proba(frame).compute(), expected.predict_proba(data))
