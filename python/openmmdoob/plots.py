"""The report's plots. Each function returns a Matplotlib figure, which a notebook displays."""

from .analysis.curves import plot_channels as channels
from .analysis.curves import plot_rate as rate
from .analysis.curves import plot_training as training
from .analysis.density import plot_density as density
from .analysis.time_series import plot_energy as energy
from .analysis.time_series import plot_structure as structure

__all__ = ["channels", "density", "energy", "rate", "structure", "training"]
