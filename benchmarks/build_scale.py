"""Time and memory of one `mixlab build`, sampled as it runs. Needs psutil.

Usage: OMP_NUM_THREADS=1 python benchmarks/build_scale.py --out DIR --scenes 4884 [other flags of mixlab build]
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--scenes", type=int, required=True)
    arguments, _ = parser.parse_known_args()
    start = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "mixlab", "build", *sys.argv[1:]])
    peaks = [0] * 5  # in each quarter of the scenes, and while the dataset is written
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            stage = 4 * len(list((arguments.out / "recipes").glob("[!.]*"))) // arguments.scenes
            peaks[stage] = max(peaks[stage], sum(member.memory_info().rss for member in family))
        time.sleep(2)
    size = sum(path.stat().st_size for path in arguments.out.rglob("*") if path.is_file())
    print(f"{time.monotonic() - start:.0f} s, {sum(os.times()[2:4]):.0f} CPU s, {size / 1e9:.1f} GB on disk")
    print("peak memory of all processes by quarter, then while publishing, MB:", [round(p / 1e6) for p in peaks])
    sys.exit(process.returncode)


if __name__ == "__main__":
    main()
