"""A trained classifier on its own: saved, loaded, and labeling texts. Nothing here needs Ray."""
