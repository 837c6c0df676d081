"""Converts a PathModel to and from the values that a model file stores."""

from ..model.guide import Guide
from ..model.linear_guide import LinearGuide
from ..model.matrices import COVARIANCE_TYPES
from ..model.mixture import Mixture
from ..model.model import PathModel
from ..model.reference_process import ReferenceProcess
from ..problem.base import TransitionProblem
from .model_validation import check_arrays
from .problem_record import Record, deserialize_problem, serialize_problem

# Precedes a stage's name in the key of its training curve.
_HISTORY_PREFIX = "history: "


def serialize_model(model: PathModel) -> Record:
    problem_record = serialize_problem(model.transition)
    mixture, guide = model.mixture, model.guide
    header = problem_record.header | {
        "training": {
            "gaussian_action": model.gaussian_action,
            "first_action": model.first_action,
            "force_evaluations": model.force_evaluations,
            "seed": model.seed,
        },
        "covariance": model.covariance,
    }
    arrays = problem_record.arrays | {
        "means": mixture.means,
        "widths": mixture.widths,
        "log_weights": mixture.log_weights,
        "actions": model.channel_actions,
    }
    match guide:
        case Guide():
            header["groups"] = guide.groups
            arrays |= {"pushes": guide.feedforward, "gains": guide.gains}
        case LinearGuide():
            arrays["pulls"] = guide.drift_coefficients
    arrays |= {_HISTORY_PREFIX + stage: curve for stage, curve in model.history.items()}
    return Record(header, arrays, problem_record.systems)


def deserialize_model(record: Record) -> PathModel:
    """The inverse of `serialize_model`. Raises a ValueError if an array is invalid."""
    arrays = record.arrays
    problem = deserialize_problem(record)
    process = ReferenceProcess.from_problem(problem)
    matrices = COVARIANCE_TYPES[record.header["covariance"]](len(process.coordinate_indices))
    mixture = Mixture(process, matrices, arrays["means"], arrays["widths"], arrays["log_weights"])
    history = {
        key.removeprefix(_HISTORY_PREFIX): curve
        for key, curve in arrays.items()
        if key.startswith(_HISTORY_PREFIX)
    }
    guide = _deserialize_guide(record, problem)
    model = PathModel(
        problem, mixture, guide, arrays["actions"], **record.header["training"], history=history
    )
    check_arrays(model, arrays)
    return model


def _deserialize_guide(record: Record, problem: TransitionProblem) -> Guide | LinearGuide | None:
    arrays = record.arrays
    if "pulls" in arrays:
        return LinearGuide(arrays["pulls"])
    if "gains" in arrays:
        is_floating = problem.endpoints.molecule.is_floating
        return Guide(record.header["groups"], is_floating, arrays["pushes"], arrays["gains"])
    return None
