"""The decision surface over two columns, with its region of uncertain decisions."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from scipy.ndimage import distance_transform_edt

from bayesnb._inspection.arguments import read_table, validate_fitted_model
from bayesnb._inspection.components import read_numeric_column
from bayesnb._utils.arrays import sort_labels
from bayesnb._utils.formatting import format_label
from bayesnb.data.encoders.missingness import is_indicator, marginalize_indicators
from bayesnb.data.table import Table
from bayesnb.data.targets import read_row_weights
from bayesnb.estimators.calibrated import CalibratedNB
from bayesnb.estimators.predictor import Predictor
from bayesnb.estimators.sampled import SampledNB
from bayesnb.model.component import Component
from bayesnb.plots import layout, style
from bayesnb.plots.legends import LegendEntry
from bayesnb.plots.panel import Panel
from bayesnb.plots.text import fit_labels, set_literal_text

_PIXEL_COUNT = 120
_MAX_LEVEL_COUNT = 40
_MAX_POINT_COUNT = 2000
_MAX_COLUMN_COUNT = 1000
_MAX_LEGEND_CLASSES, _MAX_NARROW_LEGEND_CLASSES = 20, 8
_MIN_NAMED_REGION_RADIUS = 8
"""In pixels."""
_HATCH_PATTERN, _HATCH_COLOR = "////", "#999999"


@dataclass(frozen=True)
class _GridAxis:
    """One axis of the prediction grid."""

    column: Hashable
    values: np.ndarray
    """The column values at which the model predicts."""
    extent: tuple[float, float]
    row_coordinates: np.ndarray
    """The coordinate of each row of X."""
    is_categorical: bool

    @classmethod
    def from_column(
        cls, table: Table, column: Hashable, component: Component, rng: np.random.Generator
    ) -> Self:
        series = table.get_column(column)
        if series.isna().all():
            raise ValueError(f"X must have a value in column {column!r}; all are missing.")
        input_kind = component.encoder.root.info.kind
        is_binary = component.info.kind == "categorical" and series.nunique() <= 2
        if is_binary or input_kind == "categorical":
            counts = series.value_counts()
            levels = sort_labels(counts[counts > 0].index[:_MAX_LEVEL_COUNT])
            codes = pd.Index(levels).get_indexer(series)
            coordinates = np.where(codes < 0, np.nan, codes + rng.uniform(-0.3, 0.3, len(codes)))
            extent = -0.5, len(levels) - 0.5
            return cls(column, pd.Series(levels).to_numpy(), extent, coordinates, True)
        coordinates = read_numeric_column(component, table, column)
        if np.isinf(coordinates).any():
            raise ValueError(f"X must have finite values in column {column!r}; got infinity.")
        minimum, maximum = np.nanmin(coordinates), np.nanmax(coordinates)
        family = component.family
        has_known_support = component.info.kind == "categorical" or (
            family.likelihood_name not in (None, "log_normal") and not family.has_zero_mass
        )
        margin = (0.08 if has_known_support else 0.01) * (maximum - minimum) or 1.0
        start = max(minimum - margin, -margin / 4) if minimum >= 0 else minimum - margin
        centers, step = np.linspace(start, maximum + margin, _PIXEL_COUNT, retstep=True)
        values = centers
        if not has_known_support:
            # A family may reject a value outside the range of the data, or between its integers.
            values = np.clip(centers, minimum, maximum)
            values = values if np.nansum(coordinates % 1) else values.round()
        elif input_kind != "continuous":
            values = np.maximum(centers.round(), 0)
        if str(series.dropna().iloc[0]).rstrip().endswith("%"):
            # The model requires the percent sign. An exponent is valid with any decimal mark.
            values = np.array([f"{round(value * 1e9)}e-9%" for value in values], object)
        extent = centers[0] - step / 2, centers[-1] + step / 2
        return cls(column, values, extent, coordinates, False)

    @property
    def value_indices(self) -> np.ndarray:
        """The index in `values` of each pixel along this axis."""
        return np.arange(_PIXEL_COUNT) * len(self.values) // _PIXEL_COUNT


def decision_surface(
    model: Predictor,
    X: Any,
    y: Any = None,
    *,
    columns: Sequence[Hashable] | None = None,
    prob: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Plot the predicted class over two columns, with the rows of ``X`` as points.

    Color saturation shows the predicted class's probability. Hatching marks where its credible
    interval overlaps that of another class. All other columns are marginalized out.

    Parameters
    ----------
    model : BayesianNB, CalibratedNB or SampledNB
        A fitted model.
    X : table of shape (row_count, column_count)
        Rows that set the axis ranges. At most 2,000 are drawn.
    y : array-like of shape (row_count,), optional
        True labels, which set the points' colors and markers. Without them, regions are named.
    columns : pair of hashable, optional
        The numeric or categorical columns on the x-axis and the y-axis. It is required unless
        the model uses exactly two columns.
    prob : float, default=0.9
        The probability mass of the intervals.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes with the plot.
    """
    classes = validate_fitted_model(model).classes_
    table, rng = read_table(X, model), np.random.default_rng(0)
    x_axis, y_axis = (
        _GridAxis.from_column(table, column, component, rng)
        for column, component in _select_columns(model, columns).items()
    )
    true_indices = None if y is None else read_row_weights(y, None, classes, table).class_indices
    grid = _build_grid(model, table, x_axis, y_axis)
    probabilities, bounds = model.predict_proba(grid), model.predict_interval(grid, prob)
    styles = style.get_class_styles(range(len(classes)))
    colors = np.array([class_style.color for class_style in styles])

    ax = layout.prepare_axes(ax, (6.4, 4.2))
    is_narrow = Panel.from_axes(ax).is_narrow
    _draw_regions(ax, x_axis, y_axis, probabilities, np.array(bounds), colors)
    row_indices = rng.permutation(table.row_count)[:_MAX_POINT_COUNT]
    if true_indices is None:
        point_styles = [style.SeriesStyle(style.BLACK)] * len(row_indices)
        edge_colors = ["white"]
        _draw_region_names(ax, x_axis, y_axis, probabilities.argmax(axis=1), classes)
    else:  # Smaller classes are outlined and drawn last, so that they stay visible.
        class_sizes = np.bincount(true_indices)[true_indices[row_indices]]
        row_indices = row_indices[np.argsort(-class_sizes, kind="stable")]
        point_styles = [styles[index] for index in true_indices[row_indices]]
        is_largest = true_indices[row_indices] == true_indices[row_indices[0]]
        edge_colors = np.where(is_largest, "white", "black").tolist()
    coordinates = x_axis.row_coordinates[row_indices], y_axis.row_coordinates[row_indices]
    point_colors, area = (
        [class_style.color for class_style in point_styles],
        13 if is_narrow else 20,
    )
    points = ax.scatter(*coordinates, area, point_colors, ec=edge_colors, lw=0.35, zorder=3)
    style.set_markers(points, point_styles)
    ax.set(xlim=x_axis.extent, ylim=y_axis.extent)
    region_sizes = np.bincount(probabilities.argmax(axis=1), minlength=len(classes))
    legend_count = _MAX_NARROW_LEGEND_CLASSES if is_narrow else _MAX_LEGEND_CLASSES
    entries = [
        LegendEntry(styles[index].build_marker_handle(), classes[index])
        for index in sorted(np.argsort(-region_sizes, kind="stable")[:legend_count])
    ]
    title = f"{len(entries)} of {len(classes):,} classes" if len(entries) < len(classes) else ""
    hatch = Patch(fill=False, hatch=_HATCH_PATTERN, edgecolor=_HATCH_COLOR, lw=0)
    entries.append(LegendEntry(hatch, f"{layout.format_credible_interval(ax, prob)}s overlap"))
    return layout.finish_axes(
        ax,
        format_label(x_axis.column, 50),
        format_label(y_axis.column, 50),
        entries,
        legend_title=title,
        row_labels=y_axis.values.tolist() if y_axis.is_categorical else None,
        column_labels=x_axis.values.tolist() if x_axis.is_categorical else None,
    )


