"""Numbers from a study's tables. Nothing here needs torch or Ray."""
