"""CPU time and code loaded when saved replies are evaluated, against an earlier commit, in one run.

    python benchmarks/evaluate_speed.py DATA [--baseline a56f5ea] [--repeats 3]

DATA is the folder of outside data, with ``data/`` and ``cases/``. Each job runs in a fresh process, imports included,
and the two versions take turns. The least time of each counts.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
JOBS = {
    "36 SonicBench systems, with the report": "mixlab.evaluate('sonicbench', replies=sonic, out=out)",
    "5 MMAU systems": "mixlab.evaluate(f'{mmau}/mmau-test-mini.json', replies=f'{mmau}/outputs')",
    "score on 4,884 scenes": (
        "mixlab.score(f'{full}/dataset.jsonl.gz', f'{full}/predictions.jsonl.gz', "
        "judge=mixlab.load_judge(verdicts=f'{full}/verdicts.jsonl.gz'))"
    ),
}
PROGRAM = """
import json, sys, time
sonic, mmau, full, out = sys.argv[1:]
import mixlab
{job}
seconds = time.process_time()
files = [module.__file__ for name, module in sys.modules.items() if name.partition(".")[0] == "mixlab"]
print(json.dumps([seconds, sum(len(open(file).readlines()) for file in files)]))
"""


def measure(job: str, source: Path, places: list[Path]) -> tuple[float, int]:
    """CPU seconds, and the lines of mixlab that were loaded."""
    environment = os.environ | {"PYTHONPATH": str(source), "MIXLAB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-c", PROGRAM.format(job=job), *places, out]
        done = subprocess.run(command, cwd=out, env=environment, capture_output=True, text=True, check=True)
    return tuple(json.loads(done.stdout))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--baseline", default="a56f5ea")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.run(
            ["git", "archive", arguments.baseline, "mixlab"], cwd=ROOT, capture_output=True, check=True
        )
        with (
            tarfile.open(fileobj=io.BytesIO(archive.stdout)) as old,
            tarfile.open(data / "data/qa/sonicbench/results.tar.gz") as sonic,
        ):
            old.extractall(scratch, filter="data")
            sonic.extractall(scratch, filter="data")
        places = [Path(scratch, "Results"), data / "data/qa/mmau", data / "cases/conformance/full"]
        for name, job in JOBS.items():
            runs = [
                [measure(job, source, places) for source in (Path(scratch), ROOT)] for _ in range(arguments.repeats)
            ]
            (then, lines_then), (now, lines_now) = (min(side) for side in zip(*runs, strict=True))
            print(
                f"{name}: {now:.1f} s against {then:.1f} s ({now / then:.2f}); "
                f"{lines_now:,} lines loaded against {lines_then:,} ({lines_now / lines_then:.2f})"
            )
