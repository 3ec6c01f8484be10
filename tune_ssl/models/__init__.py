"""Encoders and their heads. Each is defined once, for every device, and reads packed batches."""
