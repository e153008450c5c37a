"""Log-probabilities of token sequences under causal and encoder-decoder networks, sharing what work they can."""

from collections.abc import Iterator, Sequence
from typing import Any

# The tokens of a prompt, and those of one continuation.
Pair = tuple[tuple[int, ...], tuple[int, ...]]

_TREE_NODES = 512  # attention over a tree costs its size squared, so larger ones gain nothing
_TREE_TOLERANCE = {4: 1e-3, 2: 0.25}  # by bytes per weight


def causal_one_by_one(network: Any, pairs: Sequence[Pair]) -> list[list[float]]:
    """Each continuation's token log-probabilities, from plain unpadded passes. Any causal network can do this."""
    import torch

    rows: dict[tuple[tuple[int, ...], int], list[int]] = {}
    for number, (prompt, ending) in enumerate(pairs):
        rows.setdefault((prompt + ending[:-1], len(ending)), []).append(number)
    results: list[list[float]] = [[] for _ in pairs]
    for (tokens, length), members in rows.items():
        logits = network(input_ids=torch.tensor([tokens], device=network.device)).logits[0, -length:]
        table = logits.float().log_softmax(-1)
        for number in members:
            results[number] = table[range(length), list(pairs[number][1])].tolist()
    return results


def causal_shared(network: Any, pairs: Sequence[Pair]) -> list[list[float]]:
    """The values of `causal_one_by_one`, with each distinct prefix fed once. Check `can_share_prefixes` first."""
    # A mask of our own replaces a sliding window, so a tree must fit inside the window.
    config = network.config.get_text_config()
    windows = ("sliding_window", "window_size", "attention_chunk_size", "max_position_embeddings")
    reach = min((size for name in windows if (size := getattr(config, name, None))), default=1 << 30)
    results = []
    for group in _fitting_groups(pairs, min(_TREE_NODES, reach)):
        fits = max(len(prompt) + len(ending) for prompt, ending in group) <= reach
        results += _score_tree(network, group) if fits else causal_one_by_one(network, group)
    return results


def is_causal(network: Any) -> bool:
    """Whether later tokens leave earlier predictions alone. Transformers also loads BERT as a causal model."""
    first, second = (causal_one_by_one(network, [((5, 6), (7, token, 9))])[0][0] for token in (8, 12))
    return abs(first - second) < 1e-5 or network.dtype.itemsize < 4


def can_share_prefixes(network: Any) -> bool:
    """Try a small tree. Recurrent networks, and those that take positions from the mask, fail or disagree."""
    trial: list[Pair] = [((5, 6, 7), (8, 9, 10, 11)), ((5, 6, 7), (12, 13, 14)), ((15, 6), (9, 16))]
    try:
        shared = _score_tree(network, trial)
    except (TypeError, ValueError, RuntimeError, IndexError, AssertionError):
        return False
    plain = causal_one_by_one(network, trial)
    gaps = [abs(a - b) for x, y in zip(shared, plain, strict=True) for a, b in zip(x, y, strict=True)]
    return all(gap < _TREE_TOLERANCE[network.dtype.itemsize] for gap in gaps)


def _fitting_groups(pairs: Sequence[Pair], capacity: int) -> Iterator[list[Pair]]:
    """Split into runs whose tree stays within `capacity` nodes. A longer sequence keeps only its own twins."""
    group: list[Pair] = []
    previous: tuple[int, ...] = ()
    size = 0
    for prompt, ending in pairs:
        tokens = prompt + ending[:-1]
        common = next(
            (i for i, (a, b) in enumerate(zip(tokens, previous, strict=False)) if a != b),
            min(len(tokens), len(previous)),
        )
        if group and common < len(tokens) and size + len(tokens) - common > capacity:
            yield group
            group, size, common = [], 0, 0
        group.append((prompt, ending))
        size, previous = size + len(tokens) - common, tokens
    if group:
        yield group


def _score_tree(network: Any, pairs: Sequence[Pair]) -> list[list[float]]:
    """Feed a prefix tree as one row, in which each token attends to its ancestors alone."""
    import torch

    nodes: dict[tuple[int, int], int] = {}  # (parent, token) -> position in the row
    asked: dict[int, int] = {}  # position -> row of the logits
    rows: list[int] = []
    targets: list[int] = []
    for prompt, ending in pairs:
        node, path = -1, []
        for token in prompt + ending[:-1]:  # nothing is predicted from the last token
            node = nodes.setdefault((node, token), len(nodes))
            path.append(node)
        rows += [asked.setdefault(node, len(asked)) for node in path[-len(ending) :]]
        targets += ending
    sees = torch.eye(len(nodes), dtype=torch.bool)
    for (parent, _), node in nodes.items():
        if parent >= 0:
            sees[node] |= sees[parent]
    mask = torch.zeros(sees.shape, dtype=network.dtype).masked_fill(~sees, torch.finfo(network.dtype).min)
    device = network.device
    logits = network(
        input_ids=torch.tensor([[token for _, token in nodes]], device=device),
        position_ids=(sees.sum(1) - 1)[None].to(device),
        attention_mask=mask[None, None].to(device),
        logits_to_keep=torch.tensor(list(asked), device=device),
        use_cache=False,
    ).logits[0]
    if len(logits) != len(asked):  # the network ignored logits_to_keep
        logits = logits[list(asked)]
    return _pick(logits, rows, targets, pairs)


def encoder_decoder(network: Any, pairs: Sequence[Pair], start: tuple[int, ...]) -> list[list[float]]:
    """Each continuation's token log-probabilities. A prompt is encoded once, and its letters share one decoder step.

    `start` holds the tokens with which the decoder begins.
    """
    prompts: dict[tuple[int, ...], int] = {}
    decoded: dict[tuple[int, tuple[int, ...]], int] = {}
    width = len(start) - 1 + max(len(ending) for _, ending in pairs)
    rows: list[int] = []
    targets: list[int] = []
    for prompt, ending in pairs:
        row = decoded.setdefault((prompts.setdefault(prompt, len(prompts)), start + ending[:-1]), len(decoded))
        rows += [row * width + len(start) - 1 + step for step in range(len(ending))]
        targets += ending
    padding = network.config.pad_token_id or 0
    tokens, mask = _padded(list(prompts), padding, network.device)
    states = network.get_encoder()(input_ids=tokens, attention_mask=mask).last_hidden_state
    owners = [owner for owner, _ in decoded]
    logits = network(
        encoder_outputs=(states[owners],),
        attention_mask=mask[owners],
        # Padding comes last, where a causal decoder never looks.
        decoder_input_ids=_padded([row for _, row in decoded], padding, network.device)[0],
        use_cache=False,
    ).logits
    return _pick(logits.flatten(0, 1), rows, targets, pairs)


def _padded(rows: list[tuple[int, ...]], padding: int, device: Any) -> tuple[Any, Any]:
    import torch

    width = max(map(len, rows))
    tokens = torch.tensor([[*row, *[padding] * (width - len(row))] for row in rows], device=device)
    return tokens, torch.tensor([[1] * len(row) + [0] * (width - len(row)) for row in rows], device=device)


def _pick(logits: Any, rows: list[int], targets: list[int], pairs: Sequence[Pair]) -> list[list[float]]:
    logits = logits.float()
    values = iter((logits[rows, targets] - logits.logsumexp(-1)[rows]).tolist())
    return [[next(values) for _ in ending] for _, ending in pairs]
