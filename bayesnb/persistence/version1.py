"""Migrate format version 1 to version 2.

Version 1 stores statistics only. Its priors, and which columns it uses, followed from rules and
constants in the release that wrote it. This module is a frozen copy of those: do not change it, and
do not import the model's classes. It keeps the names of version 1, such as tally, panel and lens.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayesnb._utils.records import Arrays
from bayesnb.persistence.values import FamilyValue, ValueDecoder, ValueEncoder

_FAMILY_TAGS = ("Bernoulli", "Binned", "Categorical", "Gaussian", "Multinomial", "Poisson", "Text")
_RECORD_TAGS = (
    *("statistics", "class prior", "schema", "group", "numbers", "moments", "ranges", "serial"),
    *("bins", "categories", "counts", "poisson counts", "events", "words", "panel", "layout"),
    *("plain lens", "pooled prior lens", "rescaled lens", "quantile lens", "word lens", "weights"),
)
_IDENTIFIER_REASON = "an identifier: distinct integers that number the rows"
_GAUSSIAN_OPTIONS = dict.fromkeys(["mean", "kappa", "shape", "scale"])


@dataclass(frozen=True)
class _Component:
    name: str
    family: FamilyValue
    encoder_index: int
    statistics: Arrays
    reason: str
    """Empty if the user named the family."""
    prior: Arrays = field(default_factory=dict)
    category_counts: Sequence[int] = ()


def migrate_content(header: dict[str, Any], members: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Return the version 2 header and arrays of a version 1 file."""

    def decode_record(tag: str, content: Any) -> Any:
        fields = decoder.decode_options(dict(content))
        return (
            FamilyValue(tag.lower(), fields) if tag in _FAMILY_TAGS else _Record(tag=tag, **fields)
        )

    decoders = {
        tag: (lambda content, tag=tag: decode_record(tag, content))
        for tag in _FAMILY_TAGS + _RECORD_TAGS
    }
    decoder = ValueDecoder(members, decoders | {"array": lambda number: members[f"{number}.npy"]})
    try:
        return _Migration(decoder.decode_options(header)).build_header()
    except AttributeError as error:  # A value of the wrong type in the file.
        raise TypeError(str(error)) from None


class _Record(SimpleNamespace):
    """A version 1 record, with its fields as attributes."""


def _divide_or_default(
    numerator: np.ndarray, denominator: np.ndarray, default: float = 0.0
) -> np.ndarray:
    return np.where(
        denominator > 0, numerator / np.where(denominator > 0, denominator, 1.0), default
    )


def _subtract_and_clip(total: np.ndarray, part: np.ndarray) -> np.ndarray:
    return np.where(total - part > 1e-12 * total, total - part, 0.0)


