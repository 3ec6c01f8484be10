"""The studies of a folder, live in a browser."""
