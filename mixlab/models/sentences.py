"""Sentence embeddings, each computed once and kept in the reply store."""

import base64
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mixlab.io.files import PathLike, valid_text
from mixlab.io.progress import progress
from mixlab.models.loading import best_device, load_pretrained, model_revision
from mixlab.models.store import ReplyStore

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # the default model's own limit; the rest of a longer text is not read
_BATCH = 64

# Maps texts to unit vectors, a row each.
SentenceEncoder = Callable[[Sequence[str]], np.ndarray]


def sentence_encoder(model: str = DEFAULT_MODEL, *, store: PathLike | None = None) -> SentenceEncoder:
    """Mean-pooled unit vectors. The model is loaded only when a text is not in the store."""
    identity = {"backend": "embedding", "model": model, "revision": model_revision(model), "max_tokens": MAX_TOKENS}
    vectors = ReplyStore(identity, store)

    @functools.cache
    def load() -> tuple[Any, Any]:
        network = load_pretrained("AutoModel", model, dtype="float32")
        return load_pretrained("AutoTokenizer", model), network.to(best_device()).eval()

    def embed(texts: list[str]) -> np.ndarray:
        import torch

        tokenizer, network = load()
        valid = [valid_text(text) for text in texts]
        inputs = tokenizer(valid, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        inputs = inputs.to(network.device)
        with torch.inference_mode():
            summed = (network(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(dim=1)
        return np.asarray(torch.nn.functional.normalize(summed).cpu().numpy(), dtype="<f4")

    def encode(texts: Sequence[str]) -> np.ndarray:
        # Sorting by length keeps the padding, and so the work, small.
        new = sorted({text for text in texts if vectors.get({"text": text}) is None}, key=lambda t: (len(t), t))
        with progress(None, "Embedding", total=len(new), unit="text") as bar:
            for start in range(0, len(new), _BATCH):
                batch = new[start : start + _BATCH]
                for text, vector in zip(batch, embed(batch), strict=True):
                    vectors.add({"text": text}, base64.b64encode(vector.tobytes()).decode())
                bar.update(len(batch))
        return np.array([np.frombuffer(base64.b64decode(vectors.get({"text": text})), "<f4") for text in texts])

    return encode
