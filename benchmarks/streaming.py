"""Time and peak memory of `bayesnb fit` and `bayesnb predict` on files of 20 mixed columns.

python benchmarks/streaming.py                     # 1 and 10 million rows; needs 4 GB of disk
python benchmarks/streaming.py --rows 100000 --plain
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BLOCK_ROW_COUNT, WARMUP_ROW_COUNT = 100_000, 2_000


def write_table(path: Path, row_count: int) -> None:
    """Write 12 floats (one with nulls), 2 counts, a boolean, 4 categoricals, a text, 3 classes."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv
    import pyarrow.parquet

    rng = np.random.default_rng(0)

    def format_codes(prefix: str, codes: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise(prefix, pa.array(codes).cast(pa.string()), "")

    def sample_block(size: int) -> pa.Table:
        y = rng.integers(3, size=size)
        columns = {f"x{j}": rng.normal(0.03 * j * y, 1).round(3) for j in range(12)}
        columns["x0"] = pa.array(columns["x0"], mask=rng.random(size) < 0.1)
        columns |= {f"count{j}": rng.poisson(3 + 0.3 * y) for j in range(2)}
        columns["flag"] = rng.random(size) < 0.3 + 0.1 * y
        for category_count in 3, 10, 50, 1000:
            columns[f"kind{category_count}"] = format_codes(
                "k", rng.integers(category_count, size=size) + y
            )
        words = (format_codes("w", rng.zipf(1.3, size) % 20_000 + (y == j)) for j in range(6))
        columns["remark"] = pc.binary_join_element_wise(*words, " ")
        return pa.table(columns | {"label": format_codes("class", y)})

    writer_class = (
        pyarrow.parquet.ParquetWriter if path.suffix == ".parquet" else pyarrow.csv.CSVWriter
    )
    with writer_class(str(path), sample_block(1).schema) as writer:
        for start in range(0, row_count, BLOCK_ROW_COUNT):
            writer.write_table(sample_block(min(BLOCK_ROW_COUNT, row_count - start)))


def measure_command(*arguments: object) -> tuple[float, float]:
    """Return the seconds and the peak resident megabytes of one command."""
    command = [sys.executable, "-m", "bayesnb", *map(str, arguments), "--quiet"]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} exited with status {process.returncode}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start_time, usage.ru_maxrss * bytes_per_unit / 1e6


def benchmark_commands(
    row_count: int, arguments: argparse.Namespace
) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory(dir=arguments.directory) as directory:
        table, model = Path(directory, f"table.{arguments.format}"), Path(directory, "model.bnb")
        # A child's peak memory starts from its parent's, so this process must stay small.
        writer = multiprocessing.Process(target=write_table, args=(table, row_count))
        writer.start()
        writer.join()
        plain = ["--plain"] * arguments.plain
        return {
            "fit": measure_command("fit", table, "--target", "label", "--output", model, *plain),
            "predict": measure_command(
                "predict", model, table, "--output", table.with_stem("predictions")
            ),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--plain", action="store_true", help="fit BayesianNB, not CalibratedNB")
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--directory", help="parent of the temporary directory for the files")
    arguments = parser.parse_args()
    benchmark_commands(WARMUP_ROW_COUNT, arguments)  # Compiles the kernels, if they are not cached.
    print("| Command | Rows | Seconds | Relative to the first size | Peak MB |")
    print("|---|--:|--:|--:|--:|")
    first_seconds: dict[str, float] = {}
    for row_count in arguments.rows:
        for command, (seconds, peak_mb) in benchmark_commands(row_count, arguments).items():
            ratio = seconds / first_seconds.setdefault(command, seconds)
            row = f"| {command} | {row_count:,} | {seconds:.1f} | {ratio:.1f} | {peak_mb:,.0f} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
