"""Input validation, and the tables and arrays that the rest of the package reads."""
