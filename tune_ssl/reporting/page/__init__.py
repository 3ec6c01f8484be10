"""Figures and the report's page, drawn from the numbers of `analysis`."""
