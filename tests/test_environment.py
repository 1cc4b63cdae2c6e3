"""bayesnb under Numba's settings, after an upgrade, in a container, and as a distribution."""

import ast
import importlib
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from scipy import sparse

import bayesnb
from bayesnb import (
    BayesianNB,
    Bernoulli,
    Binned,
    CalibratedNB,
    Categorical,
    Gaussian,
    Multinomial,
    MultivariateGaussian,
    Poisson,
    Text,
)
from bayesnb._utils import memory

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
GIB = 2**30
CALL_THREE_KERNELS = """
import numpy as np
from bayesnb._kernels import encoding, softmax
block, probabilities = np.zeros((1, 1)), np.empty((1, 2))
assert encoding.find_small_integers(block).sum() == 1
assert encoding.encode_integers(block, 0, np.array([[7]], np.int32)) == 7
softmax.normalize_logits(np.log([[3.0], [1.0]]), np.zeros(2), probabilities, False)
print(probabilities[0, 0])
"""


def run_python(code, directory=ROOT, **environment):
    """Run `code` in a process that imports bayesnb from `directory`, and return its stdout."""
    process = subprocess.run(
        [sys.executable, "-c", code],
        cwd=directory,
        env=os.environ | environment | {"PYTHONPATH": str(directory)},
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def test_version_is_available_without_importing_dependencies():
    code = "import bayesnb, sys; print(bayesnb.__version__, 'numpy' in sys.modules)"
    assert re.fullmatch(r"\d+\.\d+\.\d+\S* False\n", run_python(code))


def test_imports_and_exact_draws_do_not_load_optional_features():
    code = """
import sys
import bayesnb.analysis
from bayesnb import *
libraries = {"pymc", "pytensor", "arviz", "matplotlib"}
others = {"dask", "jinja2", "sklearn.linear_model", "sklearn.neighbors"}
print((libraries | others) & set(sys.modules))
BayesianNB().fit([[0.0], [1.0], [3.0]], [0, 1, 1]).sample(draws=5)
print(libraries & set(sys.modules))
"""
    assert run_python(code) == "set()\nset()\n"


def test_python_version_is_consistent():
    version = (ROOT / ".python-version").read_text().strip()
    assert PROJECT["requires-python"] == f">={version}"
    assert f"Programming Language :: Python :: {version}" in PROJECT["classifiers"]


def test_imports_equal_declared_dependencies():
    module_names = set()
    for path in (ROOT / "bayesnb").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(names=aliases):
                    module_names.update(alias.name.partition(".")[0] for alias in aliases)
                case ast.ImportFrom(module=name, level=0):
                    module_names.add(name.partition(".")[0])
    distributions = packages_distributions()
    imported = {
        canonicalize_name(distributions[name][0])
        for name in module_names - sys.stdlib_module_names - {"bayesnb"}
    }
    declared = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dask"]
    requirements = [Requirement(line) for line in declared]
    # PyMC and xarray import these backends.
    backends = {"nutpie", "h5netcdf", "h5py"}
    assert {canonicalize_name(item.name) for item in requirements} == imported | backends
    assert [item.name for item in requirements if ">=" not in str(item.specifier)] == []


def test_kernel_cache_survives_upgrade_corruption_and_io_errors(tmp_path):
    package, cache_directory = tmp_path / "bayesnb", tmp_path / "cache"
    shutil.copytree(ROOT / "bayesnb", package, ignore=shutil.ignore_patterns("*.nb[ci]"))

    def predict():
        return float(run_python(CALL_THREE_KERNELS, tmp_path, NUMBA_CACHE_DIR=str(cache_directory)))

    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in cache_directory.rglob("*.nb[ci]")}

    assert predict() == pytest.approx(0.75)
    modification_times = get_modification_times()
    assert len(modification_times) >= 3
    assert predict() == pytest.approx(0.75)
    assert get_modification_times() == modification_times

    # An upgrade changes only a helper that is inlined into a kernel in another file.
    special = package / "_kernels/special.py"
    source = special.read_text()
    special.write_text(f"{source}\n\n@compile_inline\ndef exp(x):\n    return full(1.0)\n")
    assert predict() == pytest.approx(0.5)
    special.write_text(source)

    truncated, corrupt, *inaccessible = modification_times
    truncated.write_bytes(truncated.read_bytes()[:20])
    corrupt.write_bytes(corrupt.read_bytes().replace(b"ELF", b"XXX"))
    for path in inaccessible:  # Unlike permissions, this also stops root from reading and writing.
        path.unlink()
        path.mkdir()
    assert predict() == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("dependency", "expression"),
    [
        ("VALUE = {}", "VALUE"),
        ("VALUE = {}", "dependency.VALUE"),
        ("VALUE = np.array([{}])", "VALUE[0]"),
        ("VALUE = compile_inline(lambda: {})", "VALUE()"),
        ("INNER = {}\nVALUE = compile_inline(lambda: INNER)", "VALUE()"),
        ("VALUE = compile_inline(lambda x={}: x)", "VALUE()"),
    ],
)
def test_kernel_cache_covers_other_modules(dependency, expression, tmp_path, monkeypatch):
    monkeypatch.setattr(bayesnb, "__path__", [*bayesnb.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    header = "import numpy as np\nfrom bayesnb._kernels.jit import compile_inline, compile_kernel\n"
    (tmp_path / "caller.py").write_text(
        f"{header}from bayesnb import dependency\nfrom bayesnb.dependency import VALUE\n"
        f"@compile_kernel\ndef get_value():\n    return {expression}\n"
    )
    for value, expected_hit_count in (1, 0), (1, 1), (2, 0):
        (tmp_path / "dependency.py").write_text(header + dependency.format(value))
        importlib.invalidate_caches()
        get_value = importlib.import_module("bayesnb.caller").get_value
        actual = get_value()
        for name in "caller", "dependency":
            del sys.modules[f"bayesnb.{name}"], vars(bayesnb)[name]
        assert (actual, get_value.stats.cache_hits.total()) == (value, expected_hit_count)


def compute_results():
    """Return {name: array} from both estimators, every family, and dense and sparse input."""
    rng = np.random.default_rng(0)
    y = np.arange(30) % 3
    counts = rng.poisson(1 + 2 * np.eye(3, 9)[y])
    words = np.array(["red", "green", "café", "味道", "tall"])
    texts = [" ".join(words[rng.integers(3, size=4) + label]) for label in y]
    frame = pd.DataFrame(
        {
            "number": np.where(rng.random(30) < 0.2, np.nan, rng.normal(y)),
            "float32": rng.normal(y).astype(np.float32),
            "flag": counts[:, 0] > 1,
            "category": words[counts[:, 1] % 3],
            "poisson": counts[:, 2],
            "binned": rng.normal(y),
            "text": texts,
            "presence": texts,
        }
    )
    features = {
        "poisson": Poisson(),
        "binned": Binned(3),
        "text": Text(ngram_range=(1, 2)),
        "presence": Text(analyzer="char", presence=True),
    }
    cases = [(estimator(features), frame) for estimator in (BayesianNB, CalibratedNB)]
    cases += [
        (BayesianNB(family), X)
        for family in (Gaussian(), Bernoulli(), Categorical(), Poisson(), Binned(3), Multinomial())
        for X in (counts * 1.0, sparse.csr_array(counts * 1.0))
    ]
    cases += [(BayesianNB(MultivariateGaussian()), counts[:, :3] * 1.0)]
    narrow_counts = sparse.csr_array((20 * counts).astype(np.uint8))
    cases += [(BayesianNB(Multinomial()), narrow_counts)]

    results = {}
    for index, (model, X) in enumerate(cases):
        model.fit(X, y)
        results[f"{index} loo"] = model.loo_proba(X, y)
        results[f"{index} interval"] = np.array(model.predict_interval(X[:2]))
        for estimate in "mle", "predictive":
            results[f"{index} {estimate}"] = model.predict_proba(X, estimate)
    results["no known words"] = BayesianNB(Text()).fit(texts, y).predict_proba(["", "unknown"])
    return results


def test_results_are_equal_with_jit_disabled(tmp_path):
    path = tmp_path / "results.npz"
    code = (
        "from tests.test_environment import compute_results, np\n"
        f"np.savez({str(path)!r}, **compute_results())"
    )
    run_python(code, NUMBA_DISABLE_JIT="1")
    with np.load(path) as actual:
        for name, expected in compute_results().items():
            assert_allclose(actual[name], expected, rtol=0, atol=1e-7, err_msg=name)


@pytest.fixture
def mock_cgroup(tmp_path, monkeypatch):
    """Return a function that writes mock versions of /proc/self/cgroup and /sys/fs/cgroup."""
    monkeypatch.setattr(memory, "PROCESS_CGROUP_PATH", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)

    def write_files(membership, contents):
        for name, content in {"cgroup": membership, **contents}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write_files


def request_draws():
    """Request 0.08 GB of draws and temporary arrays."""
    model = BayesianNB().fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1])
    return model.predict_draws(np.ones((2500, 1)), draws=1000)


