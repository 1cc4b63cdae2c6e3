"""The commands' options and help."""

import argparse
from contextlib import suppress
from dataclasses import fields
from functools import partial
from typing import Any, NoReturn

import bayesnb
from bayesnb.cli.family_building import FAMILIES
from bayesnb.cli.io.base import FORMATS, QUOTE_STYLES, ReadOptions
from bayesnb.cli.io.parsing import expand_missing_tokens
from bayesnb.cli.settings import is_column_token
from bayesnb.cli.terminal import escape_control_characters

_FILE_HELP = "CSV, TSV, Parquet, xlsx, JSON Lines, ARFF, a directory of texts, or - for stdin"
_OUTPUT_HELP = ".csv, .parquet or .xlsx (default: standard output)"
_EXAMPLES = {
    "fit": [
        "bayesnb fit train.csv --target Survived --output model.bnb",
        "bayesnb fit train.csv -t Survived -o model.bnb --set Pclass=categorical --drop Ticket",
        "bayesnb fit reviews.csv -t stars -o model.bnb --set 'review=text(analyzer=char)'",
        "bayesnb fit visits.csv -t diagnosis -o model.bnb --groups patient",
        "bayesnb fit few.csv -t topic -o model.bnb --unlabeled many.csv",
        "bayesnb fit mail/ -o model.bnb     (mail/spam/*.txt and mail/ham/*.txt)",
        "gunzip -c big.csv.gz | bayesnb fit - -t label -o model.bnb --plain",
    ],
    "predict": [
        "bayesnb predict model.bnb new.csv --output predictions.csv",
        "bayesnb predict model.bnb new.xlsx --keep PassengerId,Name -o predictions.xlsx",
        "bayesnb predict model.bnb - < new.csv | head",
    ],
    "impute": [
        "bayesnb impute model.bnb incomplete.csv --output complete.csv",
        "bayesnb impute model.bnb train.csv --target Survived --draws 20 -o imputations.parquet",
    ],
    "simulate": [
        "bayesnb simulate model.bnb --rows 1000 --output simulated.csv",
        "bayesnb simulate model.bnb -n 10 --label spam --prior",
    ],
    "show": ["bayesnb show model.bnb", "bayesnb show model.bnb --column Age"],
    "compare": [
        "bayesnb compare train.csv --target Survived",
        "bayesnb compare clinic.csv -t outcome --groups site --report report.html",
        "bayesnb compare sales.csv -t returned --time date --weights amount --verbose",
        "bayesnb compare train.csv -t Survived --test test.csv --baseline --report report.html",
    ],
}


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        text = f"{self.prog}: error: {message}\nSee {self.prog} --help.\n"
        self.exit(2, escape_control_characters(text))


def build_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="bayesnb",
        description="Bayesian naive Bayes: class probabilities with their uncertainty.",
        **_build_epilog([examples[0] for examples in _EXAMPLES.values()]),
    )
    parser.add_argument("--version", action="version", version=f"bayesnb {bayesnb.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, summary, add_options in (
        ("fit", "fit a model to a table, and save it", _add_fit_options),
        ("predict", "write labels, probabilities and credible intervals", _add_predict_options),
        ("impute", "copy a table with its missing values filled in", _add_impute_options),
        ("simulate", "draw labelled rows from a saved model", _add_simulate_options),
        ("show", "describe a saved model", _add_show_options),
        ("compare", "score naive Bayes and baselines on held-out rows", _add_compare_options),
    ):
        description = f"{summary.capitalize()}."
        epilog = _build_epilog(_EXAMPLES[name])
        add_options(commands.add_parser(name, help=summary, description=description, **epilog))
    return parser


def build_read_options(arguments: argparse.Namespace) -> ReadOptions:
    names = [field.name for field in fields(ReadOptions) if field.name in arguments]
    values = {name: getattr(arguments, name) for name in names}
    file_tokens = [token for token in arguments.missing if not is_column_token(token)]
    values["missing"] = expand_missing_tokens(file_tokens)
    return ReadOptions(**values)


def _build_epilog(examples: list[str]) -> dict[str, Any]:
    epilog = "\n  ".join(["examples:", *examples])
    return {"epilog": epilog, "formatter_class": argparse.RawDescriptionHelpFormatter}


def _make_repeatable(metavar: str) -> dict[str, Any]:
    return {"action": "append", "default": [], "metavar": metavar}


def _parse_probability(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"must be a number between 0 and 1, such as 0.9; got {text!r}")


def _parse_integer(text: str, minimum: int) -> int:
    with suppress(ValueError):
        if int(text) >= minimum:
            return int(text)
    raise argparse.ArgumentTypeError(f"must be an integer >= {minimum}; got {text!r}")


def _make_integer(minimum: int) -> dict[str, Any]:
    return {"type": partial(_parse_integer, minimum=minimum), "metavar": "N"}


