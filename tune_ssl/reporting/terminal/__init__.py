"""What a search shows in a terminal, whether it was started there or from Python."""
