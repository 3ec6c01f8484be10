"""The one training loop, and the two ways to run its step: eagerly on a CPU, or as a CUDA graph."""
