"""Search spaces: their files, their axes, and the configurations that they name."""
