"""Browsing scenes in JupyterLab."""

from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as widgets
import pandas as pd

from mixlab.cards.diagnosis import ERROR_KINDS
from mixlab.cards.scene_detail import reference_detail
from mixlab.cards.schema import Scene
from mixlab.io.errors import MixlabError
from mixlab.io.files import PathLike
from mixlab.report.scene_view import SceneView, Viewable, detail_of, draw_scene, scenes_of
from mixlab.result.result import Result

MAX_SCENES = 500  # in the menu
_ANY = "any"


class _Explorer(widgets.VBox):
    """A notebook that is opened again has no widgets, so the first scene is saved with it as a plain page."""

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return dict(super()._repr_mimebundle_(**options), **{"text/html": self.children[-1].value})


def explore(diagnosis: Viewable, *, audio: PathLike | None = None) -> widgets.VBox:
    """Pick a scene, see it, and play its mixture and stems. With answers, pick a system and an error kind too.

    Parameters
    ----------
    diagnosis : Result, Benchmark, path-like or DataFrame
        As for `view_scene`. A system's scenes are listed worst first.
    audio : path-like, optional
        The folder of the scenes' audio, if the dataset's own paths do not lead to it.

    Returns
    -------
    ipywidgets.VBox
        To end a cell with.

    Examples
    --------
    >>> explorer = mixlab.explore(mixlab.demo_run().dataset)
    """
    page = widgets.HTML()
    if isinstance(diagnosis, Result):
        diagnosis._scene_scorer("explore")
        menus = _menus_of_answers(diagnosis, audio, page)
    else:
        menus = [_menu_of_scenes(scenes_of(diagnosis, "explore"), audio, page)]
    return _Explorer([widgets.HBox(menus, layout={"flex_flow": "row wrap"}), page])


def _show(page: widgets.HTML, draw: Callable[[], SceneView]) -> None:
    try:
        page.value = draw().html
    except MixlabError as error:  # an exception in a callback would go unseen, and leave the last scene showing
        page.value = f"<p>{escape(str(error))}</p>"


def _menu_of_scenes(scenes: list[Scene], audio: PathLike | None, page: widgets.HTML) -> widgets.Dropdown:
    listed = {scene.eid: scene for scene in scenes[:MAX_SCENES]}
    options = [(f"{eid}: {scene.polyphony} source(s)", eid) for eid, scene in listed.items()]
    menu = widgets.Dropdown(options=options, description="Scene", layout={"width": "max-content"})

    def show(_change: Any = None) -> None:
        _show(page, lambda: draw_scene(reference_detail(listed[menu.value]), audio))

    menu.observe(show, "value")
    show()
    return menu


def _menus_of_answers(result: Result, audio: PathLike | None, page: widgets.HTML) -> list[widgets.Dropdown]:
    system = widgets.Dropdown(options=list(result.summary["system"]), description="System")
    kind = widgets.Dropdown(options=[_ANY, *ERROR_KINDS], description="Error")
    scene = widgets.Dropdown(description="Scene", layout={"width": "max-content"})

    def show(_change: Any = None) -> None:
        if scene.value is None:
            page.value = "<p>No scene has an error of this kind.</p>"
        else:
            _show(page, lambda: draw_scene(detail_of(result, scene.value, system.value, "explore"), audio, kind.value))

    def list_scenes(_change: Any = None) -> None:
        worst = result.tables["worst_scenes"]
        worst = worst[worst["system"] == system.value]
        if kind.value != _ANY:
            worst = worst[worst[kind.value] > 0].sort_values(kind.value, ascending=False, kind="stable")
        worst = worst.head(MAX_SCENES)
        scene.unobserve(show, "value")
        scene.options = [(_listed(rank, row), row.eid) for rank, row in enumerate(worst.itertuples(), 1)]
        scene.value = next(iter(worst["eid"]), None)
        scene.observe(show, "value")
        show()

    scene.observe(show, "value")
    system.observe(list_scenes, "value")
    kind.observe(list_scenes, "value")
    list_scenes()
    return [system, kind, scene]


def _listed(rank: int, row: Any) -> str:
    scores = {"segment F1": row.segment_f1, "end to end": row.end_to_end}
    return f"{rank}. {row.eid}: " + ", ".join(
        f"{name} {value:.2f}" for name, value in scores.items() if pd.notna(value)
    )
