"""Fixation detection on one trial's samples, in NumPy."""

from gazezoo.features._detect.idt import DispersionDetector
from gazezoo.features._detect.ivt import VelocityDetector
from gazezoo.features._detect.trace import Fixations, sampling_period

Detector = DispersionDetector | VelocityDetector

__all__ = ["Detector", "DispersionDetector", "Fixations", "VelocityDetector", "sampling_period"]
