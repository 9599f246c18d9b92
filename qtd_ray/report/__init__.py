"""How a synthetic table compares with the real one: figures, a verdict, and one offline page."""

from qtd_ray.report.comparison import compare, score
from qtd_ray.report.page import Report

__all__ = ["Report", "compare", "score"]
