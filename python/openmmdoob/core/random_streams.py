"""The independent random streams that one seed provides."""

from enum import IntEnum


class RandomStream(IntEnum):
    """Different streams give independent noise from the same seed. Their values are fixed."""

    PATHS = 0
    CHANNELS = 1
    THERMALIZATION = 2
    THERMAL_FLUCTUATIONS = 3
    START_POSITIONS = 4
    ROLLOUTS = 5
    INITIAL_CONFIGURATIONS = 6
    QUADRATURE = 7
    NETWORK = 8
    EXACT = 9
    COMMITTOR = 10
    STEERED_MD = 11
    REPLICAS = 12
