"""Comparisons between wirings (`python -m benchmarks.run`), and speed (`python -m benchmarks.speed`)."""
