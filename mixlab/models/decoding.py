"""Greedy decoding of several requests at once, with the replies that each would get alone."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from jinja2 import TemplateError

from mixlab.io.errors import MixlabError
from mixlab.models.chat import Reply, Request, as_reply
from mixlab.models.loading import quiet_transformers
from mixlab.models.media import media_of

# A checkpoint's generation_config.json may set these, and do_sample=False leaves them on.
GREEDY = {
    "repetition_penalty": 1.0,
    "encoder_repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
}
# Rows that have ended still cost their share of each step. Once three in four have, the rest get this many more steps,
# and then go on in a batch of their own. That reads their prompts again, which would not pay for a few tokens.
_PATIENCE = 16

Prepare = Callable[[Sequence[Request]], Mapping[str, Any]]


class _Draft(NamedTuple):
    request: Request
    tokens: tuple[int, ...] = ()  # written so far


class Decoder:
    """A loaded network.

    `prepare` turns requests into its inputs, padded on the left unless it has an encoder. Without `can_pad_audio`,
    only clips of the same length are decoded together.
    """

    def __init__(self, network: Any, tokenizer: Any, prepare: Prepare, *, can_pad_audio: bool = True) -> None:
        self.network, self.tokenizer, self.prepare, self.can_pad_audio = network, tokenizer, prepare, can_pad_audio
        # A Thinker loaded alone may not know the token that ends a turn, and would then write to the limit.
        ends = network.generation_config.eos_token_id
        self._stops = sorted({tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None})
        self._most_rows: int | None = None  # that fit in memory, once a batch has not

    def complete(self, batch: Sequence[Request]) -> list[Reply]:
        """A reply to each request."""
        groups = defaultdict(list)
        for number, request in enumerate(batch):
            groups[self._kind(request)].append(number)
        replies: dict[int, Reply] = {}
        for numbers in groups.values():
            replies.update(zip(numbers, self._finish([_Draft(batch[n]) for n in numbers]), strict=True))
        return [replies[number] for number in range(len(batch))]

    def first_logits(self, request: Request) -> bytes:
        """The scores of a reply's first token, which show a change that is too small to change the text."""
        logits = []
        with self.network.get_output_embeddings().register_forward_hook(lambda *call: logits.append(call[-1][0, -1])):
            self._generate([_Draft({**request, "max_tokens": 1})])
        return bytes(logits[0].float().cpu().numpy())

    def _kind(self, request: Request) -> Hashable:
        """What requests must share to be decoded together. Some processors refuse audio for only part of a batch."""
        media = media_of(request)
        lengths = () if self.can_pad_audio else tuple(part.seconds for part in media)
        return request["max_tokens"], frozenset(part["type"] for part in media), lengths

    def _finish(self, drafts: list[_Draft]) -> list[Reply]:
        """Decode to the end. A batch that fails is halved, so that only a request that fails alone is lost."""
        half = (len(drafts) + 1) // 2
        if self._most_rows and len(drafts) > self._most_rows:
            return self._finish(drafts[:half]) + self._finish(drafts[half:])
        cause = None
        try:
            longer, prompt_lengths = self._generate(drafts)
        except MixlabError:
            raise
        except (RuntimeError, MemoryError, IndexError, ValueError, TemplateError) as error:  # or too long a prompt
            cause = f"{type(error).__name__}: {str(error)[:300]}"
        if cause:  # handled out here, since the traceback holds the tensors that filled the memory
            if len(drafts) == 1:
                return [Reply(cause, "failed")]
            if "memory" in cause.lower():
                self._most_rows = half
            return self._finish(drafts[:half]) + self._finish(drafts[half:])
        unfinished = [draft for draft in longer if not self._has_ended(draft)]
        later = iter(self._finish(unfinished) if unfinished else [])
        return [
            self._reply(draft, length) if self._has_ended(draft) else next(later)
            for draft, length in zip(longer, prompt_lengths, strict=True)
        ]

    def _generate(self, drafts: list[_Draft]) -> tuple[list[_Draft], list[int]]:
        """The drafts written further, and the number of tokens in each prompt. All drafts are equally long."""
        import torch

        network, n_written = self.network, len(drafts[0].tokens)
        inputs = dict(self.prepare([draft.request for draft in drafts]))
        prompt_lengths = inputs["attention_mask"].sum(dim=1).tolist()
        start = 1 if network.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        if n_written:
            inputs = _continued(inputs, torch.tensor([draft.tokens for draft in drafts]))
        for name, value in inputs.items():
            if torch.is_tensor(value):
                inputs[name] = value.to(network.device, network.dtype if value.is_floating_point() else None)
        can_regroup = len(drafts) >= 4 and not network.config.is_encoder_decoder
        with quiet_transformers():  # it would remark on each of the checkpoint's settings that these override
            output = network.generate(
                **inputs,
                **GREEDY,
                do_sample=False,
                num_beams=1,
                max_new_tokens=drafts[0].request["max_tokens"] - n_written,
                eos_token_id=self._stops,
                pad_token_id=self._stops[0],
                stopping_criteria=[_few_rows_left(self._stops)] if can_regroup else [],
            )
        rows = output[:, start:].tolist()
        longer = [_Draft(draft.request, self._to_first_stop(row)) for draft, row in zip(drafts, rows, strict=True)]
        if any(len(draft.tokens) <= n_written for draft in longer):
            raise RuntimeError("the model wrote nothing")
        return longer, prompt_lengths

    def _to_first_stop(self, tokens: list[int]) -> tuple[int, ...]:
        end = next((place + 1 for place, token in enumerate(tokens) if token in self._stops), None)
        return tuple(tokens[:end])

    def _has_ended(self, draft: _Draft) -> bool:
        is_full = len(draft.tokens) >= draft.request["max_tokens"]
        return is_full or draft.tokens[-1] in self._stops or self.network.config.is_encoder_decoder

    def _reply(self, draft: _Draft, prompt_length: int) -> Reply:
        text = self.tokenizer.decode(list(draft.tokens), skip_special_tokens=True)
        reply = as_reply(text, "stop" if draft.tokens[-1] in self._stops else "length")
        return reply._replace(input_tokens=prompt_length, output_tokens=len(draft.tokens))


def _continued(inputs: dict[str, Any], tokens: Any) -> dict[str, Any]:
    """The inputs, with `tokens` after each prompt. Token type 0 is text."""
    import torch

    endings = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    endings |= {name: torch.zeros_like(tokens) for name in inputs if name.endswith("token_type_ids")}
    return inputs | {name: torch.cat([inputs[name], ending], dim=1) for name, ending in endings.items()}


def _few_rows_left(stops: list[int]) -> Callable[..., Any]:
    """A stopping criterion for `generate`, which pads a row that has ended with the first of `stops`."""
    import torch

    n_steps = 0

    def should_stop(tokens: Any, _scores: Any, **_options: Any) -> Any:
        nonlocal n_steps
        n_open = sum(token not in stops for token in tokens[:, -1].tolist())
        n_steps += 4 * n_open <= len(tokens)
        return torch.full((len(tokens),), n_steps > _PATIENCE, device=tokens.device)

    return should_stop
