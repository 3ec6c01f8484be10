"""What a setting brings in from outside: a user's own classes, files of word vectors, and published networks."""
