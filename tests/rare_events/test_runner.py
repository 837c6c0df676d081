"""What a run keeps and what it drops when it is sent to a worker."""

import pickle
import threading

import numpy as np
import pytest
from openmmdoob.core.progress import ProgressSink
from openmmdoob.core.random_streams import RandomStream
from openmmdoob.rare_events.estimation_run import EstimationRun
from openmmdoob.rare_events.estimator_selection import select_estimator
from openmmdoob.rare_events.runner import Runner


class CountingSink(ProgressSink):
    """Holds a lock, so that it cannot be pickled, like a progress bar."""

    def __init__(self):
        self.total = 0
        self._lock = threading.Lock()

    def advance(self, amount):
        with self._lock:
            self.total += amount


def create_run(model, progress=None):
    problem = model.transition
    runner = Runner(problem, 0, RandomStream.EXACT, budget=1e7, device="cpu", progress=progress)
    return EstimationRun(select_estimator(model, problem), runner, stride=None)


def sample_first_weights_on_worker(run):
    clone = pickle.loads(pickle.dumps(run)).clone((1,), 10**7)
    return next(paths.weights for paths in clone.sample_paths() if paths)


def test_cpu_worker_continues_run_from_gpu(external_field_model):
    weights = {}
    for device in ("cuda:7", "cpu"):
        run = create_run(external_field_model)
        run.runner.dynamics = run.runner.dynamics.to_device(device)
        run.estimator = run.estimator.clone(run.runner)
        weights[device] = sample_first_weights_on_worker(run)
    np.testing.assert_array_equal(weights["cuda:7"], weights["cpu"])


@pytest.mark.parametrize("model_name", ["external_field_model", "valley_model"])
def test_progress_sink_counts_evaluations_and_is_not_pickled(model_name, request):
    sink = CountingSink()
    run = create_run(request.getfixturevalue(model_name), sink)
    sample_first_weights_on_worker(run)
    assert sink.total == run.runner.evaluation_count > 0
