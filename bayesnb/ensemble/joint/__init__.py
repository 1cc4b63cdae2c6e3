"""Generative models that span columns, and their weights beside the views of single columns."""
