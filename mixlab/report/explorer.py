"""Browsing a diagnosis in JupyterLab."""

from html import escape
from typing import Any

import ipywidgets as widgets

from mixlab.cards.diagnosis import ERROR_KINDS, Diagnosis
from mixlab.io.errors import MixlabError
from mixlab.io.files import PathLike
from mixlab.report.scene_view import as_diagnosis, view_scene
from mixlab.running.assessment import Assessment

MAX_SCENES = 500  # in the menu


def explore(diagnosis: Diagnosis | Assessment, *, audio: PathLike | None = None) -> widgets.VBox:
    """Pick a system, an error kind and a scene, worst first; see the scene, and play its mixture and stems.

    Parameters
    ----------
    diagnosis : Result or Diagnosis
        From `evaluate` on scenes, or from `diagnose`.
    audio : path-like, optional
        The folder of the scenes' audio, if the dataset's own paths do not lead to it.

    Returns
    -------
    ipywidgets.VBox
        To end a cell with.
    """
    diagnosed = as_diagnosis(diagnosis, "explore")
    ranked = list(diagnosis.summary["system"]) if isinstance(diagnosis, Assessment) else diagnosed.systems
    system = widgets.Dropdown(options=ranked, description="System")
    kind = widgets.Dropdown(
        options=[("any", None), *((name, name) for name in ERROR_KINDS)], index=0, description="Error"
    )
    scene = widgets.Dropdown(description="Scene")
    page = widgets.HTML()

    def show(_change: Any = None) -> None:
        try:
            view = None if scene.value is None else view_scene(diagnosed, scene.value, system.value, audio=audio)
            page.value = view.html if view else "<p>No scene has an error of this kind.</p>"
        except MixlabError as error:  # an exception in a callback would go unseen, and leave the last scene showing
            page.value = f"<p>{escape(str(error))}</p>"

    def list_scenes(change: Any = None) -> None:
        eids = diagnosed.worst_scenes(system.value, MAX_SCENES, kind=kind.value)["eid"].tolist()
        # Staying on a scene while the system changes is how two systems are compared.
        stays = change is not None and change["owner"] is system and scene.value in eids
        chosen = scene.value if stays else next(iter(eids), None)
        scene.unobserve(show, "value")
        scene.options, scene.value = eids, chosen
        scene.observe(show, "value")
        show()

    scene.observe(show, "value")
    system.observe(list_scenes, "value")
    kind.observe(list_scenes, "value")
    list_scenes()
    return widgets.VBox([widgets.HBox([system, kind, scene], layout={"flex_flow": "row wrap"}), page])
