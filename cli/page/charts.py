"""Charts as inline SVG. Their colours and font are the page's, so they follow it into dark mode."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Literal
from xml.etree import ElementTree

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from pctl.scheduler.outputs.report.evaluation import THRESHOLDS, Evaluation

COLOURS = 6
# matplotlib knows no CSS variables. It draws in these stand-ins, which are replaced afterwards.
_VARIABLES = [*(f"c{number}" for number in range(COLOURS)), "soft", "line", "card"]
_STAND_IN = {name: f"#0101{number:02}" for number, name in enumerate(_VARIABLES)}
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 11.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "lines.linewidth": 2,
    "axes.facecolor": "none",
    "grid.color": _STAND_IN["line"],
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _STAND_IN["soft"]),
    **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 0),
    **dict.fromkeys(["xtick.major.pad", "ytick.major.pad", "axes.labelpad"], 7),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}
_NAME_CHARACTERS = 26
_MOST_NAMES = 60
_SIDES: tuple[tuple[int, Literal["left", "right", "center"]], ...] = ((8, "left"), (-8, "right"), (0, "center"))


def threshold_curves(evaluation: Evaluation, figures: Sequence[str], threshold: float | None) -> Markup:
    with _axes(420, 260) as axes:
        for number, name in enumerate(figures):
            curve = getattr(evaluation.curves, name)
            if name == "hierarchical_precision":
                curve = np.where(curve > 0, curve, np.nan)  # Where no label is given, there is none.
            axes.plot(THRESHOLDS, curve, color=_colour(number))
        if threshold:
            axes.axvline(threshold, color=_STAND_IN["soft"], linewidth=1, linestyle=(0, (4, 3)))
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Threshold")
        return _svg(axes, "Scores against the threshold")


def loss_bases(runs: Sequence[tuple[str, list[float]]]) -> list[str]:
    """The legend of `loss_curves`, in the order of the colours."""
    return list(dict.fromkeys(base for base, _ in runs))


def loss_curves(runs: Sequence[tuple[str, list[float]]]) -> Markup:
    bases = loss_bases(runs)
    with _axes(420, 230) as axes:
        for base, losses in runs:
            look = {"color": _colour(bases.index(base)), "linewidth": 1.5, "alpha": 0.8, "markersize": 3.5}
            axes.plot(range(1, len(losses) + 1), losses, marker="o" if len(losses) <= 30 else "")[0].set(**look)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(ylim=(0, axes.dataLim.ymax * 1.08 or 1), xlabel="Epoch")
        return _svg(axes, "Mean training loss in each epoch")


def f1_by_prevalence(evaluation: Evaluation, width: int, height: int) -> Markup:
    points = [
        (name, (node.support / evaluation.rows, node.f1.value), number)
        for number, nodes in enumerate([evaluation.scores.labels, evaluation.scores.groups])
        for name, node in nodes.items()
        if node.support
    ]
    with _axes(width, height) as axes:
        for _, point, number in reversed(points):
            axes.plot(*point, "o", color=_colour(number), markersize=8 + 4 * number, mec=_STAND_IN["card"])
        axes.set(xscale="log", ylim=(-0.05, 1.05), xlabel="Share of the rows that have it", ylabel="F1")
        ticks = [digit / 10**power for power in range(7) for digit in ((1, 2, 5) if width > 500 else (1, 3))]
        axes.set_xticks(ticks, [f"{tick * 100:g}%" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlim(min((share for _, (share, _), _ in points), default=0.1) / 1.4, 1.1)
        _name_points(axes, sorted(points, key=lambda each: -each[1][0]))
        return _svg(axes, "F1 against prevalence")


def _name_points(axes: Axes, points: Sequence[tuple[str, tuple[float, float], int]]) -> None:
    """A name goes beside its point if it fits, with a count of the others on that spot. The table has them all."""
    renderer = RendererSVG(1, 1, io.StringIO())  # type: ignore[no-untyped-call]
    taken = [Bbox([centre, centre]).padded(4) for _, point, _ in points for centre in [axes.transData.transform(point)]]
    piles: dict[tuple[tuple[float, float], int], list[str]] = {}
    for name, point, number in points:
        piles.setdefault((point, number), []).append(name)
    for (point, number), [name, *others] in list(piles.items())[:_MOST_NAMES]:
        shown = "".join(filter(str.isprintable, name))
        shown = shown if len(shown) <= _NAME_CHARACTERS else f"{shown[: _NAME_CHARACTERS - 1].rstrip()}…"
        shown += f" +{len(others)}" if others else ""
        note = axes.annotate(shown, point, (0, 0), textcoords="offset points", va="center", fontsize=10.5)
        note.set_color(_colour(number) if number else _STAND_IN["soft"])
        for up, (across, side) in product((0, 12, -12), _SIDES):
            note.set(position=(across, up), horizontalalignment=side)
            box = note.get_window_extent(renderer)
            if all(axes.bbox.padded(6).contains(*corner) for corner in box.corners()) and not box.count_overlaps(taken):
                taken.append(box.padded(1))
                break
        else:
            note.remove()


def _colour(number: int) -> str:
    return _STAND_IN[f"c{number % COLOURS}"]


@contextmanager
def _axes(width: int, height: int) -> Iterator[Axes]:
    """The size is in the SVG's own units. The user's matplotlibrc, which might ask for TeX, has no say."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # Browsers draw.
        figure = FigureCanvasSVG(Figure((width / 72, height / 72), dpi=72)).figure
        yield figure.add_axes((50 / width, 44 / height, 1 - 64 / width, 1 - 54 / height))


def _svg(axes: Axes, description: str) -> Markup:
    axes.figure.canvas.print_figure(drawn := io.StringIO(), format="svg", facecolor="none")
    root = ElementTree.fromstring(drawn.getvalue())
    markers = {f"#{path.get('id')}": path.attrib["d"] for path in root.iterfind(".//{*}defs/{*}path")}
    root[:] = root.findall("{*}g")
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        # Ids would clash between charts, so nothing may refer to one.
        element[:] = [child for child in element if not child.tag.endswith("defs")]
        element.attrib = {name: value for name, value in element.items() if name not in ("id", "clip-path")}
        if element.tag == "use":
            shape, x, y = (element.attrib.pop(name) for name in ("{http://www.w3.org/1999/xlink}href", "x", "y"))
            element.tag = "path"
            element.attrib |= {"d": markers[shape], "transform": f"translate({x} {y})"}
        if look := element.get("style"):
            look = re.sub(r"#0101(\d\d)", lambda match: f"var(--{_VARIABLES[int(match[1])]})", look)
            element.set("style", re.sub("font-family: [^;]*;?", "", look))
    root.attrib = {"viewBox": root.attrib["viewBox"], "class": "chart", "role": "img", "aria-label": description}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
