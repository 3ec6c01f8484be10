"""Stages, the arms that they form, their cache, and the runner that trains them."""
