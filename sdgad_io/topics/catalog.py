"""The names that the rest of the project takes from this folder."""

from sdgad_io.topics.checks import check_topics, find_shape, require_inputs, require_topics
from sdgad_io.topics.configs import TOMBSTONES_KEPT_MS
from sdgad_io.topics.creation import create_topics, plan_topics
from sdgad_io.topics.names import Shape, Topics

__all__ = [
    "TOMBSTONES_KEPT_MS",
    "Shape",
    "Topics",
    "check_topics",
    "create_topics",
    "find_shape",
    "plan_topics",
    "require_inputs",
    "require_topics",
]