@pytest.mark.parametrize(
    ("membership", "contents"),
    [
        pytest.param("0::/", {"memory.max": 5 * 10**7}, id="v2"),
        pytest.param("0::/", {"memory.max": GIB, "memory.current": GIB - 5 * 10**7}, id="v2_usage"),
        pytest.param(
            "0::/pod/job",
            {"pod/job/memory.max": "max", "pod/memory.max": 5 * 10**7},
            id="v2_parent",
        ),
        pytest.param(
            "5:cpu:/\n4:memory:/job\n0::/",
            {
                "memory/job/memory.limit_in_bytes": GIB,
                "memory/job/memory.usage_in_bytes": GIB - 5 * 10**7,
            },
            id="v1",
        ),
        pytest.param(
            "4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 5 * 10**7}, id="v1_mounted"
        ),
    ],
)
def test_cgroup_limit_raises_memory_error(membership, contents, mock_cgroup):
    mock_cgroup(membership, contents)
    with pytest.raises(MemoryError, match=r"0\.05 GB are available"):
        request_draws()


@pytest.mark.parametrize(
    ("membership", "contents"),
    [
        pytest.param("", {}, id="no_cgroup"),
        pytest.param("0::/", {"memory.max": "max", "memory.current": GIB}, id="v2_unlimited"),
        pytest.param("0::/job", {"other/memory.max": 1}, id="v2_other_cgroup"),
        pytest.param(
            "0::/",
            {"memory.max": GIB, "memory.current": GIB, "memory.stat": f"inactive_file {GIB // 2}"},
            id="v2_page_cache",
        ),
        pytest.param(
            "4:memory:/",
            {
                "memory/memory.limit_in_bytes": GIB,
                "memory/memory.usage_in_bytes": GIB,
                "memory/memory.stat": f"rss 1\ntotal_active_file {GIB // 2}",
            },
            id="v1_page_cache",
        ),
    ],
)
def test_request_within_cgroup_limit_succeeds(membership, contents, mock_cgroup):
    mock_cgroup(membership, contents)
    assert request_draws().shape == (1000, 2500, 2)
