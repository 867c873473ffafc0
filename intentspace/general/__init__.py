"""Pretraining of the shipped models: `python -m intentspace.general`."""
