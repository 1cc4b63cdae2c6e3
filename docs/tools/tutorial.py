"""Run the tutorial's code in an empty directory, and write its output and figures into the manual.

A code block's output is the `text` block that follows it. Each call of `plt.show` gives the next
image of the page. With --check, nothing is written, and output that differs is an error. This file
imports nothing from the checkout, so it also tests an installed wheel.
"""

import argparse
import contextlib
import io
import math
import re
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import matplotlib
from matplotlib import pyplot as plt
from PIL import Image

PAGE_PATH = Path(__file__).resolve().parents[1] / "tutorial.md"
EXAMPLE = re.compile(
    r"^```(?P<language>python|console)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
IMAGE_PATH = re.compile(r"!\[[^]]*\]\((.*?)\)")
NUMBER = re.compile(r"(-?\d+\.\d+)")
DOTS_PER_INCH, PALETTE_SIZE = 120, 128


def run_example(language: str, code: str, namespace: dict[str, Any]) -> str:
    """Return what the code prints. A warning is an error."""
    if language == "console":
        commands = "\n".join(re.findall(r"^\$ (.*)", code, re.MULTILINE))
        return subprocess.check_output(["bash", "-e", "-c", commands], text=True)
    with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        exec(compile(code, str(PAGE_PATH), "exec"), namespace)
    return re.sub(r" +$", "", output.getvalue(), flags=re.MULTILINE)


def render_current_figure() -> Image.Image:
    """Close the current figure, and return it with a palette, which makes its file small."""
    plt.savefig(buffer := io.BytesIO(), format="png", dpi=DOTS_PER_INCH)
    plt.close()
    return Image.open(buffer).convert("RGB").quantize(PALETTE_SIZE, Image.Quantize.MAXCOVERAGE)


def render_page(text: str) -> tuple[str, list[Image.Image]]:
    """Return `text` with the current output of its examples, and their figures."""
    namespace: dict[str, Any] = {}
    images: list[Image.Image] = []

    def replace_output(match: re.Match[str]) -> str:
        output = run_example(match["language"], match["code"], namespace)
        if match["output"] is None:
            return match[0]
        return text[match.start() : match.start("output")] + output + "```\n"

    matplotlib.use("agg")
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.chdir(directory),
        mock.patch.object(plt, "show", lambda: images.append(render_current_figure())),
    ):
        return EXAMPLE.sub(replace_output, text), images


def find_difference(actual: str, expected: str) -> str | None:
    """Describe the first difference, other than in white space or within a number's tolerance."""
    actual_parts, expected_parts = (NUMBER.split(text) for text in (actual, expected))
    for index, (left, right) in enumerate(zip(actual_parts, expected_parts, strict=False)):
        if index % 2:
            # Another processor or library version can change the last digit.
            tolerance = 1.5 * 10.0 ** -min(len(right.partition(".")[2]), 2)
            if not math.isclose(float(left), float(right), rel_tol=0.02, abs_tol=tolerance):
                return f"expected {right}; got {left}"
        elif left.split() != right.split():
            return f"expected {right[:500]!r}; got {left[:500]!r}"
    return None if len(actual_parts) == len(expected_parts) else "the lengths differ"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare, and write nothing")
    is_check = parser.parse_args().check
    stored_text = PAGE_PATH.read_text(encoding="utf-8")
    text, images = render_page(stored_text)
    images_by_path = dict(zip(IMAGE_PATH.findall(text), images, strict=True))
    if not is_check:
        PAGE_PATH.write_text(text, encoding="utf-8")
        for path, image in images_by_path.items():
            (PAGE_PATH.parent / path).parent.mkdir(exist_ok=True)
            image.save(PAGE_PATH.parent / path, optimize=True)
    elif difference := find_difference(text, stored_text):
        raise SystemExit(f"The tutorial's output is outdated: {difference}. Run `make tutorial`.")


if __name__ == "__main__":
    main()
