"""Posterior draws of a `FittedModel`, its PyMC model, and predictions from draws.

Only `pymc_model` and `nuts` import PyMC at module level, and they are imported on first use.
"""
