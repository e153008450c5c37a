"""Google's YAMNet (Apache-2.0) as a tagger for the specialists, and as a detector for a build.

    YAMNET=yamnet.tflite mixlab evaluate --benchmark bench --model specialists --tagger benchmarks/yamnet.py:yamnet
    YAMNET=yamnet.tflite mixlab build --recordings library --scenes 9 --detector benchmarks/yamnet.py:detect --out few

The weights are among the test data of tensorflow/tflite-support. Needs ai-edge-litert.
"""

import os
import threading
import zipfile
from functools import cache

import numpy as np

from mixlab.models.tagging import tagger_detector

N_SAMPLES = 15_600  # at 16 kHz, which is what the specialists give
_LOCK = threading.Lock()


@cache
def _load():
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(os.environ["YAMNET"], num_threads=1)
    interpreter.allocate_tensors()
    with zipfile.ZipFile(os.environ["YAMNET"]) as archive:
        return interpreter, archive.read("yamnet_label_list.txt").decode().splitlines()


def yamnet(samples, rate):
    interpreter, names = _load()
    start = (len(samples) - N_SAMPLES) // 2
    with _LOCK:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.float32(samples[start:][:N_SAMPLES]))
        interpreter.invoke()
        scores = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0]
    return dict(zip(names, scores.tolist(), strict=True))


def detect(samples, rate, text):
    return tagger_detector(yamnet)(samples, rate, text)
