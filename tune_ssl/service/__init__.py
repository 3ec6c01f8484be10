"""Handing searches to a running cluster through Ray's Jobs API, and getting their results back."""