def _add_fit_options(parser: argparse.ArgumentParser) -> None:
    _add_training_options(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add(
        "--unlabeled",
        metavar="FILE",
        help="also learn from these rows, without their labels; the training file itself gives "
        "its rows that have no label",
    )
    add("--allow-unseen", action="store_true", help="accept mostly new categories in --unlabeled")
    add("--plain", action="store_true", help="fit the conjugate BayesianNB, not CalibratedNB")
    add("--no-dependence", action="store_true", help="model single columns only (purely additive)")
    _add_read_options(parser)


def _add_predict_options(parser: argparse.ArgumentParser) -> None:
    add, columns = parser.add_argument, _make_repeatable("COLUMNS")
    add("model", metavar="MODEL", help="a saved model")
    add("file", metavar="FILE", help=_FILE_HELP)
    add("-o", "--output", default="-", help=_OUTPUT_HELP)
    add("-k", "--keep", **columns, help="copy columns to the output: a,b or '*'")
    add("--prob", type=_parse_probability, default=0.9, help="credible level (default: 0.9)")
    add("--no-intervals", action="store_true", help="omit the credible intervals, which is faster")
    add("--columns", **columns, help="for a model fitted without column names: its columns")
    add("--allow-unseen", action="store_true", help="accept a column of mostly unseen categories")
    _add_read_options(parser)


def _add_impute_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a saved model")
    add("file", metavar="FILE", help=_FILE_HELP)
    add("-o", "--output", default="-", help=_OUTPUT_HELP)
    add("-t", "--target", metavar="COLUMN", help="condition on these labels (default: on none)")
    add("--draws", **_make_integer(1), help="write N random imputations (default: means and modes)")
    add("--seed", **_make_integer(0), default=0, help="the seed of --draws (default: 0)")
    add("--columns", **_make_repeatable("COLUMNS"), help="as for predict")
    add("--allow-unseen", action="store_true", help="accept a column of mostly unseen categories")
    _add_read_options(parser)


def _add_simulate_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a saved model")
    add("-n", "--rows", **_make_integer(0), default=100, help="the number of rows (default: 100)")
    add("-o", "--output", default="-", help=_OUTPUT_HELP)
    add("--label", metavar="CLASS", help="the class of every row (default: drawn for each)")
    add("--prior", action="store_true", help="draw from the prior predictive, not the posterior's")
    add("--seed", **_make_integer(0), default=0, help="the random seed (default: 0)")
    add("-q", "--quiet", action="store_true", help="show no progress")


def _add_show_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a saved model")
    parser.add_argument("--column", help="show this column's parameters")


def _add_compare_options(parser: argparse.ArgumentParser) -> None:
    _add_training_options(parser)
    add = parser.add_argument
    add("--test", metavar="FILE", help="score these rows (default: leave-one-out, or by --groups)")
    add("--cv", **_make_integer(2), help="refit every model on N folds, or N splits in --time")
    add(
        "--time",
        nargs="?",
        const=True,
        metavar="COLUMN",
        help="train on earlier rows and test on later ones, by a column of numbers or ISO dates, "
        "or without COLUMN in the file's order",
    )
    add("--weights", metavar="COLUMN", help="weight the rows, in fitting and in scoring")
    add("--positive-label", metavar="CLASS", help="the event class (default: the rarer of two)")
    add("--baseline", action="store_true", help="add all four baselines")
    add(
        "--baselines",
        **_make_repeatable("NAMES"),
        help="add some of logistic,knn,complement_nb,gradient_boosting",
    )
    add("-v", "--verbose", action="store_true", help="print all findings, tables and parameters")
    add("--report", metavar="PAGE", help="also write a self-contained HTML report")
    add("--allow-unseen", action="store_true", help="accept mostly unseen categories in --test")
    _add_read_options(parser)


def _add_training_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=_FILE_HELP)
    add("-t", "--target", metavar="COLUMN", help="the column to predict (not for a directory)")
    add(
        "--set",
        **_make_repeatable("COLUMNS=FAMILY"),
        help=f"set the family of columns (a,b or '*' for the rest): {', '.join(FAMILIES)}; "
        "options go in brackets, as in text(analyzer=char) or hurdle(log_normal); "
        "categorical:PARENT is conditional on another column",
    )
    add("--config", metavar="FILE", help="a TOML file of families; --set overrides it by column")
    add("--drop", **_make_repeatable("COLUMNS"), help="exclude columns: a,b")
    add("--groups", metavar="COLUMN", help="hold out rows with the same value together")
    add(
        "--missing-indicators",
        **_make_repeatable("COLUMNS"),
        help="columns whose missingness is evidence: a,b, '*', none, or auto (CalibratedNB's "
        "default: those with missing values)",
    )


def _add_read_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    group = parser.add_argument_group("reading the file (detected unless given)")
    add = group.add_argument
    add("--format", choices=FORMATS, help="the file format")
    add("--encoding", help="such as utf-8, utf-16, cp1252 or cp949")
    add("--delimiter", metavar="MARK", help="one character, tab, or whitespace (runs of spaces)")
    add("--quote", choices=QUOTE_STYLES, help="whether double quotes enclose cells")
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--header-row", type=int, metavar="N", help="the header's row; 0 numbers the columns")
    add("--footer-rows", type=int, metavar="N", help="skip the last N rows, such as totals")
    add("--sheet", help="a workbook's sheet, by name or number")
    add("--missing", **_make_repeatable("[COLUMNS=]TOKEN"), help="a token for a missing value")
    add = group.add_mutually_exclusive_group().add_argument
    add("--keep-case", action="store_true", help="treat Yes and yes as different values")
    add("--ignore-case", action="store_true", help="merge even AA, Aa and aa")
    add = group.add_mutually_exclusive_group().add_argument
    add("--keep-empty-rows", action="store_true", help="read a row of empty cells as a row")
    add("--skip-empty-rows", action="store_true", help="skip such rows, also in predict")
