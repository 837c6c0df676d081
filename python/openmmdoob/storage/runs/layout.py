"""The names of the files in a run directory. docs/formats.md describes their contents."""

from pathlib import Path

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
MODEL_FILE = "model.zip"
TOPOLOGY_FILE = "topology.pdb"
SHARD_DIRECTORY = "shards"
SUMMARY_FILE = "summary.json"
RATE_FILE = "rate.json"
REPORT_FILE = "report.html"

_REPORT_SIGNATURE = b'<meta name="generator" content="openmm-doob'
_REPORT_HEADER_BYTES = 1000


def is_report(path: Path) -> bool:
    """Whether `path` is an HTML report that this package wrote."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return _REPORT_SIGNATURE in stream.read(_REPORT_HEADER_BYTES)
