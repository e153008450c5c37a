"""The chapter's variant of the perceptual index: mixlab against one full forward pass per option.

Usage: python benchmarks/probe_speed.py mmau-test-mini.json [--questions 60]

Both sides run in float32 on one thread with the model already loaded, and mixlab starts from an empty store.
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch

from mixlab.audits.leaks import as_items
from mixlab.audits.perceptual_index import measure
from mixlab.choice.loading import load_questions
from mixlab.choice.table import sample_questions
from mixlab.models import text_probe as probes
from mixlab.models.loading import load_pretrained


def pass_per_option(network, tokenizer, item):
    prompt = f"Question: {item.question}\nAnswer:"
    skipped = len(tokenizer(prompt)["input_ids"])
    sums = []
    for option in (item.correct, *item.distractors):
        tokens = torch.tensor(tokenizer(f"{prompt} {option}")["input_ids"])
        with torch.inference_mode():
            table = network(tokens[None]).logits[0].log_softmax(-1)
        sums.append(sum(table[i - 1, tokens[i]].item() for i in range(skipped, len(tokens))))
    return sums


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark")
    parser.add_argument("--questions", type=int, default=60)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    items = as_items(sample_questions(load_questions(arguments.benchmark), arguments.questions))
    tokenizer = load_pretrained("AutoTokenizer", arguments.model)
    network = load_pretrained("AutoModelForCausalLM", arguments.model, dtype=torch.float32)
    pass_per_option(network, tokenizer, items[0])
    expected, baseline = timed(lambda: [pass_per_option(network, tokenizer, item) for item in items])
    print(f"one pass per option: {baseline:.1f} CPU s for {len(items)} questions")
    with tempfile.TemporaryDirectory() as folder:
        probe = probes.TextProbe(arguments.model, device="cpu", store=Path(folder, "store.jsonl"))
        probe([("Warm", [" up"])])
        rows, seconds = timed(lambda: measure(items, probe, variant="text-sum"))
    pairs = zip(rows, expected, strict=True)
    gap = max(abs(a - b) for row, sums in pairs for a, b in zip(row["log_probabilities"], sums, strict=True))
    print(f"mixlab: {seconds:.1f} CPU s, {baseline / seconds:.1f} times faster; largest difference {gap:.1e}")


if __name__ == "__main__":
    main()
