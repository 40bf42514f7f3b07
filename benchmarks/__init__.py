"""Comparisons between wirings (`python -m benchmarks.run`) and speed measurements (`benchmarks.speed`)."""

from benchmarks.arms import Arm
from benchmarks.task import Task, Variant

__all__ = ["Arm", "Task", "Variant"]