def _pool_moments(moments: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the pooled mean, the within-class variance and the total variance."""
    count = moments.count.sum(axis=0, keepdims=True)
    mean = _divide_or_default((moments.count * moments.mean).sum(axis=0, keepdims=True), count)
    between = moments.count * np.where(moments.count > 0, moments.mean - mean, 0.0) ** 2
    total = _divide_or_default((moments.squares + between).sum(axis=0, keepdims=True), count)
    degrees_of_freedom = np.maximum(moments.count - 1, 0).sum(axis=0) + 1
    return mean, (moments.squares.sum(axis=0) + total) / degrees_of_freedom, total


def _build_moments(moments: Any, low: np.ndarray, high: np.ndarray, between: np.ndarray) -> Arrays:
    return {
        "count": moments.count,
        "mean": moments.mean,
        "sum_of_squares": moments.squares,
        "minimum": low,
        "maximum": high,
        "has_interior_value": between,
    }


def _select_features(arrays: Arrays, mask: np.ndarray) -> Arrays:
    return arrays if mask.all() else {name: values[..., mask] for name, values in arrays.items()}


def _select_labels(labels: Sequence[Any], mask: np.ndarray) -> Sequence[Any]:
    return labels if mask.all() else tuple(labels[index] for index in np.flatnonzero(mask).tolist())


class _Migration:
    def __init__(self, state: dict[str, Any]) -> None:
        self._state, self._source = state, state["statistics"]
        self._classes = self._source.classes.tolist()
        self._values, self._encoders = ValueEncoder(), list[dict[str, Any]]()
        self._dropped = dict(self._source.left_out)
        self._unused: dict[Hashable, str] = {}
        self._training, self._terms = list[_Component](), list[_Component]()

    def build_header(self) -> tuple[dict[str, Any], Arrays]:
        state, source, values = self._state, self._source, self._values
        migrations = {
            "numbers": self._add_numbers,
            "bins": self._add_bins,
            "categories": self._add_categories,
            "counts": self._add_counts,
            "poisson counts": self._add_poisson_counts,
            "words": self._add_words,
        }
        for tally in source.tallies:
            migrations[tally.tag](tally)
        conjugate = self._build_model(self._terms, {"kind": "product", "options": {}})
        attributes, calibrated = {"notes": state["notes"]}, None
        if state["estimator"] == "CalibratedNB":
            attributes["quality"] = state["quality"]
            calibrated = self._build_calibrated_model()
        header = {
            "format": "bayesnb model",
            "version": 2,
            "estimator": state["estimator"],
            "parameters": values.encode_options(state["settings"]),
            "attributes": values.encode_options(attributes),
            "classes": values.encode_value(source.classes),
            "columns": values.encode_value(source.schema.names),
            "has_column_names": source.schema.named,
            "encoders": self._encoders,
            "model": calibrated or conjugate,
            "conjugate_model": conjugate if calibrated else None,
            "statistics": {
                "components": list(map(self._build_component, self._training)),
                "dropped_columns": values.encode_value(list(self._dropped.items())),
                "integer_summaries": [],
                "has_declared_classes": source.closed,
            },
        }
        return header, values.members

    def _build_component(self, component: _Component) -> dict[str, Any]:
        return {
            "name": component.name,
            "family": {
                "kind": component.family.kind,
                "options": self._values.encode_options(component.family.options),
            },
            "encoder": component.encoder_index,
            "statistics": self._values.add_arrays(component.statistics),
            "is_inferred": bool(component.reason),
            "reason": component.reason or "named in `features`",
            "prior": self._values.add_arrays(component.prior, compresses_broadcast=True),
        }

    def _build_model(
        self, components: list[_Component], combination: dict[str, Any]
    ) -> dict[str, Any]:
        prior = self._state["class prior"]
        fixed = {} if prior.fixed is None else {"fixed_probability": prior.fixed}
        return {
            "class_prior": self._values.add_arrays(
                {"count": prior.counts, "alpha": prior.alpha} | fixed
            ),
            "components": list(map(self._build_component, components)),
            "dropped_columns": self._values.encode_value(
                list((self._dropped | self._unused).items())
            ),
            "combination": combination,
        }

    def _add_encoder(
        self,
        kind: str,
        options: dict[str, Any],
        arrays: Arrays | None = None,
        source: int | None = None,
    ) -> int:
        encoded = self._values.encode_options(options), self._values.add_arrays(arrays or {})
        self._encoders.append(
            {"kind": kind, "options": encoded[0], "arrays": encoded[1], "source": source}
        )
        return len(self._encoders) - 1

    def _add_numeric_encoder(self, columns: Sequence[Hashable], kind: str = "continuous") -> int:
        options = {
            "columns": columns,
            "feature_kind": kind,
            "accepts_sparse": True,
            "formats": (),
            "time_columns": None,
        }
        return self._add_encoder("numeric", options)

    def _add_training(
        self, group: Any, encoder_index: int, statistics: Arrays, inferred_name: str = ""
    ) -> _Component:
        name = (
            group.reason and inferred_name
        ) or f"{group.family.kind.capitalize()}({group.columns[0]!r})"
        self._training.append(
            _Component(name, group.family, encoder_index, statistics, group.reason)
        )
        return self._training[-1]

    def _read_prior(
        self, family: FamilyValue, name: str, labels: Sequence[Hashable], default: Any = 1.0
    ) -> np.ndarray:
        prior, shape = family.options[name], (len(self._classes), len(labels))
        if not isinstance(prior, Mapping):
            return np.broadcast_to(np.asarray(default if prior is None else prior, float), shape)
        values = np.array(np.broadcast_to(default, shape), dtype=float)
        keys = set(prior)
        positions: dict[Hashable, list[int]] = {}
        for position, label in enumerate(labels):
            positions.setdefault(label, []).append(position)
        is_nested = any(isinstance(value, Mapping) for value in prior.values())
        is_by_class = len(keys & set(self._classes)) >= max(len(keys & set(positions)), 1)
        if not is_nested and (not is_by_class or (keys == set(positions) and name == "alpha")):
            prior = dict.fromkeys(self._classes, prior)
        for row, label in zip(values, self._classes, strict=True):
            if isinstance(by_label := prior.get(label), Mapping):
                for key, value in by_label.items():
                    row[positions.get(key, [])] = value
            elif by_label is not None:
                row[:] = by_label
        return values

    def _read_beta_prior(
        self, family: FamilyValue, labels: Sequence[Hashable], sizes: Sequence[int]
    ) -> Arrays:
        alpha, beta = (
            np.repeat(self._read_prior(family, name, labels), sizes, axis=1)
            for name in ("alpha", "beta")
        )
        return {
            "alpha": np.where(np.isin(np.arange(sum(sizes)), np.cumsum([0, *sizes])), beta, alpha)
        }

    def _add_numbers(self, tally: Any) -> None:
        group = tally.group
        family = tally.group.family
        low = tally.ranges.low
        high = tally.ranges.high
        columns, is_kept = group.columns, np.ones(len(group.columns), bool)
        for column, serial in tally.serials.items():
            index = columns.index(column)
            if 50 <= serial.rows <= high[index] - low[index] + 1 <= 2 * serial.rows:
                is_kept[index], self._dropped[column] = False, _IDENTIFIER_REASON
        if not is_kept.any():
            return
        statistics = _build_moments(tally.moments, low, high, tally.ranges.between.astype(float))
        encoder_index = self._add_numeric_encoder(_select_labels(columns, is_kept))
        training = self._add_training(
            group, encoder_index, _select_features(statistics, is_kept), "numbers"
        )
        has_scale, varies = family.options["scale"] is not None, high - low > 1e-140
        is_used = (varies | isinstance(family.options["scale"], float)) & is_kept
        self._unused |= dict.fromkeys(
            _select_labels(columns, ~is_used & is_kept & (low <= high)), "a single value"
        )
        is_binary = is_used & ~tally.ranges.between & (tally.binary is not None)
        if (is_gaussian := is_used & ~is_binary).any():
            mean, within, total = _pool_moments(tally.moments)
            kappa = 0.1 * (1.0 if has_scale else _divide_or_default(within, total, 1.0))
            prior = {
                "mean": self._read_prior(family, "mean", columns, mean),
                "kappa": self._read_prior(family, "kappa", columns, kappa),
                "shape": self._read_prior(family, "shape", columns, 1.0 if has_scale else 3.0),
                "scale": self._read_prior(family, "scale", columns, 3.0 * within),
            }
            if not has_scale:
                prior["scale"] = prior["scale"] * (prior["shape"] / 3.0)
            encoder_index = self._add_numeric_encoder(_select_labels(columns, is_gaussian))
            selected = (
                _select_features(statistics, is_gaussian),
                _select_features(prior, is_gaussian),
            )
            self._terms.append(
                replace(
                    training, encoder_index=encoder_index, statistics=selected[0], prior=selected[1]
                )
            )
        if is_binary.any():
            self._add_binary(
                tally.binary,
                _select_labels(columns, is_binary),
                _select_features(statistics, is_binary),
            )

    def _add_binary(
        self, family: FamilyValue, columns: Sequence[Hashable], statistics: Arrays
    ) -> None:
        count, mean, low, high = (
            statistics[name] for name in ("count", "mean", "minimum", "maximum")
        )
        counts = np.stack(
            [
                _subtract_and_clip(count, count * _divide_or_default(d, high - low))
                for d in (mean - low, high - mean)
            ],
            axis=-1,
        )
        counts = np.where(np.abs(counts - counts.round()) < 1e-6 * counts, counts.round(), counts)
        encoder_index = self._add_encoder(
            "binary", {}, {"low": low, "high": high}, self._add_numeric_encoder(columns)
        )
        sizes = [2] * len(columns)
        statistics = {"count": counts.reshape(len(count), -1)}
        prior = self._read_beta_prior(family, columns, sizes)
        self._terms.append(
            _Component("binary", family, encoder_index, statistics, "two values", prior, sizes)
        )

    def _add_bins(self, tally: Any) -> None:
        group = tally.group
        edges = tally.edges
        is_threshold = tally.group.family.kind == "bernoulli"
        sizes = np.isfinite(edges).sum(axis=0) + 1
        is_fixed = tally.counts.any(axis=(0, 2)) | (
            not isinstance(group.family.options.get("bins"), int)
        )
        options = {"label_style": "threshold" if is_threshold else "interval", "is_learned": False}
        encoder_index = self._add_encoder(
            "bins",
            options,
            {"edges": edges, "is_fixed": is_fixed},
            self._add_numeric_encoder(group.columns),
        )
        training = self._add_training(
            group,
            encoder_index,
            {"count": tally.counts[:, np.arange(len(edges) + 1) < sizes[:, None]]},
        )
        if is_threshold:
            prior = self._read_beta_prior(group.family, group.columns, sizes.tolist())
        else:
            prior = {
                "alpha": self._read_prior(
                    group.family, "alpha", [n for e in edges.T for n in _name_bins(e)]
                )
            }
        self._terms.append(replace(training, prior=prior))

    def _add_categories(self, tally: Any) -> None:
        group, family = tally.group, tally.group.family

        def build_parts(mask: np.ndarray) -> tuple[int, Arrays]:
            options = {
                "columns": _select_labels(group.columns, mask),
                "categories": _select_labels(tally.levels, mask),
                "is_learned": family.options.get("categories") is None,
            }
            return self._add_encoder("categories", options), {
                "count": np.hstack(_select_labels(tally.counts, mask))
            }

        sizes = np.array([len(levels) for levels in tally.levels])
        training = self._add_training(group, *build_parts(sizes >= 0), "categories")
        is_used = sizes >= (2 if group.reason else 1)
        self._unused |= dict.fromkeys(
            _select_labels(group.columns, ~is_used & (sizes == 1)), "a single value"
        )
        if not is_used.any():
            return
        if family.kind == "bernoulli":
            prior = self._read_beta_prior(
                family, _select_labels(group.columns, is_used), sizes[is_used].tolist()
            )
        else:
            prior = {
                "alpha": self._read_prior(
                    family,
                    "alpha",
                    [v for levels in _select_labels(tally.levels, is_used) for v in levels],
                )
            }
        encoder_index, statistics = (
            (training.encoder_index, training.statistics) if is_used.all() else build_parts(is_used)
        )
        self._terms.append(
            replace(
                training,
                encoder_index=encoder_index,
                statistics=statistics,
                prior=prior,
                category_counts=sizes[is_used].tolist(),
            )
        )

    def _add_counts(self, tally: Any) -> None:
        # Version 1 has no document counts. A word's total count is their upper bound.
        group = tally.group
        statistics = {"count": tally.counts, "document_count": tally.counts.sum(axis=0)}
        training = self._add_training(
            group, self._add_numeric_encoder(group.columns, "tokens"), statistics
        )
        self._terms.append(
            replace(
                training, prior={"alpha": self._read_prior(group.family, "alpha", group.columns)}
            )
        )

    def _add_poisson_counts(self, tally: Any) -> None:
        group, events = tally.group, tally.events
        statistics = {
            "count": events.exposure,
            "total": events.total,
            "log_factorial_sum": events.log_factorials,
        }
        training = self._add_training(
            group, self._add_numeric_encoder(group.columns, "count"), statistics
        )
        mean = (events.total.sum(axis=0) + 1) / (events.exposure.sum(axis=0) + 1)
        shape = self._read_prior(group.family, "shape", group.columns)
        rate = self._read_prior(group.family, "rate", group.columns, shape / mean)
        self._terms.append(replace(training, prior={"shape": shape, "rate": rate}))

    def _add_words(self, tally: Any) -> None:
        group, family, words = tally.group, tally.group.family, tally.words
        options = {
            "column": group.columns[0],
            "analyzer": family.options["analyzer"],
            "ngram_range": family.options["ngram_range"],
            "splits_unspaced_text": False,
            "vocabulary": words,
            "is_presence": family.options["presence"],
            "is_learned": family.options["vocabulary"] is None,
        }
        statistics = {
            "count": tally.counts,
            "document_count": tally.counts.sum(axis=0),
            "document_weight": tally.documents,
        }
        training = self._add_training(group, self._add_encoder("text", options), statistics)
        if words and family.options["presence"]:
            self._terms.append(
                replace(training, prior=self._read_beta_prior(family, words, [2] * len(words)))
            )
        elif words:
            self._terms.append(
                replace(training, prior={"alpha": self._read_prior(family, "alpha", words)})
            )

    def _build_calibrated_model(self) -> dict[str, Any]:
        components, views, weights = [], [], self._state["weights"]
        for panel, term in zip(self._state["panels"], self._terms, strict=True):
            layout, source = panel.layout, term
            if layout.by_column or panel.lenses[0].tag == "rescaled lens":
                source = replace(
                    term, encoder_index=self._add_encoder("dense", {}, source=term.encoder_index)
                )
            for lens, totals in zip(
                panel.lenses, panel.totals or [0] * len(panel.lenses), strict=True
            ):
                for label, view in self._build_views(source, lens, totals, layout).items():
                    unit = (
                        0.3
                        if lens.tag == "word lens"
                        else 1.0
                        if layout.by_column
                        else layout.cells**-0.5
                    )
                    components.append(replace(view, name=f"{term.name}/{label}"))
                    views.append((label, term.name, layout.by_column, unit))
        arrays = {
            "weights": weights.mean,
            "covariance_factor": weights.factor,
            "variance_inflation": np.asarray(weights.overlap),
        }
        options = self._values.encode_options({"views": views, "has_groups": False})
        return self._build_model(
            components,
            {"kind": "log_linear", "options": options, "arrays": self._values.add_arrays(arrays)},
        )

    def _build_views(
        self, term: _Component, lens: Any, totals: Any, layout: Any
    ) -> dict[str, _Component]:
        if lens.tag == "plain lens":
            return {"plain": term}
        if lens.tag == "pooled prior lens":
            return {"categories": _pool_categories(term, term.category_counts, 1.0)}
        if lens.tag == "quantile lens":
            arrays = {"edges": lens.edges, "is_fixed": np.ones(layout.columns)}
            index = self._add_encoder(
                "bins", {"label_style": "interval", "is_learned": True}, arrays, term.encoder_index
            )
            binned = replace(term, encoder_index=index, statistics={"count": totals})
            return {"bins": _pool_categories(binned, np.isfinite(lens.edges).sum(axis=0) + 1, 3.0)}
        if lens.tag == "rescaled lens":
            index = self._add_encoder(
                "piecewise_linear",
                {},
                {"knots": lens.knots, "values": lens.heights},
                term.encoder_index,
            )
            mean, within, total = _pool_moments(totals)
            within = np.maximum(within, 1e-12)
            shape = (
                100 * (totals.count.sum(axis=0, keepdims=True) + 1)
                if lens.shared_spread
                else np.full((1, 1), 3.0)
            )
            prior = {
                "mean": mean,
                "kappa": 0.1 * _divide_or_default(within, total, 1.0),
                "shape": shape,
                "scale": shape * within,
            }
            family = FamilyValue(
                "pooled_gaussian", _GAUSSIAN_OPTIONS | {"shares_variance": lens.shared_spread}
            )
            statistics = _build_moments(
                totals, lens.heights[0], lens.heights[-1], np.ones(layout.columns)
            )
            view = replace(
                term, family=family, encoder_index=index, statistics=statistics, prior=prior
            )
            return {"linear" if lens.shared_spread else "ranks": view}
        index = self._add_encoder(
            "tfidf", {"row_norm": 10.0}, {"idf_weights": lens.rarity}, term.encoder_index
        )
        pooled = totals.sum(axis=0)
        statistics = {"count": totals, "document_count": term.statistics["document_count"]}
        center = (
            _divide_or_default(np.sqrt(pooled), np.sqrt(pooled).sum())
            * pooled.sum()
            / layout.classes
        )
        views = {}
        for name, strength in ("smooth", 2.0), ("sharp", 0.3):
            prior = {"alpha": np.maximum(strength * center, 1e-9)[None]}
            for suffix, exponent in ("", 0.0), (", short rows", 0.5):
                options = {
                    "strength": strength,
                    "length_exponent": exponent,
                    "typical_word_count": layout.cells,
                    "row_norm": 10.0,
                }
                family = FamilyValue("tfidf_multinomial", options)
                views[f"{name} words{suffix}"] = replace(
                    term, family=family, encoder_index=index, statistics=statistics, prior=prior
                )
        return views


def _pool_categories(term: _Component, sizes: Any, strength: float) -> _Component:
    pooled = term.statistics["count"].sum(axis=0)
    totals = np.repeat(np.add.reduceat(pooled, np.cumsum([0, *sizes])[:-1]), sizes)
    alpha = np.maximum(
        strength * np.repeat(sizes, sizes) * _divide_or_default(pooled, totals), 1e-9
    )
    return replace(
        term,
        family=FamilyValue("pooled_categorical", {"strength": strength}),
        prior={"alpha": alpha[None]},
    )


def _name_bins(edges: np.ndarray) -> list[str]:
    bounds = [-np.inf, *edges[np.isfinite(edges)].tolist(), np.inf]
    digits = next(
        n for n in range(4, 18) if len({f"{bound:.{n}g}" for bound in bounds}) == len(bounds)
    )
    return [f"({bounds[i]:.{digits}g}, {bounds[i + 1]:.{digits}g}]" for i in range(len(bounds) - 1)]
