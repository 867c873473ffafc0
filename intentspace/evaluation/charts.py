"""The report's charts, as standalone or inline SVG. ElementTree escapes the text."""

import colorsys
from collections import Counter
from collections.abc import Collection, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from intentspace.data.examples import Example
from intentspace.evaluation.formatting import METRIC_NAMES, format_percent, replace_control_characters

WIDTH = 900
MAP_HEIGHT = 620
MAP_MARGIN = 40
MAX_MAP_LABELS = 1_000
TEXT_COLOR, MUTED_COLOR, GRID_COLOR = "#1c2430", "#667085", "#e4e7ec"
CURVE_COLORS = {"micro_f1": "#2456c9", "in_scope_accuracy": "#12805c", "out_of_scope_recall": "#c2570c"}
CURVE_COLORS |= {"precision": "#2456c9", "precision_lower": "#9db4ea"}
CURVE_NAMES = METRIC_NAMES | {"precision": "Precision", "precision_lower": "Lower bound of the 95% interval"}


def render_tsne_svg(
    examples: Sequence[Example],
    text_vectors: np.ndarray,
    labels: Sequence[str],
    label_vectors: np.ndarray,
    unseen: Collection[str] = (),
    predictions: Sequence[Collection[str]] | None = None,
) -> str:
    """Draw utterances as dots and labels as diamonds, hollow if unseen, in one t-SNE map. Hovering shows the text.

    Args:
        examples: The utterances to draw.
        text_vectors: (len(examples), H) embeddings.
        labels: The label names.
        label_vectors: (len(labels), H) embeddings.
        unseen: The labels without training rows.
        predictions: The predicted intents of each example. If given, errors are outlined.
    """
    if (len(text_vectors), len(label_vectors)) != (len(examples), len(labels)):
        raise ValueError(f"The map needs {len(examples)} text vectors and {len(labels)} label vectors.")
    support = Counter(intent for example in examples for intent in example.intents)
    label_indices = sorted(range(len(labels)), key=lambda index: -support[labels[index]])[:MAX_MAP_LABELS]
    colors = {labels[index]: _generate_color(rank) for rank, index in enumerate(label_indices)}
    points = _project_vectors(np.concatenate([text_vectors, label_vectors[label_indices]]))

    svg = _create_svg(MAP_HEIGHT, "t-SNE map of utterances and labels")
    for row, example in enumerate(examples):
        predicted = example.intents if predictions is None else predictions[row]
        _draw_utterance(svg, points[row], example, predicted, colors)
    positions = {labels[index]: point for index, point in zip(label_indices, points[len(examples) :], strict=True)}
    for label, (x, y) in positions.items():
        fill, stroke = ("white", colors[label]) if label in unseen else (colors[label], TEXT_COLOR)
        diamond = _add_node(svg, "path", d=f"M{x},{y} m0,-7 l7,7 -7,7 -7,-7z", fill=fill, stroke=stroke, stroke_width=2)
        _add_node(diamond, "title", f"{label} (unseen)" if label in unseen else label)
    _draw_label_names(svg, positions)
    return tostring(svg, encoding="unicode")


def render_curve_svg(curve: Sequence[dict[str, float]], x_key: str, marker: tuple[float, str] | None) -> str:
    """Plot the metrics of `curve` as lines. Hovering shows their values.

    Args:
        curve: The points, with values between 0 and 1. The keys that `CURVE_COLORS` has are plotted.
        x_key: The key of the horizontal axis, and its title.
        marker: The position and the caption of a vertical line.
    """
    height, left, right, top, bottom = 340, 52, WIDTH - 20, 56, 296
    keys = [key for key in CURVE_COLORS if key in curve[0]]
    minimum = min(9, int(10 * min(point.get(key, 1) for point in curve for key in keys))) / 10

    def scale_x(value: float) -> float:
        return round(left + value * (right - left), 1)

    def scale_y(value: float) -> float:
        return round(bottom - (value - minimum) / (1 - minimum) * (bottom - top), 1)

    svg = _create_svg(height, f"Metrics at each {x_key}")
    axes = _add_node(svg, "g", text_anchor="middle", fill=MUTED_COLOR)
    for x_tick, y_tick in np.linspace((0, minimum), (1, 1), 6):
        _add_node(axes, "path", d=f"M{left},{scale_y(y_tick)} H{right}", stroke=GRID_COLOR)
        _add_node(axes, "text", f"{y_tick:.0%}", x=left - 8, y=scale_y(y_tick) + 4, text_anchor="end")
        _add_node(axes, "text", f"{x_tick:g}", x=scale_x(x_tick), y=bottom + 18)
    _add_node(axes, "text", x_key, x=scale_x(0.5), y=bottom + 36)
    if marker:
        x, anchor = scale_x(marker[0]), "end" if marker[0] > 0.9 else "middle"
        _add_node(svg, "path", d=f"M{x},{top - 6} V{bottom}", stroke=TEXT_COLOR, stroke_dasharray="4 3")
        _add_node(svg, "text", marker[1], x=x, y=top - 12, text_anchor=anchor, font_weight=600)

    for index, key in enumerate(keys):
        line = _add_node(svg, "g", fill="none", stroke=CURVE_COLORS[key], stroke_width=2.5, stroke_linecap="round")
        vertices = [f"{scale_x(point[x_key])},{scale_y(point[key])}" for point in curve if key in point]
        _add_node(line, "polyline", points=" ".join(vertices[:1] + vertices), stroke_linejoin="round")  # one is a dot
        _add_node(line, "path", d=f"M{left + 170 * index},14 h18")
        _add_node(svg, "text", CURVE_NAMES[key], x=left + 170 * index + 24, y=18)
    for point in curve:  # an invisible hover target for each point
        target = _add_node(svg, "rect", x=scale_x(point[x_key]) - 4, y=top, width=8.5, height=bottom - top, opacity=0)
        values = (f"{CURVE_NAMES[key]} {format_percent(point[key])}" for key in keys if key in point)
        _add_node(target, "title", f"At {x_key} {point[x_key]:.2g}: {', '.join(values)}")
    return tostring(svg, encoding="unicode")


