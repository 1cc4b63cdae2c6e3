"""The joint models' log densities for one row, as docs/model-files.md specifies them."""

from itertools import pairwise

import numpy as np
from scipy.special import logsumexp


def select_arrays(arrays, prefix):
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def build_design_row(encoder, numbers, ranks, codes):
    numeric = encoder["numeric_indices"].astype(int)
    own_codes = codes[encoder["indicator_indices"].astype(int)]
    indicators = np.where(np.isnan(own_codes), np.nan, own_codes == encoder["indicator_codes"])
    first_parts = np.concatenate([numbers[numeric], indicators, ranks[numeric]])
    segments = [
        (2 * ranks[numeric].clip(a, b) - a - b) / (b - a) for a, b in pairwise(encoder["knots"])
    ]
    return np.concatenate([(first_parts - encoder["center"]) / encoder["scale"], *segments])


def compute_distance(x, center, precision):
    """Return the squared distance and the log determinant, from the marginal covariance."""
    is_observed = ~np.isnan(x)
    covariance = np.linalg.inv(precision)[np.ix_(is_observed, is_observed)]
    deviation = (x - center)[is_observed]
    return deviation @ np.linalg.solve(covariance, deviation), np.linalg.slogdet(covariance)[1]


def compute_tree_lifts(model, x):
    splits, counts = model["splits"].astype(int), model["counts"]
    tree_count, sizes = len(splits) - 2 * (splits >= 0).sum(), counts.sum(axis=1)

    def compute_lift(node):
        if splits[node] < 0:
            return counts[node] / sizes[node] / (counts[0] / sizes[0])
        child = tree_count + 2 * (splits[:node] >= 0).sum()
        if np.isnan(value := x[splits[node]]):
            return sum(sizes[c] / sizes[node] * compute_lift(c) for c in (child, child + 1))
        return compute_lift(child + (value > model["thresholds"][node]))

    return np.mean(list(map(compute_lift, range(tree_count))), axis=0)


def compute_pair_log_density(model, ranks, codes):
    bins = np.where(np.isnan(ranks), np.nan, (model["edges"][:, None] < ranks).sum(axis=0))
    categories = np.concatenate([bins, codes])[model["column_indices"].astype(int)]
    sizes, start, total = model["sizes"].astype(int), 1, model["log_factors"][0].copy()
    for pair in model["pairs"].astype(int):
        members = list(dict.fromkeys(pair))
        if (categories[members] < sizes[members]).all():
            cell = np.ravel_multi_index(categories[members].astype(int), sizes[members])
            total += model["log_factors"][start + cell]
        start += sizes[members].prod()
    return total


def compute_log_density(kind, model, design_row, ranks, codes):
    if kind == "pair_tables":
        return compute_pair_log_density(model, ranks, codes)
    x = design_row[model["indices"].astype(int)]
    if kind == "tree_partitions":
        return np.log(0.1 + compute_tree_lifts(model, x))
    if kind == "shared_gaussian":
        return (
            np.array([compute_distance(x, m, model["precision"])[0] for m in model["means"]]) / -2
        )
    if kind == "class_gaussian":
        pairs = zip(model["means"], model["precision"], strict=True)
        distances, log_determinants = np.transpose([compute_distance(x, *pair) for pair in pairs])
        return -(log_determinants + (12 + np.isfinite(x).sum()) * np.log1p(distances / 12)) / 2
    assert kind == "class_mixture"
    distances = np.array([compute_distance(x, c, model["precision"])[0] for c in model["centers"]])
    counts = (model["classes"] == np.unique(model["classes"])[:, None]) * model["counts"]
    return logsumexp(-8 * np.log1p(distances), axis=1, b=counts / counts.sum(axis=1)[:, None])


def read_columns(options, encoded, members, label):
    parts = [np.zeros(0)]
    for (component, (x, sizes)), view in zip(encoded, options["views"], strict=True):
        if view[0] == label and view[1] in options["joint_sources"]:
            is_kept = np.ones(len(x), bool) if sizes is None else np.array(sizes) <= 32
            if component.get("unobserved_mask"):
                is_kept &= ~members[component["unobserved_mask"]].any(axis=0)
            parts.append(x[is_kept])
    return np.concatenate(parts)


def compute_joint_logits(options, arrays, encoded, members):
    """`encoded` has each component's entry with its features and their category counts."""
    numbers, ranks, codes = (
        read_columns(options, encoded, members, label)
        for label in ("linear", "ranks", "categories")
    )
    design_row = build_design_row(select_arrays(arrays, "joint.encoder."), numbers, ranks, codes)
    logits = 0.0
    for index, kind in enumerate(options["joint_models"]):
        model = select_arrays(arrays, f"joint.{index}.")
        values = compute_log_density(kind, model, design_row, ranks, codes)
        excess = arrays["joint.exponents"][index] * (values.max() - values)
        logits += arrays["joint.weights"][1 + index] * -7 * np.log1p(excess / 7)
    return logits
