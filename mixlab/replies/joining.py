"""Joining replies to a benchmark's items: by id, else by audio file or question text, by position only if checked."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from mixlab.io.errors import warn

MIN_CONFIRMED_SHARE = 0.9  # of a file's rows, for its order to count as the benchmark's

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # in Chinese and Japanese, every character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+[#♯♭]?")
_PHRASE_WORDS = 3
_LONG_KEY_WORDS = 5

Pool = dict[int, None]  # the numbers of some items, in order


class Clues(NamedTuple):
    """What tells which item is meant. Whatever is unknown is empty."""

    ids: tuple[str, ...] = ()
    text: str = ""  # an item's question, or the prompt of a reply
    options: tuple[str, ...] = ()
    audio: tuple[str, ...] = ()
    start: str = ""  # of the excerpt
    keys: tuple[str, ...] = ()  # the ways of writing the right answer
    position: int | None = None  # of a reply's item in the benchmark, as the reply's file suggests


def words_of(text: str) -> str:
    """Text without case and punctuation, and with a space on both sides of every word."""
    return f" {' '.join(_WORD.findall(unicodedata.normalize('NFC', text).casefold()))} "


def _phrases(words: str, lengths: Sequence[int]) -> Iterator[tuple[str, ...]]:
    split = words.split()
    for length in lengths:
        yield from zip(*(split[start:] for start in range(length)), strict=False)


class _Texts:
    """Finds the items whose texts all stand in a prompt. Each is filed under its rarest phrase, for linear time."""

    def __init__(self, texts: Sequence[tuple[str, ...]]) -> None:
        self._pools: dict[tuple[str, ...], Pool] = defaultdict(dict)
        for number, (question, *options) in enumerate(texts):
            if (words := words_of(question)).strip():
                self._pools[words, *sorted(filter(str.strip, map(words_of, options)))][number] = None
        counts = Counter(phrase for parts in self._pools for phrase in self._phrases_of(parts))
        self._filed: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
        for parts in self._pools:
            self._filed[min(self._phrases_of(parts), key=counts.__getitem__)].append(parts)
        self._lengths = sorted({len(phrase) for phrase in self._filed})

    @staticmethod
    def _phrases_of(parts: tuple[str, ...]) -> list[tuple[str, ...]]:
        return [phrase for words in parts for phrase in _phrases(words, [min(_PHRASE_WORDS, words.count(" ") - 1)])]

    def find(self, prompt: str) -> Pool:
        """Worked examples come first in a prompt, so the last question wins, and of those the longest."""
        phrases = dict.fromkeys(_phrases(prompt, self._lengths))
        fitting = [
            parts for phrase in phrases for parts in self._filed.get(phrase, ()) if all(p in prompt for p in parts)
        ]
        ranks = [(prompt.rfind(parts[0]) + len(parts[0]), sum(map(len, parts))) for parts in fitting]
        best = max(ranks, default=None)
        pools = [self._pools[parts] for parts, rank in zip(fitting, ranks, strict=True) if rank == best]
        return pools[0] if len(pools) == 1 else {number: None for pool in pools for number in pool}


def _tails(path: str) -> list[str]:
    """Ever shorter ends of a path, down to the file's name. Copies differ in their roots, and some in format."""
    parts = re.sub(r"\.[A-Za-z]\w{1,3}$", "", path).replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _keys(clues: Clues) -> set[str]:
    return set(filter(str.strip, map(words_of, clues.keys)))


