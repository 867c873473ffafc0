"""The discovered intents as one self-contained HTML page."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from intentspace.data import Example
from intentspace.discovery.texts import sample_indices
from intentspace.evaluation.charts import render_tsne_svg
from intentspace.evaluation.page import create_environment

if TYPE_CHECKING:
    from intentspace.discovery.api import Discovery

MAX_UNASSIGNED_EXAMPLES = 25


def render_page(discovery: Discovery, title: str) -> str:
    """Render the map, the clusters, and a sample of the unassigned messages."""
    examples: Sequence[Example] = discovery.map_examples
    unassigned = [example.text for example in examples if not example.intents]
    names = list(discovery)
    has_map = len(examples) > 1 and names
    return (
        create_environment("intentspace.discovery")
        .get_template("discovery.html")
        .render(
            title=title,
            discovery=discovery,
            unassigned=[unassigned[index] for index in sample_indices(len(unassigned), MAX_UNASSIGNED_EXAMPLES)],
            tsne_svg=render_tsne_svg(examples, discovery.map_vectors, names, discovery.centroids) if has_map else "",
        )
    )
