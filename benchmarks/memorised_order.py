"""Tune a small model on some questions, and run the order test on it and on the untuned model.

    python benchmarks/memorised_order.py QUESTIONS [--model M] [--items N] [--epochs N]

Questions and options are first put in a random order, which stands for the published one, so that an untuned model
has no reason to prefer it. The last rows show what happens with the file's own order, which need not be random.
"""

import argparse
import tempfile
import warnings

import numpy as np
import pandas as pd

import mixlab
from mixlab.audits.contamination import ORDERS, as_text, order_test
from mixlab.models.loading import load_pretrained


def randomised(questions, rng):
    rows = questions.iloc[rng.permutation(len(questions))].reset_index(drop=True)
    return rows.assign(options=[tuple(map(str, rng.permutation(own))) for own in rows["options"]], shuffled=False)


def tune(network, tokenizer, questions, folder, *, epochs, rate, seed=0):
    """Train on windows of four neighbouring questions, which start elsewhere in each epoch, and save."""
    import torch

    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    texts = list(map(as_text, questions["question"], questions["options"]))
    optimiser = torch.optim.AdamW(network.parameters(), lr=rate, fused=True)
    for epoch in range(epochs):
        for start in rng.permutation(range(-(epoch % 4), len(texts), 4)):
            tokens = tokenizer("".join(texts[max(start, 0) : start + 4]), return_tensors="pt")["input_ids"]
            network(input_ids=tokens, labels=tokens).loss.backward()
            optimiser.step()
            optimiser.zero_grad()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--items", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=12)
    options = parser.parse_args()
    with warnings.catch_warnings(action="ignore", category=mixlab.MixlabWarning):
        published = mixlab.load_questions(options.questions)
    mixed = randomised(published, np.random.default_rng(0))
    seen, unseen = mixed[: options.items], mixed[options.items : 2 * options.items]
    with tempfile.TemporaryDirectory() as folder:
        network = load_pretrained("AutoModelForCausalLM", options.model, dtype="float32")
        tune(network, load_pretrained("AutoTokenizer", options.model), seen, folder, epochs=options.epochs, rate=2e-4)
        tuned, untuned = mixlab.TextProbe(folder, store=f"{folder}/.values/all"), mixlab.TextProbe(options.model)
        runs = [
            ("tuned", "tuned on", seen, tuned, None),
            ("untuned", "tuned on", seen, untuned, None),
            ("tuned less untuned", "tuned on", seen, tuned, untuned),
            ("tuned", "held out", unseen, tuned, None),
            ("untuned", "the file's first, in its order", published[: options.items], untuned, None),
        ]
        rows = [
            {"model": name, "items": items, **order_test(table, model=model, control=control, order=order, shuffles=5)}
            for name, items, table, model, control in runs
            for order in ORDERS
        ]
    print(pd.DataFrame(rows).round(4).to_string(index=False))
