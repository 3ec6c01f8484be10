"""Tasks that learn from unlabeled text. Each is a `Task`, built from an encoder and the settings that reach it."""
