"""The three stages of a trial, their cache, and the pair of arms that they make."""
