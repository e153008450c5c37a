"""Finding the item of each reply: by id, else by audio file or question text, by position only if checked."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from mixlab.io.cells import LETTERS
from mixlab.io.errors import caveat

MIN_CONFIRMED_SHARE = 0.9  # of a file's rows, for its order or its numbering to count as the benchmark's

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


@lru_cache(maxsize=1 << 16)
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


@lru_cache(maxsize=1 << 16)
def _tails(path: str) -> list[str]:
    """Ever shorter ends of a path, down to the file's name. Copies differ in their roots, and some in format."""
    parts = re.sub(r"\.[A-Za-z]\w{1,3}$", "", path).replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _keys(clues: Clues) -> set[str]:
    return set(filter(str.strip, map(words_of, clues.keys)))


def shows_question(reply: Clues, item: Clues) -> bool:
    """Whether a reply's prompt holds the item's question."""
    return item.text in reply.text or not item.text or words_of(item.text) in words_of(reply.text)


def is_key(text: str, item: Clues) -> bool:
    """Whether a text is one of the ways of writing an item's key."""
    return words_of(text) in _keys(item)


def could_be_read_in(text: str, answer: str, item: Clues) -> bool:
    """Whether a reply holds an answer's words, or the letter of the option that has them."""
    options = zip(LETTERS, item.options, strict=False)
    forms = [answer, *(letter for letter, option in options if words_of(option) == words_of(answer))]
    return any(words_of(form) in words_of(text) for form in forms)


def are_two_items(one: Clues, other: Clues) -> bool:
    """Whether two items differ in their audio file or, without one, in their key or the question to their options."""
    files = [{_tails(path)[-1] for path in clues.audio} for clues in (one, other)]
    if all(files):
        return files[0].isdisjoint(files[1])
    if one.options and not (shows_question(one, other) or shows_question(other, one)):
        return True
    return _keys(one).isdisjoint(_keys(other))


