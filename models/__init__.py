"""Case studies: data, families, priors and results. Run one as `python -m models.titanic`."""
