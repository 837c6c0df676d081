"""The statistics of a path ensemble that are aggregated over its shards."""

from dataclasses import dataclass
from typing import Self

from .sampler import Shard, has_paths

# Exact paths have converged only if effective_sample_size / path_count reaches this.
MIN_INDEPENDENT_FRACTION = 0.5


@dataclass(frozen=True)
class Totals:
    """The cost of a path ensemble, and the convergence of exact paths.

    Attributes:
        effective_sample_size: the number of independent paths that would give equally precise
            means.
        convergence_warning: the reason that exact paths have not converged, or None.
        missing_path_count: the number of requested paths that the shards did not find within their
            evaluation budgets.
    """

    force_evaluations: int
    effective_sample_size: float
    convergence_warning: str | None = None
    missing_path_count: int = 0

    @classmethod
    def from_shards(cls, shards: dict[int, Shard], shard_size: int, requested_count: int) -> Self:
        """Aggregates `shards`, keyed by index, of a run of `requested_count` paths.

        Only their `reached` and TOTAL_KEYS entries are read.
        """
        nonempty_shards = [shard for _, shard in sorted(shards.items()) if has_paths(shard)]
        path_count = sum(len(shard["reached"]) for shard in nonempty_shards)
        evaluation_count = sum(int(shard["force_evaluations"]) for shard in shards.values())
        if "doubt" not in nonempty_shards[0]:  # guided and Gaussian paths are independent
            return cls(evaluation_count, float(path_count))

        effective_sample_size = path_count**2 / sum(
            len(shard["reached"]) ** 2 / float(shard["effective_paths"])
            for shard in nonempty_shards
        )
        expected_count = sum(min(shard_size, requested_count - i * shard_size) for i in shards)
        missing_count = expected_count - path_count
        reasons = []
        if missing_count:
            reasons.append(
                f"{missing_count:,} of the {requested_count:,} were not found within the budget"
            )
        if shard_reason := next(filter(None, (str(s["doubt"]) for s in nonempty_shards)), None):
            reasons.append(shard_reason)
        elif effective_sample_size < MIN_INDEPENDENT_FRACTION * path_count:
            reasons.append(
                f"the effective sample size is only {effective_sample_size:,.0f} "
                f"for {path_count:,} paths"
            )
        warning = ", and ".join(reasons) or None
        return cls(evaluation_count, effective_sample_size, warning, missing_count)
