"""The command line's verbs as Python functions. Bad input raises `InputError`."""
