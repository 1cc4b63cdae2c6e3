"""Rules on the package's source that the import contracts do not express."""

import ast
import importlib
from pathlib import Path

import pytest

import bayesnb
from bayesnb import Family

ROOT = Path(bayesnb.__file__).parent


@pytest.fixture(scope="module")
def syntax_trees():
    """Each module's syntax tree, by its dotted name."""
    return {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in ROOT.rglob("*.py")
    }


def iterate_imported_packages(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name.partition(".")[0] for alias in aliases)
            case ast.ImportFrom(module=name, level=0):
                yield name.partition(".")[0]


def iterate_subclasses(base):
    for subclass in base.__subclasses__():
        yield subclass
        yield from iterate_subclasses(subclass)


def find_type_tests(tree):
    """Return the names in `isinstance`, `issubclass`, identity and equality tests, and patterns."""
    operands = []
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id="isinstance" | "issubclass"), args=[_, classes]):
                operands.append(classes)
            case ast.Compare():
                operands += [n for n in (node.left, *node.comparators) if type(n) is not ast.Call]
            case ast.MatchClass(cls=operand) | ast.MatchValue(value=operand):
                operands.append(operand)
    nodes = (node for operand in operands for node in ast.walk(operand))
    return {getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes}


def test_only_kernels_import_numba_or_llvmlite(syntax_trees):
    subpackages = {
        module_name.split(".")[1]
        for module_name, tree in syntax_trees.items()
        if {"numba", "llvmlite"} & set(iterate_imported_packages(tree))
    }
    assert subpackages == {"_kernels"}


@pytest.mark.parametrize(
    "source",
    [
        "isinstance(family, int | Gaussian)",
        "issubclass(cls, (int, families.Gaussian))",
        "type(family) is Gaussian",
        "type(family) in (Gaussian, Poisson)",
        "match family:\n case Gaussian(): pass",
    ],
)
def test_type_tests_are_detected(source):
    assert "Gaussian" in find_type_tests(ast.parse(source))


def test_family_classes_are_tested_only_in_their_own_module(syntax_trees):
    importlib.import_module("bayesnb.ensemble.view_families")
    families = [cls for cls in iterate_subclasses(Family) if cls.__module__ in syntax_trees]
    assert {"Gaussian", "Text", "PooledGaussian"} <= {cls.__name__ for cls in families}
    names_by_module = {name: find_type_tests(tree) for name, tree in syntax_trees.items()}
    violations = [
        (module_name, cls.__name__)
        for module_name, names in names_by_module.items()
        for cls in families
        if cls.__name__ in names and cls.__module__ != module_name
    ]
    assert violations == []
