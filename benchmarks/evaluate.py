"""`evaluate` on a copy of a finished simulated run: with its default workers, against one episode at a time."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from qoil.common.storage import read_json
from qoil.pipeline.run.folder import RESULTS_VERSION


def timed(run: Path, workers: str) -> tuple[float, dict[str, Any]]:
    """The whole command, from its start to its report."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(run, Path(scratch) / "run", ignore=shutil.ignore_patterns("trials"))
        words = ["evaluate", copy / "recipe.yaml", f"--out={copy}", f"--evaluate.workers={workers}"]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "qoil", *words], check=True)
        return time.perf_counter() - start, read_json(copy / "results.json", RESULTS_VERSION)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    run = parser.parse_args().run
    (alone, expected), (shared, found) = timed(run, "1"), timed(run, "null")
    print(json.dumps({"one_at_a_time": alone, "default": shared, "same": found == expected, "ratio": alone / shared}))


if __name__ == "__main__":
    main()
