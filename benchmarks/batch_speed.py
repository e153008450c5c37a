"""Requests a second of a local text model, decoded in batches and one at a time, in one run.

Both ways get the same multiple-choice questions in mixlab's default wording, through the reply store. The first is
what `load_model` sets up; the second, with a batch size of 1, is the baseline. Loading the model is not timed.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import torch

import mixlab
from mixlab.models.chat import ask_all
from mixlab.models.store import ReplyStore


def as_request(question, options, max_tokens):
    lettered = "\n".join(f"({letter}) {option}" for letter, option in zip("ABCDEFGHIJ", options, strict=False))
    prompt = f"{question}\n\n{lettered}\n\nAnswer with the letter of the best option."
    return {"messages": [{"role": "user", "content": prompt}], "max_tokens": max_tokens}


def timed(system, requests):
    system.complete([as_request("Warm?", ["yes", "no"], 2)])
    with tempfile.TemporaryDirectory() as folder:
        store = ReplyStore(system.identity, Path(folder, "store.jsonl"))
        wall, cpu = time.perf_counter(), time.process_time()
        replies = ask_all(system, requests, store, f"Batches of {system.batch_size}")
        return replies, time.perf_counter() - wall, time.process_time() - cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", help="a file of questions, such as mmau-test-mini.json")
    parser.add_argument("--questions", type=int, default=64)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--max-tokens", type=int, default=128)
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    questions = mixlab.load_questions(arguments.benchmark).sample(arguments.questions, random_state=0)
    requests = [as_request(row.question, row.options, arguments.max_tokens) for row in questions.itertuples()]
    batched, wall, cpu = timed(mixlab.load_model(arguments.model, batch_size=arguments.batch_size), requests)
    alone, wall_alone, cpu_alone = timed(mixlab.load_model(arguments.model, batch_size=1), requests)
    n = len(requests)
    n_input, n_output = sum(reply.input_tokens for reply in alone), sum(reply.output_tokens for reply in alone)
    print(f"{n} requests, on average {n_input / n:.0f} tokens in and {n_output / n:.0f} out")
    print(f"one at a time: {n / wall_alone:.2f} requests a second, {cpu_alone:.0f} CPU s")
    print(f"batched: {n / wall:.2f} requests a second, {cpu:.0f} CPU s")
    print(f"{wall_alone / wall:.1f} times faster by the clock, {cpu_alone / cpu:.1f} times in CPU time")
    n_equal = sum(first == second for first, second in zip(batched, alone, strict=True))
    print(f"{n_equal} of {n} replies are equal; load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
