"""Planning a search and running it on Ray Tune. No other folder imports Ray."""