class Joiner:
    """The items of one benchmark, ready to be looked up."""

    def __init__(self, items: Sequence[Clues]) -> None:
        self.items = items
        self._by_id: dict[str, Pool] = defaultdict(dict)
        for number, item in enumerate(items):
            for name in item.ids:
                self._by_id[name][number] = None

    @cached_property
    def _by_audio(self) -> dict[tuple[str, str], Pool]:
        pools: dict[tuple[str, str], Pool] = defaultdict(dict)
        for number, item in enumerate(self.items):
            for tail in (tail for path in item.audio for tail in _tails(path)):
                pools[tail, ""][number] = pools[tail, item.start][number] = None
        return pools

    @cached_property
    def _by_text_and_options(self) -> _Texts:
        return _Texts([(item.text, *item.options) for item in self.items])

    @cached_property
    def _by_text(self) -> _Texts:
        has_options = any(item.options for item in self.items)
        return _Texts([(item.text,) for item in self.items]) if has_options else self._by_text_and_options

    @cached_property
    def _by_long_key(self) -> dict[str, Pool]:
        """A caption or a transcript tells its item better than a prompt, which some harnesses draw at random."""
        pools: dict[str, Pool] = defaultdict(dict)
        for number, item in enumerate(self.items):
            for key in () if item.options else _keys(item):
                if key.count(" ") > _LONG_KEY_WORDS:
                    pools[key][number] = None
        return {key: pool for key, pool in pools.items() if len(pool) == 1}

    @cached_property
    def _all_keys(self) -> set[str]:
        return {key for item in self.items for key in _keys(item)}

    def join(self, replies: Sequence[Clues], path: object, *, is_log: bool = False) -> tuple[list[int | None], str]:
        """The number of each reply's item, None where no single item fits; and in words, what joined them.

        Parameters
        ----------
        replies : sequence of Clues
            One pass of one system over the benchmark.
        is_log : bool
            Whether a harness wrote them. Harnesses number the items and copy the audio as they please.
        """
        named = [self._with_id(reply) for reply in replies]
        doubted = [
            len(pool) == 1 and self._is_about_another(reply, next(iter(pool)))
            for reply, pool in zip(replies, named, strict=True)
        ]
        if self._has_its_own_numbering(replies, named, sum(doubted), is_log):
            return self.join([reply._replace(ids=()) for reply in replies], path, is_log=is_log)
        if all(len(pool) == 1 for pool in named):
            numbers, how = [next(iter(pool)) for pool in named], "id"
        else:
            numbers, how = self._by_content(replies, named, path, is_log)
        return [None if is_doubted else number for number, is_doubted in zip(numbers, doubted, strict=True)], how

    def has_other_key(self, reply: Clues, number: int) -> bool:
        """Whether the key beside a reply is one that an item of this kind could have, but not this item's."""
        item = self.items[number]
        if not reply.keys or reply.keys[0] in item.keys or not _keys(reply).isdisjoint(_keys(item)):
            return False
        return not _keys(reply).isdisjoint(map(words_of, item.options) if item.options else self._all_keys)

    def _with_id(self, reply: Clues) -> Pool:
        """Many benchmarks name each item after its file."""
        names = reply.ids or reply.audio
        return self._by_id.get(names[0], {}) if names else {}

    def _is_about_another(self, reply: Clues, number: int) -> bool:
        """Whether the audio or the question beside a reply is that of another item than the one that its id names."""
        item = self.items[number]
        heard = self._with_audio(reply) if item.audio else {}
        if heard and number not in heard:
            return True
        if not reply.text or shows_question(reply, item):
            return False
        if not item.options and not _keys(reply).isdisjoint(_keys(item)):  # some harnesses draw prompts at random
            return False
        asked = self._by_text.find(words_of(reply.text))
        return bool(_common(asked, heard) if heard else asked)

    def _has_its_own_numbering(self, replies: Sequence[Clues], named: list[Pool], n_doubted: int, is_log: bool) -> bool:
        """Whether the ids merely count the rows of the file. Those of a log must be borne out by prompts and keys."""
        if not (any(named) and all(reply.ids and reply.ids[0].isdigit() for reply in replies)):
            return False
        n_borne_out = len(replies) - n_doubted
        if is_log:
            pools = self._pools(replies, [{}] * len(replies), is_log)
            n_borne_out = sum(
                any(self._fits(reply, pool, number) for number in by_id)
                for reply, pool, by_id in zip(replies, pools, named, strict=True)
            )
        return n_borne_out < MIN_CONFIRMED_SHARE * len(replies)

    def _by_content(
        self, replies: Sequence[Clues], named: list[Pool], path: object, is_log: bool
    ) -> tuple[list[Any], str]:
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
        return numbers, "audio or question" + (", and else by key or order" if unsettled else "")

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
                has_starts = bool(self.items[next(iter(pool))].start)
                return self._by_audio.get((tail, reply.start), {}) if has_starts else pool
        return {}

    def _without_other_tasks(self, pool: Pool, reply: Clues) -> Pool:
        """The same clip with another question and another key is another item."""
        keys = _keys(reply)
        if not (reply.text and keys):
            return pool
        items = self.items
        return {number: None for number in pool if not items[number].text or keys & _keys(items[number])}

    def _fits(self, reply: Clues, pool: Pool | None, number: int | None) -> bool:
        """Whether nothing that a reply says speaks against an item."""
        if number is None or not 0 <= number < len(self.items) or not (pool is None or number in pool):
            return False
        keys = _keys(reply)
        return not keys or not keys.isdisjoint(_keys(self.items[number]))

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
        n_items = len(self.items)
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
        taken, everything = set(numbers), dict.fromkeys(range(len(self.items)))
        queues: dict[Hashable, dict[str, list[int]]] = {}
        n_doubtful = 0
        for place in unsettled:
            pool, keys = pools[place], _keys(replies[place])
            if not keys or (pool is None and self.items[0].options):  # a letter alone is no clue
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
                    n_doubtful += len(queue) > 1 and not self._with_audio(replies[place])
                    numbers[place] = queue.pop()
                    taken.add(numbers[place])
                    break
        if n_doubtful:
            caveat(
                f"{path}: {n_doubtful:,} replies fit several items with the same question and key, and were given to "
                "them in order. Scores hold, but differences between systems may pair other clips; add an id column"
            )

    def _by_key(self, pool: Pool, is_free: Callable[[int], bool]) -> dict[str, list[int]]:
        """The free items under each key, last first; none if their options differ, as their scores would."""
        if len({frozenset(map(words_of, self.items[number].options)) for number in pool}) > 1:
            return {}
        queues = defaultdict(list)
        for number in filter(is_free, reversed(pool)):
            for key in _keys(self.items[number]):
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
        free = set(range(len(self.items))) - set(numbers)
        corrected = []
        for place in unsettled:
            pool, position = pools[place], replies[place].position
            if numbers[place] is None and position in free and (pool is None or position in pool):
                numbers[place] = position
                corrected.append(place)
        if corrected:
            caveat(
                f"{path}: {len(corrected):,} replies have another key than the item in their place, and were joined "
                f"by the order of the rest; the first is reply {corrected[0] + 1}"
            )


def _common(one: Pool, other: Pool) -> Pool:
    smaller, larger = sorted((one, other), key=len)
    return {number: None for number in smaller if number in larger}
