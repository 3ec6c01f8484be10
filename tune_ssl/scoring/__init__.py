"""Scores and their intervals, from a classifier's predictions. Nothing here needs torch or Ray."""
