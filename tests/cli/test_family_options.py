"""Options and priors in --set and --config."""

import shlex
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from bayesnb import (
    BayesianNB,
    Binned,
    Categorical,
    Gaussian,
    Hurdle,
    LogNormal,
    Poisson,
    Text,
    load,
)
from tests.families.test_text_options import generate_reviews

FIT = "fit penguins.csv -o model.bnb --plain -q"


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("island=text(analyzer=char, ngram_range=(1, 3))", Text(1, (1, 3), "char")),
        (
            "island=Text(presence=TRUE, vocabulary=[dream, 'a,b'])",
            Text(presence=True, vocabulary=["dream", "a,b"]),
        ),
        ("body_mass_g=binned(bins=[3e3, 4000.5], alpha=.5)", Binned([3000, 4000.5], 0.5)),
        (
            "island=text(stop_words=english, min_df=0.2, max_features=2)",
            Text(stop_words="english", min_df=0.2, max_features=2),
        ),
        ("island=text(stop_words=[10, true, none])", Text(stop_words=["10", "true", "none"])),
        ("island=text(stop_words=none, min_df=2)", Text(min_df=2)),
        ("body_mass_g=LogNormal()", LogNormal()),
        ("body_mass_g=hurdle(log_normal(kappa=2), beta=3)", Hurdle(LogNormal(kappa=2), beta=3)),
        ("body_mass_g=hurdle(poisson)", Hurdle(Poisson())),
        ("body_mass_g=gaussian(mean={Gentoo: 5000}, kappa=2)", Gaussian({"Gentoo": 5000}, 2)),
        ("year=categorical(alpha={2007: 5})", Categorical({2007: 5})),
        (
            "year=categorical(categories=[2007, 2008, 2009, 2010])",
            Categorical(1, range(2007, 2011)),
        ),
        ("sex=categorical(parent=Island, alpha=2)", Categorical(2, parent="island")),
    ],
)
def test_set_accepts_options(run_cli, argument, expected):
    run_cli(f"{FIT} -t species --set {shlex.quote(argument)}")
    assert load("model.bnb").features == {argument.partition("=")[0]: expected.validate_options()}


def test_prior_by_class_takes_the_type_of_the_labels(run_cli):
    prior = "mean={2007: 4000, 2009: 4100}, sd=800, prior_sample_size=5"
    run_cli(f"{FIT} -t year --set 'body_mass_g=gaussian({prior})'")
    expected = Gaussian.from_moments({2007: 4000, 2009: 4100}, 800, 5)
    assert load("model.bnb").features == {"body_mass_g": expected}


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("year=gaussian(kapa=1)", "must be among (mean, kappa, shape, scale)"),
        ("year=gaussian(kappa=-1)", "Gaussian.kappa must be a finite number > 0"),
        ("year=gaussian(kappa=1", "must continue with ',' or ')'; got nothing"),
        ("year=gaussian(kappa=1) x", "must continue with nothing"),
        ("year=gaussian(kappa=1, kappa=2)", "each option or key once"),
        ("year=binned(5)", "OPTION=VALUE"),
        ("year=hurdle", "missing a required argument: 'family'"),
        ("year=gaussian(mean={Emperor: 1})", "got 'Emperor'"),
        ("island=text(presence=no)", "true or false"),
        ("island=text(tokenizer=str.split)", "must be a Python function"),
        ("year=gaussian(mean=open(file=written, mode=w))", "must be a number"),
        ("year=gaussian(mean=" + "[" * 5000, "at most 8 levels"),
    ],
)
def test_invalid_option_is_an_input_error(run_cli, argument, message):
    assert message in run_cli(f"{FIT} -t species --set {shlex.quote(argument)}", code=1).err
    assert [path.name for path in Path().iterdir()] == ["penguins.csv"]


def test_streamed_vocabulary_selection_equals_one_fit(run_cli, small_chunks):
    X, y = generate_reviews(600)
    X.assign(label=y).to_csv("reviews.csv", index=False)
    family = "text(stop_words=english, min_df=0.02, max_features=40)"
    run_cli(f"fit reviews.csv -t label -o model.bnb --plain -q --set 'review={family}'")
    options = {"stop_words": "english", "min_df": 0.02, "max_features": 40}
    expected = BayesianNB(Text(**options)).fit(X, y)
    assert_frame_equal(load("model.bnb").table("review"), expected.table("review"))


def test_model_with_a_custom_tokenizer_is_an_input_error(run_cli, penguins):
    BayesianNB({"island": Text(tokenizer=str.split)}).fit(*penguins).save("model.bnb")
    message = " ".join(run_cli("predict model.bnb penguins.csv", code=1).err.split())
    assert "tokenizer 'str.split' for column 'island'" in message
    assert "the command line cannot run" in message


def test_config_file_and_precedence_of_set(run_cli):
    Path("families.toml").write_bytes(
        b"\xef\xbb\xbf[features]\r\n"
        b'"bill_length_mm,bill_depth_mm" = "binned(bins=4)"\r\n'
        b'sex = "categorical"\r\n'
        b'year = {family = "categorical", alpha = {Adelie = {2008 = 3}}}\r\n'
        b"[features.body_mass_g]\r\n"
        b'family = "hurdle"\r\n'
        b'nonzero = {family = "log_normal", kappa = 2}\r\n'
    )
    run_cli(f"{FIT} -t species --config families.toml --set bill_depth_mm=gaussian --drop sex")
    assert load("model.bnb").features == {
        "bill_depth_mm": Gaussian(),
        "bill_length_mm": Binned(4),
        "year": Categorical({"Adelie": {2008: 3}}),
        "body_mass_g": Hurdle(LogNormal(kappa=2)),
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[features]\nyear = gaussian", "line 2"),
        ("[feature]\nyear = 'gaussian'", "the table [features]"),
        ("[features]\nyear = {bins = 3}", "features.year must be a family"),
        ("[features]\nyaer = 'gaussian'", "Did you mean 'year'"),
    ],
)
def test_invalid_config_is_an_input_error(run_cli, content, message):
    Path("families.toml").write_text(content)
    assert message in run_cli(f"{FIT} -t species --config families.toml", code=1).err
