"""The report's statement of what a path ensemble represents, and its warnings."""

from dataclasses import dataclass

from ..sampling.paths import PathEnsemble
from .views import create_view

# By kind of path.
_HEADLINES = {
    "guided": "Steered paths. They show a mechanism, but not its probability or its rate.",
    "gaussian": "The model's approximation. These are not trajectories of the System.",
    "exact": "Transition paths of the unbiased dynamics. Averages over them are physical.",
}
_UNCONVERGED_HEADLINE = "Unbiased transition paths, but not converged. Averages are unreliable."
_USAGE_NOTES = {
    "guided": "They follow the System's dynamics plus the model's control force. Use them to "
    "inspect a mechanism, or to initialise other methods. Their energies, timing and channel "
    "fractions are biased, and the variance of their log weights is too large for reweighting.",
    "gaussian": "They are drawn from the model's Gaussians, without evaluating forces. On a "
    "molecule their fluctuations around the mean path are far below thermal ones.",
    "exact": "The standard error of an average is the standard deviation divided by the square "
    "root of the effective sample size.",
}


@dataclass(frozen=True)
class DiagnosticOptions:
    """A tuned guide takes nearly all paths to the end state, so a lower fraction is reported."""

    min_reached_fraction: float = 0.95


@dataclass(frozen=True)
class Diagnosis:
    """Sentences on the kind of the paths, on their valid uses, and on each problem detected."""

    headline: str
    usage_note: str
    warnings: list[str]


_OPTIONS = DiagnosticOptions()


def diagnose_paths(paths: PathEnsemble) -> Diagnosis:
    headline = _UNCONVERGED_HEADLINE if paths.doubt else _HEADLINES[paths.kind]
    return Diagnosis(headline, _USAGE_NOTES[paths.kind], _list_warnings(paths))


def _list_warnings(paths: PathEnsemble) -> list[str]:
    problem, warnings = paths.transition, []
    if paths.doubt:
        warnings.append(f"Not converged: {paths.doubt}. Run again with a larger budget.")
    if paths.is_interrupted:
        requested_count = paths.settings["paths"]
        warnings.append(
            f"The run is unfinished: it has {len(paths):,} of {requested_count:,} paths."
        )
    if (reached_fraction := paths.reached.mean()) < _OPTIONS.min_reached_fraction:
        warnings.append(f"Only {reached_fraction:.1%} of the paths reach the end state.")
    if faulty_count := paths.faulty.sum():
        warnings.append(
            f"{faulty_count:,} of the paths end with an inverted stereocentre or an isomerised "
            "peptide bond, and do not count as reaching the end state."
        )
    if diverged_count := paths.blew_up.sum():
        warnings.append(f"{diverged_count:,} of the paths diverged to NaN, and are not plotted.")
    warnings += create_view(problem).list_warnings(paths)
    for isomer in problem.endpoints.isomers:
        warnings.append(f"The endpoints are different isomers: {isomer}.")
    return warnings
