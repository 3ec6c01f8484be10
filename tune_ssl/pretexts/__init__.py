"""Tasks that learn from unlabeled text, one to a file. Each is a `Pretext` around any encoder that suits it."""
