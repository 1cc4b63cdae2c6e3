"""The zip archive: a JSON header and NumPy arrays, within limits on their size."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from bayesnb._utils.atomic_write import PathLike, atomic_write
from bayesnb._utils.memory import check_available_memory
from bayesnb._utils.records import Arrays, ModelFormatError

MAX_UNPACKED_BYTES = 16 * 2**30
_HEADER_NAME = "model.json"
_JSON_EXPANSION = 12  # Python objects take up to this many times their JSON text.


def write_archive(path: PathLike, header: dict[str, Any], members: Arrays) -> None:
    header_bytes = json.dumps(header).encode()
    _validate_size(path, len(header_bytes) + sum(array.nbytes + 256 for array in members.values()))
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, True, 1) as archive,
    ):
        with archive.open(_HEADER_NAME, "w", force_zip64=True) as member:
            member.write(header_bytes)
        for name, array in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_archive(path: PathLike) -> tuple[Any, Arrays]:
    """Return the parsed header and the arrays by member name."""
    with Path(path).open("rb") as file:
        # Only library code runs in these blocks, and damaged bytes can make it raise anything.
        try:
            archive = zipfile.ZipFile(file)
            header_size = archive.getinfo(_HEADER_NAME).file_size
        except Exception as error:
            raise ModelFormatError(f"{type(error).__name__}: {error!s:.200}") from error
        with archive:
            size = sum(member.file_size for member in archive.infolist())
            _validate_size(path, size)
            try:
                check_available_memory(size + _JSON_EXPANSION * header_size, str(path), "")
            except MemoryError as error:
                raise ValueError(str(error).strip()) from None
            try:
                names = (name for name in archive.namelist() if name.endswith(".npy"))
                members = {name: _read_array(archive, name) for name in names}
                return json.loads(archive.read(_HEADER_NAME)), members
            except Exception as error:
                raise ModelFormatError(f"{type(error).__name__}: {error!s:.200}") from error


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # Reaching the end is also what verifies the checksum.
            raise ValueError(f"{name} is longer than its header says")
    return array


def _validate_size(path: PathLike, byte_count: int) -> None:
    if byte_count > MAX_UNPACKED_BYTES:
        raise ValueError(
            f"{path} must unpack to at most {MAX_UNPACKED_BYTES / 2**30:.0f} GiB; it would unpack "
            f"to {byte_count / 2**30:,.1f} GiB."
        )
