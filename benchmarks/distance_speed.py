"""Time FAD and KAD against fadtk and kadtk, in CPU seconds on one thread.

    python benchmarks/distance_speed.py [--peers FOLDER]

Neither peer installs beside current NumPy. With ``pip install --no-deps --target FOLDER fadtk kadtk``, their own
functions are timed (fadtk's needs SciPy before 1.18). Without --peers, the baselines below take the same steps.
"""

import argparse
import ast
import logging
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import torch
from scipy import linalg
from threadpoolctl import threadpool_limits

from mixlab.distances.frechet import fad
from mixlab.distances.kernel import kad


def baseline_fad(x, y):
    """A matrix square root, computed only to be checked, and a non-symmetric eigendecomposition."""
    first, second = np.cov(x, rowvar=False), np.cov(y, rowvar=False)
    linalg.sqrtm(first @ second)
    values, vectors = linalg.eig(first @ second)
    root = (vectors * np.emath.sqrt(values)) @ linalg.inv(vectors)
    return np.sum((x.mean(axis=0) - y.mean(axis=0)) ** 2) + np.trace(first + second - 2 * root.real)


def baseline_kad(x, y):
    """The median of all the candidate's distances, then three whole float32 kernel matrices."""
    x, y = torch.from_numpy(x), torch.from_numpy(y)
    gamma = 1 / (2 * torch.pdist(y).median() ** 2 + 1e-8)

    def mean_kernel(a, b):
        values = torch.exp(-gamma * ((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * (a @ b.T)))
        return (values.sum() - values.trace()) / (len(a) * (len(a) - 1)) if a is b else values.mean()

    return 100 * (mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y))


def peer_functions(folder):
    """Load the peers' functions without their modules' imports, which need TensorFlow and old pins."""
    names = {"np": np, "torch": torch, "linalg": linalg, "scisqrt": np.emath.sqrt, "Path": Path, "SCALE_FACTOR": 100}
    names["log"] = logging.getLogger()
    for file in ("fadtk/fad.py", "kadtk/kad.py"):
        functions = [node for node in ast.parse((folder / file).read_text()).body if isinstance(node, ast.FunctionDef)]
        wanted = [node for node in functions if node.name.startswith(("calc_", "median_"))]
        exec(compile(ast.Module(wanted, []), file, "exec"), names)
    fit = names["calc_embd_statistics"]
    return (
        lambda x, y: names["calc_frechet_distance"](*fit(x), *fit(y)),
        lambda x, y: names["calc_kernel_audio_distance"](torch.from_numpy(x), torch.from_numpy(y), (None, None), "cpu"),
    )


def sets(n, d):
    rng, spread = np.random.default_rng(0), np.arange(1, d + 1) ** -0.5
    return [(rng.standard_normal((n, d)) * spread * scale).astype(np.float32) for scale in (1, 1.1)]


def timed(function, data, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        value = float(function(*data))
        seconds.append(time.process_time() - start)
    return float(np.median(seconds)), value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path)
    peers = parser.parse_args().peers
    their_fad, their_kad = peer_functions(peers) if peers else (baseline_fad, baseline_kad)
    warnings.simplefilter("ignore")  # the peers' deprecated calls
    torch.set_num_threads(1)
    cases = [
        ("FAD, 5,000 x 2,048", fad, their_fad, sets(5000, 2048), 1),
        ("KAD, 5,000 x 512", lambda x, y: kad(x, y, bandwidth="candidate"), their_kad, sets(5000, 512), 3),
    ]
    for label, ours, theirs, data, repeats in cases:
        (our_time, ours), (their_time, theirs) = timed(ours, data, 3), timed(theirs, data, repeats)
        print(
            f"{label}: {our_time:.2f} s against {their_time:.2f} s ({'peer' if peers else 'baseline'}), "
            f"{their_time / our_time:.1f} times faster; values differ by {abs(ours / theirs - 1):.0e}"
        )
    data = sets(20_000, 512)
    tracemalloc.start()
    seconds, _ = timed(kad, data, 1)
    print(
        f"KAD, 20,000 x 512: {seconds:.1f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB allocated at the peak"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
