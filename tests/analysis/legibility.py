"""Checks of a rendered figure's text."""

from itertools import combinations

from matplotlib.text import Text

MIN_FONT_SIZE = 5.5


def get_drawn_texts(figure):
    """Draw ``figure``, and return its visible texts with their bounding boxes."""
    figure.draw_without_rendering()
    hidden = set()
    for ax in [*figure.axes, *(child for parent in figure.axes for child in parent.child_axes)]:
        for axis in ax.xaxis, ax.yaxis:
            low, high = sorted(axis.get_view_interval())
            tolerance = 1e-9 * (high - low) * (axis.get_scale() != "log")
            ticks = [*axis.get_major_ticks(), *axis.get_minor_ticks()]
            drawn = [t for t in ticks if low - tolerance <= t.get_loc() <= high + tolerance]
            hidden |= set(axis.findobj(Text)) if not axis.get_visible() else set()
            hidden |= {text for t in ticks if t not in drawn for text in (t.label1, t.label2)}
    texts = [t for t in figure.findobj(Text) if t.get_visible() and t.get_text().strip()]
    return [(text, text.get_window_extent()) for text in dict.fromkeys(texts) if text not in hidden]


def find_layout_faults(ax):
    """Return descriptions of text that is clipped, too small or overlapping, and of tiny axes."""
    figure = ax.figure
    texts, bounds = get_drawn_texts(figure), figure.bbox.padded(1)
    faults = [f"small: {text}" for text, _ in texts if text.get_fontsize() < MIN_FONT_SIZE]
    faults += [f"clipped: {t}" for t, box in texts if bounds.count_contains(box.corners()) < 4]
    for (first, first_box), (second, second_box) in combinations(texts, 2):
        is_slanted = 45 in (first.get_rotation(), second.get_rotation())  # Boxes overstate these.
        if not is_slanted and first_box.padded(-0.8).overlaps(second_box.padded(-0.8)):
            faults.append(f"overlap: {first} and {second}")
    if min(ax.bbox.size / figure.bbox.size) < 0.3:
        faults.append(f"axes of {ax.bbox.size / figure.dpi} inches")
    return faults