def _to_pixels(values: np.ndarray, x_axis: _GridAxis, y_axis: _GridAxis) -> np.ndarray:
    """Arrange the grid's rows as an image."""
    return values[y_axis.value_indices[:, None] * len(x_axis.values) + x_axis.value_indices]


def _draw_region_names(
    ax: Axes, x_axis: _GridAxis, y_axis: _GridAxis, class_indices: np.ndarray, classes: np.ndarray
) -> None:
    """Write each class's name at the point that is farthest inside its region."""
    image, size = _to_pixels(class_indices, x_axis, y_axis), Panel.from_axes(ax).legend_size
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1.5}
    indices = np.unique(image)
    for index, name in zip(
        indices, fit_labels(classes[indices].tolist(), 8 * size, size), strict=True
    ):
        distances = distance_transform_edt(np.pad(image == index, 1))[1:-1, 1:-1]
        if distances.max() >= _MIN_NAMED_REGION_RADIUS:
            y, x = (np.array(np.unravel_index(distances.argmax(), image.shape)) + 0.5) / len(image)
            options: dict[str, Any] = {"ha": "center", "va": "center", "size": size, "bbox": box}
            set_literal_text([ax.text(x, y, name, transform=ax.transAxes, zorder=4, **options)])


def _draw_regions(
    ax: Axes,
    x_axis: _GridAxis,
    y_axis: _GridAxis,
    probabilities: np.ndarray,
    bounds: np.ndarray,
    colors: np.ndarray,
) -> None:
    """Draw the class regions, the hatching of overlapping intervals, and the class boundaries."""
    class_count, predicted_indices = len(colors), probabilities.argmax(axis=1)
    saturation = 0.3 * (probabilities.max(axis=1) * class_count - 1) / max(class_count - 1, 1)
    rgb_colors = np.array([to_rgb(color) for color in colors])[predicted_indices]
    grid_indices = _to_pixels(np.arange(len(probabilities)), x_axis, y_axis)
    image = (1 - saturation[:, None] * (1 - rgb_colors))[grid_indices]
    extent = (*x_axis.extent, *y_axis.extent)
    ax.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="nearest")

    coordinates = [np.linspace(*axis.extent, _PIXEL_COUNT) for axis in (x_axis, y_axis)]
    lower, upper = bounds
    is_predicted = np.arange(class_count) == predicted_indices[:, None]
    overlap = (np.where(is_predicted, 0, upper).max(axis=1) - lower[is_predicted])[grid_indices]
    if overlap.max() > 0:
        hatching = ax.contourf(
            *coordinates, overlap, levels=[0, 2], colors="none", hatches=[_HATCH_PATTERN]
        )
        hatching.set(edgecolor=_HATCH_COLOR, linewidth=0, hatch_linewidth=0.5)
    if np.ptp(predicted_indices):
        for index in np.unique(predicted_indices):
            margins = probabilities[:, index] - np.delete(probabilities, index, axis=1).max(axis=1)
            ax.contour(
                *coordinates, margins[grid_indices], levels=[0], colors=style.BLACK, linewidths=0.8
            )


