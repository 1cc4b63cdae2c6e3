"""Background threads must not change what is written, or when an error is reported."""

import threading

import pytest

from bayesnb._utils.parallel import limit_threads
from bayesnb.cli.io import base, delimited
from bayesnb.cli.io.base import InputError, ReadOptions
from bayesnb.cli.io.conversion import FrameConverter
from bayesnb.cli.io.table import open_table
from bayesnb.cli.io.writers import open_writer

LINES = ['"x","name"', *(f'{index}.5,"row {index}"' for index in range(400))]


@pytest.fixture(params=[1, 2], autouse=True)
def thread_count(request, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 512)
    monkeypatch.setattr(base, "MAX_CHUNK_CELL_COUNT", 100)
    with limit_threads(request.param):
        yield
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("bayesnb")]


def read_frames(file):
    converter = FrameConverter(file, {"x": "number", "name": "text"}, {})
    return (frame for frame, _ in converter.read_frames())


def copy_table(directory, lines):
    (directory / "input.csv").write_text("\n".join(lines))
    with (
        open_writer(directory / "output.csv") as writer,
        open_table(directory / "input.csv", ReadOptions()) as file,
    ):
        for frame in read_frames(file):
            writer.write_frame(frame)


def test_chunks_are_written_in_order(tmp_path):
    copy_table(tmp_path, LINES)
    assert (tmp_path / "output.csv").read_text().splitlines() == LINES


@pytest.mark.parametrize(
    ("line", "message"), [("oops,a", "line 301, 'oops' is not a number"), ("1,a,b", "Line 301")]
)
def test_late_error_names_its_line_and_leaves_no_output(tmp_path, line, message):
    with pytest.raises(InputError, match=f"input.csv: .*{message}"):
        copy_table(tmp_path, [*LINES[:300], line, *LINES[300:]])
    assert [path.name for path in tmp_path.iterdir()] == ["input.csv"]


def test_closing_the_file_ends_an_unfinished_pass(tmp_path):
    (tmp_path / "input.csv").write_text("\n".join(LINES))
    with open_table(tmp_path / "input.csv", ReadOptions()) as file:
        frames = read_frames(file)
        assert next(frames)["x"].iloc[0] == 0.5
    assert not any("reader" in thread.name for thread in threading.enumerate())