class Joiner:
    """The items of one benchmark, ready to be looked up."""

    def __init__(self, items: Sequence[Clues]) -> None:
        self._items = items
        self._by_id: dict[str, Pool] = defaultdict(dict)
        for number, item in enumerate(items):
            for name in item.ids:
                self._by_id[name][number] = None

    @cached_property
    def _by_audio(self) -> dict[tuple[str, str], Pool]:
        pools: dict[tuple[str, str], Pool] = defaultdict(dict)
        for number, item in enumerate(self._items):
            for tail in (tail for path in item.audio for tail in _tails(path)):
                pools[tail, ""][number] = pools[tail, item.start][number] = None
        return pools

    @cached_property
    def _by_text_and_options(self) -> _Texts:
        return _Texts([(item.text, *item.options) for item in self._items])

    @cached_property
    def _by_text(self) -> _Texts:
        has_options = any(item.options for item in self._items)
        return _Texts([(item.text,) for item in self._items]) if has_options else self._by_text_and_options

    @cached_property
    def _by_long_key(self) -> dict[str, Pool]:
        """A caption or a transcript tells its item better than a prompt, which some harnesses draw at random."""
        pools: dict[str, Pool] = defaultdict(dict)
        for number, item in enumerate(self._items):
            for key in () if item.options else _keys(item):
                if key.count(" ") > _LONG_KEY_WORDS:
                    pools[key][number] = None
        return {key: pool for key, pool in pools.items() if len(pool) == 1}

    def join(self, replies: Sequence[Clues], path: object, *, is_log: bool = False) -> list[int | None]:
        """The number of each reply's item, or None where no item fits, or several do.

        Parameters
        ----------
        replies : sequence of Clues
            One pass of one system over the benchmark.
        is_log : bool
            Whether a harness wrote them. Harnesses number the items and copy the audio as they please.
        """
        named = self._named(replies, is_log)
        if all(len(pool) == 1 for pool in named):
            return [next(iter(pool)) for pool in named]
        pools = self._pools(replies, named, is_log)
        numbers = [next(iter(pool)) if pool and len(pool) == 1 else None for pool in pools]
        # An id that the benchmark lacks may be of another split, whose order and keys prove nothing.
        unsettled = [
            place
            for place, reply in enumerate(replies)
            if numbers[place] is None and (is_log or named[place] or not reply.ids)
        ]
        is_in_order = bool(unsettled) and self._is_in_order(replies, pools)
        for place in unsettled:
            if is_in_order and self._fits(replies[place], pools[place], replies[place].position):
                numbers[place] = replies[place].position
        self._settle_by_key(replies, pools, [place for place in unsettled if numbers[place] is None], numbers, path)
        if is_in_order:
            self._settle_by_place(replies, pools, unsettled, numbers, path)
        return numbers

    def _named(self, replies: Sequence[Clues], is_log: bool) -> list[Pool]:
        """The items with each reply's id. Numbers in a log count only if its prompts and keys bear them out."""
        named = [self._by_id.get(reply.ids[0], {}) if reply.ids else {} for reply in replies]
        if not (is_log and any(named) and all(reply.ids and reply.ids[0].isdigit() for reply in replies)):
            return named
        unnamed: list[Pool] = [{}] * len(replies)
        pools = self._pools(replies, unnamed, is_log)
        n_borne_out = sum(
            any(self._fits(reply, pool, number) for number in by_id)
            for reply, pool, by_id in zip(replies, pools, named, strict=True)
        )
        return named if n_borne_out >= MIN_CONFIRMED_SHARE * len(replies) else unnamed

    def _pools(self, replies: Sequence[Clues], named: list[Pool], is_log: bool) -> list[Pool | None]:
        """The items that fit each reply; None where it gives no clue."""
        prompts = [words_of(" ".join((reply.text, *reply.options))) for reply in replies]
        by_text = {
            prompt: self._by_text_and_options.find(prompt) or self._by_text.find(prompt) for prompt in set(prompts)
        }
        by_audio = [self._with_audio(reply) for reply in replies]
        has_texts = any(by_text.values())
        has_audio = any(by_audio) or (not is_log and bool(self._by_audio))
        pools: list[Pool | None] = []
        for reply, prompt, by_id, heard in zip(replies, prompts, named, by_audio, strict=True):
            asked = by_text[prompt]
            if len(by_id) == 1:
                pools.append(by_id)
            elif by_id or heard:
                pool = _common(by_id, heard) or by_id or heard
                pools.append(_common(pool, asked) or self._without_other_tasks(pool, reply))
            elif reply.audio and has_audio:
                pools.append({})
            elif long_keys := [key for key in sorted(_keys(reply)) if key in self._by_long_key]:
                pools.append(self._by_long_key[long_keys[0]])
            else:
                pools.append(asked if has_texts and prompt.strip() else None)
        return pools

    def _with_audio(self, reply: Clues) -> Pool:
        for tail in _tails(reply.audio[0]) if reply.audio else ():
            pool = self._by_audio.get((tail, ""), {})
            if pool:
                has_starts = bool(self._items[next(iter(pool))].start)
                return self._by_audio.get((tail, reply.start), {}) if has_starts else pool
        return {}

    def _without_other_tasks(self, pool: Pool, reply: Clues) -> Pool:
        """The same clip with another question and another key is another item."""
        keys = _keys(reply)
        if not (reply.text and keys):
            return pool
        items = self._items
        return {number: None for number in pool if not items[number].text or keys & _keys(items[number])}

    def _fits(self, reply: Clues, pool: Pool | None, number: int | None) -> bool:
        """Whether nothing that a reply says speaks against an item."""
        if number is None or not 0 <= number < len(self._items) or not (pool is None or number in pool):
            return False
        keys = _keys(reply)
        return not keys or not keys.isdisjoint(_keys(self._items[number]))

    def _is_in_order(self, replies: Sequence[Clues], pools: list[Pool | None]) -> bool:
        """Whether the replies fit the items at their positions. A check that passes one place on has shown nothing."""
        placed = [
            (reply, pool, reply.position)
            for reply, pool in zip(replies, pools, strict=True)
            if reply.position is not None and (pool is not None or reply.keys)
        ]
        n_fitting = sum(self._fits(*entry) for entry in placed)
        if n_fitting < MIN_CONFIRMED_SHARE * len(replies):
            return False
        n_items = len(self._items)
        n_shifted = sum(self._fits(reply, pool, (position + 1) % n_items) for reply, pool, position in placed)
        return n_items == 1 or n_fitting > n_shifted

    def _settle_by_key(
        self,
        replies: Sequence[Clues],
        pools: list[Pool | None],
        unsettled: list[int],
        numbers: list[int | None],
        path: object,
    ) -> None:
        """Items that are alike in question, options and key give the same score, so they are taken in their order."""
        taken, everything = set(numbers), dict.fromkeys(range(len(self._items)))
        queues: dict[Hashable, dict[str, list[int]]] = {}
        n_doubtful = 0
        for place in unsettled:
            pool, keys = pools[place], _keys(replies[place])
            if not keys or (pool is None and self._items[0].options):  # a letter alone is no clue
                continue
            if id(pool) not in queues:
                queues[id(pool)] = self._by_key(
                    everything if pool is None else pool, lambda number: number not in taken
                )
            for key in sorted(keys):
                queue = queues[id(pool)].get(key, [])
                while queue and queue[-1] in taken:
                    queue.pop()
                if queue:
                    n_doubtful += len(queue) > 1
                    numbers[place] = queue.pop()
                    taken.add(numbers[place])
                    break
        if n_doubtful:
            warn(
                f"{path}: {n_doubtful:,} replies fit several items with the same question and key, and were given to "
                "them in order. Scores hold, but differences between systems may pair other clips; add an id column"
            )

    def _by_key(self, pool: Pool, is_free: Callable[[int], bool]) -> dict[str, list[int]]:
        """The free items under each key, last first; none if their options differ, as their scores would."""
        if len({frozenset(map(words_of, self._items[number].options)) for number in pool}) > 1:
            return {}
        queues = defaultdict(list)
        for number in filter(is_free, reversed(pool)):
            for key in _keys(self._items[number]):
                queues[key].append(number)
        return queues

    def _settle_by_place(
        self,
        replies: Sequence[Clues],
        pools: list[Pool | None],
        unsettled: list[int],
        numbers: list[int | None],
        path: object,
    ) -> None:
        """In a file that is in the benchmark's order, a row that differs only in its key has been corrected."""
        free = set(range(len(self._items))) - set(numbers)
        corrected = []
        for place in unsettled:
            pool, position = pools[place], replies[place].position
            if numbers[place] is None and position in free and (pool is None or position in pool):
                numbers[place] = position
                corrected.append(place)
        if corrected:
            warn(
                f"{path}: {len(corrected):,} replies have another key than the item in their place, and were joined "
                f"by the order of the rest; the first is reply {corrected[0] + 1}"
            )


def _common(one: Pool, other: Pool) -> Pool:
    smaller, larger = sorted((one, other), key=len)
    return {number: None for number in smaller if number in larger}
