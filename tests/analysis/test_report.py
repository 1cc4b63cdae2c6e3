import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from html import escape, unescape
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats
from sklearn.svm import LinearSVC

from bayesnb import compare
from bayesnb.analysis.report import page as page_module
from bayesnb.analysis.report.score_sections import build_score_sections
from bayesnb.analysis.report.verdict import plot_log_losses
from bayesnb.plots.selection import select_estimates
from tests.analysis.test_plots import get_forest_values

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PROBE = """<script>
addEventListener("load", () => parent.document.body.dataset.probe = JSON.stringify({
    title: document.title,
    widths: [...document.images].map(image => image.naturalWidth && image.width),
    scripts: document.scripts.length,
    overflow: document.documentElement.scrollWidth > 375 || innerWidth != 375,
    text: document.body.innerText,
}))</script>"""


class TagCollector(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags = []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))


@pytest.fixture(scope="module")
def report(special_character_data, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("report")
    result = compare(*special_character_data, baselines={"<b>knn</b>": "knn"})
    result.to_html(tmp_path / "report.html", title="A <title>")
    return result, (tmp_path / "report.html").read_text("utf-8")


def test_report_starts_with_verdict_and_escapes_labels(report):
    result, page = report
    opening = unescape(page[: page.index("<img")])
    assert all(sentence in opening for sentence in [*result.verdict, result.validation])
    assert not any(sentence in opening for sentence in result.notes)
    assert all(f"{loss:.4f}" in page for loss in result.scores["log_loss"])
    assert "Choice of estimator" in page and escape("<img src=x onerror=alert(1)>") in page
    tags = TagCollector(page).tags
    assert not {"script", "link", "b", "i", "iframe"} & {tag for tag, _ in tags}
    assert all(attrs["href"].startswith("#") for _, attrs in tags if "href" in attrs)
    images = [attrs["src"].split(",") for tag, attrs in tags if tag == "img"]
    assert len(images) == 11 and {kind for kind, _ in images} == {"data:image/svg+xml;base64"}
    svg_text = "".join(
        "".join(ElementTree.fromstring(b64decode(svg)).itertext()) for _, svg in images
    )
    assert "$x^$" in svg_text and "긴 이름" in svg_text
    assert not pyplot.get_fignums()


def test_sections_without_probabilities_or_a_second_class(mixed_data):
    X, y = mixed_data[0], mixed_data[1] == "a"
    result = compare(X, y, X[~y], y[~y], baselines=[LinearSVC()], calibrated=False)
    discrimination, calibration, *_ = build_score_sections(result)
    assert not discrimination.images and "no ROC curve" in discrimination.findings[0]
    assert len(calibration.images) == 1


def test_verdict_figure_shows_paired_intervals(mixed_data):
    result = compare(*mixed_data, calibrated=False)
    styles = select_estimates(result, None, result.model_names)
    ax = plot_log_losses(result, styles, Figure().subplots())
    is_true = pd.get_dummies(mixed_data[1]).to_numpy()
    losses, prior_losses = (
        -np.log(result.probabilities(name).to_numpy()[is_true])
        for name in ("predictive", "class_prior")
    )
    bounds = np.array(stats.ttest_rel(losses, prior_losses).confidence_interval())
    expected = [losses.mean(), *bounds + prior_losses.mean()]
    np.testing.assert_allclose(get_forest_values(ax), [expected])
    assert ax.lines[0].get_xdata()[0] == pytest.approx(prior_losses.mean())


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
def test_chromium_renders_at_phone_width_and_runs_no_injected_script(report, tmp_path):
    # Removing the content security policy tests the escaping alone, and lets the probe run.
    page = re.sub(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", report[1])
    # The page is in a frame, because a window cannot be as narrow as a phone.
    source = escape(page.replace("</body>", f"{PROBE}</body>"))
    frame = f'<meta charset="utf-8"><body><iframe width="375" srcdoc="{source}"></iframe>'
    (path := tmp_path / "probed.html").write_text(frame, "utf-8")
    sandbox_flags = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [
        CHROMIUM,
        *FLAGS,
        *sandbox_flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
    ]
    dom = subprocess.run([*command, path.as_uri()], capture_output=True, check=True, timeout=120)
    page_state = json.loads(dict(TagCollector(dom.stdout.decode()).tags)["body"]["data-probe"])
    assert (page_state["title"], page_state["scripts"], page_state["overflow"]) == (
        "A <title>",
        1,
        False,
    )
    assert len(page_state["widths"]) == 11 and min(page_state["widths"]) > 320
    assert "<script>document.title='run'</script>" in page_state["text"]


def test_failure_preserves_existing_report(mixed_data, tmp_path, monkeypatch):
    result, path = compare(*mixed_data, calibrated=False), tmp_path / "report.html"
    path.write_text("earlier")
    monkeypatch.setattr(page_module, "build_score_sections", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        result.to_html(path)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]
    with pytest.raises(FileNotFoundError, match="absent"):
        result.to_html(tmp_path / "absent" / "report.html")
