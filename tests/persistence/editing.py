"""Read and write a model file's members, without the library's validation."""

import io
import json
import zipfile

import numpy as np


def read_members(path):
    """Return the parsed header, and the arrays by member name."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name != "model.json"]
        arrays = {name: np.load(io.BytesIO(archive.read(name))) for name in names}
        return json.loads(archive.read("model.json")), arrays


def write_members(path, header, arrays):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(header))
        for name, array in arrays.items():
            with archive.open(name, "w") as member:
                np.save(member, array)
