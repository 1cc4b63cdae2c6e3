"""The examples in the README and the manual of release 0.1.0 still run."""

from pathlib import Path

from tests import test_docs

RELEASED_PAGES = sorted(Path(__file__).with_name("examples").glob("*.md"))


def is_in_current_docs(released_page):
    """Return whether a current page, which `test_docs` runs, has all the examples in order."""
    released_examples = test_docs.EXAMPLE.findall(released_page.read_text())
    for page in test_docs.PAGES:
        remaining_examples = iter(test_docs.EXAMPLE.findall(page.read_text()))
        if all(example in remaining_examples for example in released_examples):
            return True
    return False


def test_released_examples_run(subtests, tmp_path_factory, monkeypatch):
    assert RELEASED_PAGES
    for page in RELEASED_PAGES:
        if not is_in_current_docs(page):
            with subtests.test(page.name):
                test_docs.test_examples_run(page, tmp_path_factory.mktemp(page.stem), monkeypatch)
