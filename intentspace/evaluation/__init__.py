"""Evaluation of a model on labelled rows: metrics and error analysis for the terminal, as JSON and as HTML."""

from intentspace.evaluation.charts import render_tsne_svg
from intentspace.evaluation.report import Evaluation
from intentspace.evaluation.runner import evaluate

__all__ = ["Evaluation", "evaluate", "render_tsne_svg"]
