"""A production run on a SLURM cluster, with one GPU for each worker. Run train.py first.

    pip install distributed dask-jobqueue
    python examples/slurm.py

The workers require the same Python environment, but no shared file system. Run the script again
to resume an interrupted run.
"""

import openmmdoob as doob
from dask_jobqueue import SLURMCluster
from distributed import Client

JOB_OPTIONS = {
    "queue": "gpu",  # the name of your cluster's GPU partition
    "walltime": "04:00:00",
    "memory": "8GB",
    # One single-threaded worker per job. SLURM exposes only the allocated GPU to it.
    "cores": 1,
    "processes": 1,
    "job_cpu": 4,
    "job_extra_directives": ["--gres=gpu:1"],
}


def run_production(client: Client, path_count: int, relative_error: float) -> None:
    model = doob.load("model.pt")
    paths = doob.sample(model, path_count, stride=5, out="production", executor=client)
    estimate = doob.rate(model, relative_error=relative_error, executor=client)
    print(doob.report(paths, "production.html", estimate, overwrite=True))


if __name__ == "__main__":
    with SLURMCluster(**JOB_OPTIONS) as cluster, Client(cluster) as client:
        cluster.scale(jobs=8)
        run_production(client, path_count=1_000_000, relative_error=0.02)
