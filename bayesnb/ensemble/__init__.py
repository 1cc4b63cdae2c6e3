"""`CalibratedNB`: a log-linear pool of components, weighted by their held-out log densities."""
