"""Simulated patients at hospitals that differ in mortality and in the calibration of one assay."""

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesnb import Hurdle, LogNormal, Poisson

FEATURES = {
    "lactate": LogNormal(),
    "crp": LogNormal(),
    "dose": Hurdle(LogNormal()),
    "admissions": Poisson(),
}
SITE_SIZES = 400, 300, 200, 150, 120, 100, 70, 50, 40, 30, 25, 15


def simulate_sites(seed: int = 0) -> pd.DataFrame:
    """Return each site's row count, true mortality, and the offset of its log CRP."""
    rng, count = np.random.default_rng(seed), len(SITE_SIZES)
    columns = {
        "row_count": SITE_SIZES,
        "mortality": expit(rng.normal(-2.2, 0.8, count)),
        "crp_offset": rng.normal(0, 0.7, count),
    }
    return pd.DataFrame(columns, pd.Index(list("ABCDEFGHIJKL"), name="site"))


def simulate_patients(sites: pd.DataFrame, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Return invented patients. Lactate is measured mostly in those who are very ill."""
    rng, rows = np.random.default_rng(seed), sites.loc[sites.index.repeat(sites["row_count"])]
    count = len(rows)
    died = rng.random(count) < rows["mortality"].to_numpy()
    is_measured = rng.random(count) < np.where(died, 0.8, 0.3)
    is_treated = rng.random(count) < np.where(died, 0.5, 0.15)
    grades = rng.binomial(3, np.where(died, 0.5, 0.3))
    columns = {
        "site": rows.index.to_numpy(),
        "age": rng.normal(60 + 8 * died, 12).round(),
        "lactate": np.where(is_measured, rng.lognormal(0.4 + 0.3 * died, 0.6), np.nan),
        "crp": rng.lognormal(2.2 + 1.0 * died + rows["crp_offset"].to_numpy(), 0.9),
        "dose": is_treated * rng.lognormal(0.7 + 0.5 * died, 0.8),
        "admissions": rng.poisson(0.7 + 0.6 * died),
        "nyha": np.array(["I", "II", "III", "IV"])[grades],
        "smoker": rng.random(count) < 0.25 + 0.15 * died,
    }
    return pd.DataFrame(columns), pd.Series(np.where(died, "died", "survived"), name="outcome")
