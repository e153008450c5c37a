"""The requests about one item, and the rows that their replies fill."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from mixlab.cards.detection import label_of
from mixlab.cards.items import Item
from mixlab.cards.reading import read_inventory
from mixlab.cards.schema import SOURCE_TYPES
from mixlab.cards.tolerant.decoration import bare
from mixlab.evaluation.conditions import GIVEN_SOURCES, Stimuli, names_own_options
from mixlab.evaluation.prompts import Messages, Wording, question_prompt, user_says, with_media
from mixlab.io import limits
from mixlab.io.json_objects import PastLimitError
from mixlab.models.chat import Job, Reply, Request
from mixlab.models.media import Media

MAX_CARDS = 40  # asked for one scene; a model that loops can list hundreds of sources

Row = dict[str, Any]
Started = list[tuple[list[Row], list[Job]]]  # for each item, its rows and its first jobs


class Asking(NamedTuple):
    """What all the requests of a run share."""

    stimuli: Stimuli
    wording: Wording
    template: str
    max_tokens: int
    is_deaf: bool  # a text-only model, whose requests carry no media

    def media(self, item: Item, condition: str) -> list[Media]:
        """What the model is given of an item."""
        return [] if self.is_deaf else self.stimuli.of(item, condition)

    def request(self, messages: Messages, media: list[Media], **about: Any) -> Request:
        """A request as the back ends take it."""
        return {"messages": with_media(messages, media), "max_tokens": self.max_tokens, **about}


def start_item(asking: Asking, item: Item, condition: str, labels: Row) -> tuple[list[Row], list[Job]]:
    """An item's rows, which begin with `labels`, and the first jobs that fill them."""
    if condition == "swap":
        labels = {**labels, "audio_from": asking.stimuli.partner(item).id}
    if item.question:
        return _start_question(asking, item, condition, labels)
    row: Row = {"eid": item.id, **labels, "sources": [], "cards": []}
    if condition not in GIVEN_SOURCES:
        media = asking.media(item, condition)
        request = asking.request(asking.wording.inventory(item.seconds), media, inventory_of=item.seconds)
        return [row], [Job(request, partial(_after_inventory, asking, item, media, row))]
    row["sources_given"] = True
    jobs = []
    for source in item.sources:
        row["sources"].append({"type": source.type, "name": source.name, "spans": source.spans})
        is_alone = condition == "stem" and not asking.is_deaf
        media = asking.stimuli.stem(item, source) if is_alone else asking.media(item, condition)
        row["cards"].append({"type": source.type, "name": source.name})
        jobs.append(_card_job(asking, item, media, row["cards"][-1]))
    return [row], jobs


def asked_entries(rows: list[Row]) -> Iterator[Row]:
    """Each part of the rows that holds one reply, with its ``status``."""
    for row in rows:
        cards = (card for key in ("cards", "tolerant_cards") if isinstance(row.get(key), list) for card in row[key])
        yield from (entry for entry in (row, *cards) if isinstance(entry, dict) and "status" in entry)


def _start_question(asking: Asking, item: Item, condition: str, labels: Row) -> tuple[list[Row], list[Job]]:
    text, options, media = item.question["question"], list(item.question["options"]), asking.media(item, condition)
    rows, jobs = [], []
    for turn in range(len(options) if condition == "rotated" else 1):
        shown = options[turn:] + options[:turn]
        prompt = text if names_own_options(item) else question_prompt(text, shown, asking.template)
        request = asking.request(user_says(prompt), media, answer_to=[text, shown])
        rows.append({"id": item.id, **labels, "trial": turn, "options": shown, **_as_released(item)})
        jobs.append(Job(request, partial(_record, rows[-1], "reply")))
    return rows, jobs


def _as_released(item: Item) -> Row:
    """Every set in SonicBench's layout has the same ids, so a reply carries its prompt and key, as the authors' do."""
    key = {0: "A", 1: "B"}.get(item.question.get("answer", -1))
    if not (names_own_options(item) and item.files and key):
        return {}
    return {"audio_path": item.files[0], "prompt": item.question["question"], "reference": key}


def _record(entry: Row, key: str, reply: Reply) -> None:
    """The words of a refusal or an error are kept apart, so that nothing reads them as an answer."""
    if len(reply.text) > limits.MAX_ANSWER_CHARS:
        reply = Reply(reply.text[: limits.MAX_ANSWER_CHARS], "cut off")
    has_answer = reply.status not in ("failed", "refused")
    entry.update({key: reply.text if has_answer else None, "status": reply.status})
    if not has_answer:
        entry["cause"] = reply.text


def _card_job(asking: Asking, item: Item, media: list[Media], card: Row) -> Job:
    messages = asking.wording.card(card["type"], card["name"], item.seconds)
    return Job(asking.request(messages, media, card_of=[card["type"], card["name"]]), partial(_record, card, "card"))


def _after_inventory(asking: Asking, item: Item, media: list[Media], row: Row, reply: Reply) -> Iterator[Job]:
    """Sources that only the tolerant reading finds get cards too, kept apart, so that it needs no new calls."""
    _record(row, "inventory", reply)
    row["sources"], tolerated = (_sources(row["inventory"], item.seconds, how) for how in ("official", "tolerant"))
    known = set(map(_key, row["sources"]))
    further = [source for source in tolerated if _key(source) not in known]
    cards = [{"type": source["type"], "name": source["name"]} for source in (*row["sources"], *further)]
    row["cards"] = cards[: len(row["sources"])]
    if further:
        row["tolerant_cards"] = cards[len(row["sources"]) :]
    for card in cards[MAX_CARDS:]:
        card.update(card=None, status="not asked")
    return (_card_job(asking, item, media, card) for card in cards[:MAX_CARDS])


def _sources(text: str | None, seconds: float, reading: str) -> list[Row]:
    try:
        return read_inventory(text or "", reading=reading, duration=seconds)[: limits.MAX_SOURCES]
    except PastLimitError:
        return []


def _key(source: Row) -> str:
    return label_of(SOURCE_TYPES[source["type"]], bare(source["name"]))
