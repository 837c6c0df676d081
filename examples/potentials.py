"""Trains on the paper's two-dimensional potentials, and plots each one's paths in NAME.png.

python examples/potentials.py [NAME ...]
"""

import sys

import openmmdoob as doob
from openmmdoob.analysis.landscape import landscape

MUELLER_BROWN = """
    -200*exp(-(x-1)^2 - 10*y^2) - 100*exp(-x^2 - 10*(y-0.5)^2)
    - 170*exp(-6.5*(x+0.5)^2 + 11*(x+0.5)*(y-1.5) - 6.5*(y-1.5)^2)
    + 15*exp(0.7*(x+1)^2 + 0.6*(x+1)*(y-1) + 0.7*(y-1)^2)"""
MUELLER_BROWN_MINIMA = (-0.55828035, 1.44169), (0.62361133, 0.02804632)
TWO_CHANNELS = """
    x^6 + y^6 + 2*exp(-12*(x^2 + y^2))
    - exp(-12*((x+0.5)^2 + y^2)) - exp(-12*((x-0.5)^2 + y^2))"""
DOUBLE_WELL = "x^4 - 4*x^2 + y^2/2"
DOUBLE_WELL_MINIMA = (-(2**0.5), 0), (2**0.5, 0)

TRANSITIONS = {
    "mueller-brown": doob.Transition.from_expression(
        MUELLER_BROWN, *MUELLER_BROWN_MINIMA, noise=5, duration=0.0275, step_size=1e-4, radius=0.1
    ),
    "two-channels": doob.Transition.from_expression(
        TWO_CHANNELS, (-0.5, 0), (0.5, 0), noise=0.1, duration=1, step_size=1e-3, radius=0.1
    ),
    "double-well": doob.Transition.from_expression(
        DOUBLE_WELL, *DOUBLE_WELL_MINIMA, noise=1, duration=1, step_size=5e-4, radius=0.4
    ),
    "mueller-brown-inertial": doob.Transition.from_expression(
        MUELLER_BROWN,
        *MUELLER_BROWN_MINIMA,
        noise=2**0.5,
        duration=20,
        step_size=0.02,
        radius=0.1,
        order=2,
    ),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TRANSITIONS:
        model = doob.train(TRANSITIONS[name])
        samples = [doob.sample(model, 20, kind) for kind in ("gaussian", "guided")]
        landscape(model, samples, name).savefig(f"{name}.png")
        print(f"{name}\n{model.summary()}\n{samples[0].metrics}")
