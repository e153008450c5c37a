"""Time the making of stimuli against their playing time, then measure every written file.

python benchmarks/sonic_stimuli.py [--items 100] [--direction left-right --attributes direction]
"""

import argparse
import tempfile
import time

from threadpoolctl import threadpool_limits

from mixlab.io.audio import audio_info
from mixlab.sonic.making import make_stimuli
from mixlab.sonic.measuring import check_stimuli


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--attributes", nargs="+", default=[])
    parser.add_argument("--direction", default="front-back")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        start = time.process_time()
        items = make_stimuli(folder, workers=1, **vars(parser.parse_args()))
        spent = time.process_time() - start
        playing = sum(info.frames / info.rate for info in map(audio_info, items["path"]))
        print(f"{len(items):,} items: {spent:.1f} CPU s for {playing:,.0f} s of audio, {spent / playing:.2%}")
        print(check_stimuli(folder).to_string(index=False, float_format="{:z.3f}".format))


if __name__ == "__main__":
    main()