def _select_columns(
    model: Predictor, columns: Sequence[Hashable] | None
) -> dict[Hashable, Component]:
    """Validate ``columns``, and return the component of each."""
    if (column_count := len(model.model_.schema.column_names)) > _MAX_COLUMN_COUNT:
        raise ValueError(
            f"model must have at most {_MAX_COLUMN_COUNT:,} columns; got {column_count:,}. "
            "Fit a model on the two columns to plot."
        )
    fitted_model = (model.conjugate_ if isinstance(model, CalibratedNB) else model).model_
    value_components = tuple(c for c in fitted_model.components if not is_indicator(c.info))
    fitted_model = replace(fitted_model, components=value_components)
    if columns is None:
        used_columns = {c for component in fitted_model.components for c in component.columns}
        columns = [column for column in model.model_.schema.column_names if column in used_columns]
    if isinstance(columns, str) or len(columns) != 2 or columns[0] == columns[1]:
        raise ValueError(
            f"columns must be two different columns; got {format_label(repr(columns), 60)}. "
            "Pass columns=(a, b)."
        )
    components = {column: fitted_model.get_component(column) for column in columns}
    for column, component in components.items():
        if component.info.is_text:
            raise ValueError(f"columns must be numeric or categorical; {column!r} is text.")
    return components


def _build_grid(model: Predictor, table: Table, x_axis: _GridAxis, y_axis: _GridAxis) -> Table:
    """Return every pair of axis values, with all other columns marginalized out."""
    missing_values = np.full(len(x_axis.values) * len(y_axis.values), np.nan)
    names = model.model_.schema.column_names
    if isinstance(model, SampledNB):  # A user's log_likelihood can read any column of X.
        names = [*names, *table.column_names]
    columns: dict[Hashable, Any] = dict.fromkeys(names, missing_values)
    columns[x_axis.column] = np.tile(x_axis.values, len(y_axis.values))
    columns[y_axis.column] = np.repeat(y_axis.values, len(x_axis.values))
    grid = model.align_input(pd.DataFrame(columns, copy=False))
    marginalize_indicators(grid, list(columns.keys() - {x_axis.column, y_axis.column}))
    return grid
