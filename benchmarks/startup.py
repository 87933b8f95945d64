"""Seconds from typing a command to its first answer, in a new process each time."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5
# `run`, up to the moment when the robot gets its first command.
FIRST_STEP = """
import os, sys
from qoil.pipeline.cli import main
from qoil.pipeline.sim.simulator import Simulator
Simulator.send = lambda *_: (print("first step", flush=True), os._exit(0))
main(sys.argv[1:])
"""


def seconds_until(text: str, *words: str | Path) -> float:
    start, said = time.perf_counter(), ""
    command = [sys.executable, *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout or ():
            if text in (said := said + line):
                process.kill()
                return time.perf_counter() - start
    sys.exit(said)


def one_round(folder: Path, index: int) -> dict[str, float]:
    out = f"--out={folder / 'run'}"
    return {
        "check": seconds_until("Unknown key", "-m", "qoil", "check", folder / "bad.yaml"),
        "review": seconds_until("Review:", "-m", "qoil", "review", "maze", out),
        "rollback": seconds_until("Restore one", "-m", "qoil", "rollback", "maze", out),
        "run_maze": seconds_until("first step", "-c", FIRST_STEP, "run", "maze", f"--out={folder / str(index)}"),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "bad.yaml").write_text("extends: lift\nonlien: {}\n")
        prepare = ["online", "maze", "--online.steps=300", f"--out={folder / 'run'}"]
        subprocess.run([sys.executable, "-m", "qoil", *prepare], check=True, capture_output=True)
        rounds = [one_round(folder, index) for index in range(ROUNDS)]
    print(json.dumps({name: statistics.median(each[name] for each in rounds) for name in rounds[0]}))


if __name__ == "__main__":
    main()