def _project_vectors(vectors: np.ndarray) -> np.ndarray:
    """(N, H) vectors to (N, 2) positions on the map."""
    from sklearn.manifold import TSNE

    # A random start, because the default (PCA) divides by zero when all the vectors are the same.
    perplexity = min(30, max(1, (len(vectors) - 1) / 3))
    points = TSNE(perplexity=perplexity, metric="cosine", init="random", random_state=0).fit_transform(vectors)
    normalized = (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(min=1e-12)
    return (MAP_MARGIN + normalized * (np.array([WIDTH, MAP_HEIGHT]) - 2 * MAP_MARGIN)).round(1)


def _draw_utterance(
    svg: Element, point: np.ndarray, example: Example, predicted: Collection[str], colors: dict[str, str]
) -> None:
    """A dot with a ring of color for each intent, grey when out of scope."""
    x, y = point
    dot = _add_node(svg, "g", opacity=0.8)
    caption = f"{example.text[:300]} | {', '.join(example.intents) or 'out of scope'}"
    if set(predicted) != set(example.intents):
        caption += f" | predicted: {', '.join(predicted) or 'nothing'}"
        _add_node(dot, "circle", cx=x, cy=y, r=5.5, fill="none", stroke=TEXT_COLOR)
    _add_node(dot, "title", caption)
    fills = [colors.get(intent, MUTED_COLOR) for intent in example.intents] or ["#b8bfca"]
    for ring, fill in enumerate(fills):
        _add_node(dot, "circle", cx=x, cy=y, r=round(4 * (1 - ring / len(fills)) ** 0.5, 1), fill=fill)


def _draw_label_names(svg: Element, positions: dict[str, np.ndarray]) -> None:
    """Name each label above or below its diamond, unless that would cover an earlier name."""
    names = _add_node(svg, "g", text_anchor="middle", font_weight=600, pointer_events="none")
    occupied: list[tuple[float, float, float]] = []
    for label, (x, y) in positions.items():
        name = label if len(label) <= 32 else f"{label[:31]}…"
        half_width = 3.9 * len(name)
        x = round(min(max(x, half_width), WIDTH - half_width), 1)
        for baseline in (round(y - 12), round(y + 21)):
            if all(abs(x - x2) > half_width + width2 or abs(baseline - y2) > 14 for x2, y2, width2 in occupied):
                occupied.append((x, baseline, half_width))
                _add_node(names, "text", name, x=x, y=baseline, stroke="white", stroke_width=3, paint_order="stroke")
                break


def _generate_color(rank: int) -> str:
    """Hues a golden angle apart stay distinct for any number of labels."""
    red, green, blue = colorsys.hls_to_rgb((0.6 + 0.382 * rank) % 1, (0.46, 0.6, 0.36)[rank % 3], 0.68)
    return f"#{int(255 * red):02x}{int(255 * green):02x}{int(255 * blue):02x}"


def _create_svg(height: int, description: str) -> Element:
    style = {"font-family": "system-ui, sans-serif", "font-size": "12", "fill": TEXT_COLOR, "aria-label": description}
    svg = Element("svg", style, xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {height}", role="img")
    _add_node(svg, "rect", width=WIDTH, height=height, fill="white")
    return svg


def _add_node(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    element = SubElement(parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()})
    element.text = replace_control_characters(text)
    return element
