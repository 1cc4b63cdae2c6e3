import pandas as pd
import pytest

from bayesnb.cli.io.base import ReadOptions
from bayesnb.cli.io.schema_inference import INFER, infer_schema
from bayesnb.cli.io.table import open_table


@pytest.fixture
def read_table(tmp_path):
    """Read a path, or text or bytes saved as `name`, with every column's type inferred."""

    def read_table(content, name="table.csv", label_column=None, **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / name
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_table(path, ReadOptions(**options)) as file:
            schema = infer_schema(file, dict.fromkeys(file.columns, INFER), label_column)
            frames = list(schema.read_frames())
            frame = pd.concat(frames).sort_index() if frames else pd.DataFrame(columns=file.columns)
            frame = frame.reset_index(drop=True)
            frame.attrs["notes"] = " ".join(file.get_notes())
            return frame

    return read_table
