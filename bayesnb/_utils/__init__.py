"""Helpers that know nothing about naive Bayes."""
