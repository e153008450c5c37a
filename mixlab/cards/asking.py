"""The requests about one scene, and the row that their replies fill."""

from collections.abc import Iterator
from functools import partial

from mixlab.cards.detection import label_of
from mixlab.cards.prompts import Wording
from mixlab.cards.reading import read_inventory
from mixlab.cards.scene_set import SceneSet
from mixlab.cards.schema import SOURCE_TYPES
from mixlab.cards.tolerant.decoration import bare
from mixlab.io import limits
from mixlab.io.json_objects import PastLimitError
from mixlab.models.chat import Job, Reply
from mixlab.running.asking import Asking, Item, Row, filling, record

MAX_CARDS = 40  # asked for one scene; a model that loops can list hundreds of sources


def ask_scene(scenes: SceneSet, wording: Wording, item: Item, asking: Asking) -> tuple[list[Row], list[Job]]:
    """Ask for the inventory, and then for a card of each source in it. Or, with sources given, for their cards."""
    row: Row = {"eid": item["id"], **asking.labels, "sources": [], "cards": []}
    seconds = item["seconds"]
    if asking.needs not in ("sources", "stems"):
        request = asking.request(wording.inventory(seconds), inventory_of=seconds)
        return [row], [Job(request, partial(_after_inventory, wording, asking, seconds, row))]
    row["sources_given"] = True
    jobs = []
    for source in scenes.sources[item["id"]]:
        row["sources"].append({"type": source.type, "name": source.name, "spans": source.spans})
        row["cards"].append({"type": source.type, "name": source.name})
        heard = asking._replace(media=asking.open_file(str(source.stem))) if asking.needs == "stems" else asking
        jobs.append(_card_job(wording, heard, seconds, row["cards"][-1]))
    return [row], jobs


def _card_job(wording: Wording, asking: Asking, seconds: float, card: Row) -> Job:
    messages = wording.card(card["type"], card["name"], seconds)
    return filling(card, "card", asking.request(messages, card_of=[card["type"], card["name"]]))


def _after_inventory(wording: Wording, asking: Asking, seconds: float, row: Row, reply: Reply) -> Iterator[Job]:
    """Sources that only the tolerant reading finds get cards too, kept apart, so that it needs no new calls."""
    record(row, "inventory", reply)
    row["sources"], tolerated = (_listed(row["inventory"], seconds, how) for how in ("official", "tolerant"))
    known = set(map(_key, row["sources"]))
    further = [source for source in tolerated if _key(source) not in known]
    cards = [{"type": source["type"], "name": source["name"]} for source in (*row["sources"], *further)]
    row["cards"] = cards[: len(row["sources"])]
    if further:
        row["tolerant_cards"] = cards[len(row["sources"]) :]
    for card in cards[MAX_CARDS:]:
        card.update(card=None, status="not asked")
    return (_card_job(wording, asking, seconds, card) for card in cards[:MAX_CARDS])


def _listed(text: str | None, seconds: float, reading: str) -> list[Row]:
    try:
        return read_inventory(text or "", reading=reading, duration=seconds)[: limits.MAX_SOURCES]
    except PastLimitError:
        return []


def _key(source: Row) -> str:
    return label_of(SOURCE_TYPES[source["type"]], bare(source["name"]))
