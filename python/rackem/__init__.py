"""A datacenter network emulator: a typed layer over the `rackem` command and its result files."""

from .command import Error, binary
from .labs import Lab, Node
from .policies import Coflow, Dispatcher, Endpoint, Placer, Policy, Scheduler, Traffic
from .results import Figure, Result, Study
from .running import compare, run

__all__ = [
    "Coflow",
    "Dispatcher",
    "Endpoint",
    "Error",
    "Figure",
    "Lab",
    "Node",
    "Placer",
    "Policy",
    "Result",
    "Scheduler",
    "Study",
    "Traffic",
    "binary",
    "compare",
    "run",
]
