"""From labeled and unlabeled text to the arrays that a trial trains on."""
