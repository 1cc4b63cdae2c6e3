"""Read and write the tables of the command line."""
