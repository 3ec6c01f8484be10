"""What to run: settings, the catalog of models and pretexts, and search spaces."""
