"""Planning a search and running it on Ray Tune."""
