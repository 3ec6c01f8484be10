"""The study folder: its schemas, reading, and atomic writing. Nothing here needs torch or Ray."""
