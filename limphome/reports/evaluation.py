"""An evaluation as tables and as a plot."""

import math
from pathlib import PurePath

import numpy as np
from matplotlib.axes import Axes

from limphome.detectors.evaluation import Evaluation, FigureTable, Trial
from limphome.detectors.evaluation.metrics import Decisions, Figure
from limphome.detectors.evaluation.trial import LABEL_LAG_S
from limphome.reports.colours import ALARM_COLOUR, INK
from limphome.reports.figures import canvas, png

_FIGURES = {
    "share_right": ("Share right", ".0%"),
    "mean_delay_s": ("Mean delay (s)", ".2f"),
    "false_alarms_per_hour": ("False alarms an hour", ".1f"),
    "auroc": ("AUROC", ".3f"),
    "average_precision": ("Average precision", ".3f"),
    "accuracy": ("Accuracy", ".3f"),
    "precision": ("Precision", ".3f"),
    "recall": ("Recall", ".3f"),
    "f1": ("F1", ".3f"),
    "g_mean": ("G-mean", ".3f"),
}
_HEALTHY_COLOUR, _FAULTY_COLOUR, _RIGHT_COLOUR = "#c9d6e2", "#f2c894", "#1e8449"
MOST_TIMELINES = 60


def evaluation_tables(evaluation: Evaluation) -> list[FigureTable]:
    """The recordings that it got wrong, the two confusion matrices, and the figures."""
    wrong = [
        [each.source, each.labelled, each.outcome, each.named, _number(each.alarm_s, ".1f")]
        for each in evaluation.trials
        if not each.is_right
    ]
    counts = evaluation.totals()["confusion"]
    tables = [
        FigureTable("Judged wrongly", ["Recording", "Labelled", "Outcome", "Named", "Alarm (s)"], wrong),
        _parts_table(evaluation),
        FigureTable(
            "Decisions",
            ["Labelled", "Under the threshold", "Over it"],
            [["healthy", counts["tn"], counts["fp"]], ["faulty", counts["fn"], counts["tp"]]],
        ),
        _figures_table(evaluation),
    ]
    return [table for table in tables if table.rows]


def _parts_table(evaluation: Evaluation) -> FigureTable:
    counts = evaluation.parts_named
    labels, names = (sorted(set(side)) for side in zip(*counts, strict=True))
    rows = [[label, *(str(counts[label, name] or "") for name in names)] for label in labels]
    return FigureTable("Part named by the first alarm", ["Labelled then", *names], rows)


def _figures_table(evaluation: Evaluation) -> FigureTable:
    columns = {evaluation.method: evaluation, 'Always "normal"': evaluation.always_normal}
    if subset := evaluation.without_emergency_route:
        columns["No emergency route"] = subset
    right = [f"{sum(each.is_right for each in one.trials)} of {len(one.trials)}" for one in columns.values()]
    rows = [
        [label, *(_with_interval(one.figures[name], style) for one in columns.values())]
        for name, (label, style) in _FIGURES.items()
    ]
    groups, folds = (len({getattr(each, key) for each in evaluation.trials}) for key in ("group", "fold"))
    return FigureTable(
        f"{groups} groups held out in {folds} folds, with 95% intervals",
        ["Figure", *columns],
        [["Recordings right", *right], *rows],
        [
            f"Right: healthy with no alarm, or a first alarm no earlier than {LABEL_LAG_S} s before the onset.",
            "From AUROC down, each decision counts once, and a fault is the positive class.",
        ],
    )


def _with_interval(figure: Figure, style: str) -> str:
    value, low, high = (_number(each, style) for each in figure)
    return value if low == high else f"{value} ({low} to {high})"


def _number(value: float, style: str) -> str:
    return format(value, style) if math.isfinite(value) else "-"


def plot_evaluation(evaluation: Evaluation) -> bytes:
    """A PNG image: each recording's onset and first alarm, the ROC and precision-recall curves, and delays."""
    shown = sorted(evaluation.trials, key=lambda each: each.is_right)[:MOST_TIMELINES]
    heights = [0.8 + 0.16 * len(shown), 2.9]
    with canvas(sum(heights)) as figure:
        grid = figure.add_gridspec(2, height_ratios=heights)
        above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        right = sum(each.is_right for each in evaluation.trials)
        above.suptitle(f"{evaluation.method}, held out: {right} of {len(evaluation.trials)} right", x=0.01, ha="left")
        _draw_timelines(above.subplots(), shown)
        roc, precision_recall, delays = below.subplots(1, 3)
        _draw_curves(roc, precision_recall, evaluation.trials)
        _draw_delays(delays, evaluation.trials)
        return png(figure)


def _draw_timelines(panel: Axes, trials: list[Trial]) -> None:
    for row, trial in enumerate(trials):
        for faulty, colour, label in ((False, _HEALTHY_COLOUR, "healthy"), (True, _FAULTY_COLOUR, "faulty")):
            where = (trial.faulty == faulty) & ~np.isnan(trial.scores)
            panel.fill_between(
                trial.t_s,
                row - 0.35,
                row + 0.35,
                where,
                color=colour,
                linewidth=0,
                label=None if row else label,
            )
    for right, colour, label in ((True, _RIGHT_COLOUR, "first alarm"), (False, ALARM_COLOUR, "false alarm")):
        times = [each.alarm_s if each.is_right == right else math.nan for each in trials]
        panel.plot(times, range(len(trials)), "D", color=colour, markersize=4, label=label)
    panel.set_yticks(range(len(trials)), [name[-60:] for name in _short_names(trials)], fontsize=7)
    for text, trial in zip(panel.get_yticklabels(), trials, strict=True):
        text.set_color(INK if trial.is_right else ALARM_COLOUR)
    panel.set(xlabel="time (s)", ylim=(len(trials) - 0.4, -0.6))
    panel.grid(False, axis="y")
    panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0)


def _short_names(trials: list[Trial]) -> list[str]:
    """Each file's name, with its folder if names repeat."""
    paths = [PurePath(each.source) for each in trials]
    depth = 1 if len({path.name for path in paths}) == len(paths) else 2
    return ["/".join(path.parts[-depth:]) for path in paths]


def _draw_curves(roc: Axes, precision_recall: Axes, trials: list[Trial]) -> None:
    false, true = Decisions(trials).counts().cumsum(axis=1)
    if false.any() and true.any():
        roc.plot(np.r_[0, false / false[-1]], np.r_[0, true / true[-1]])
        precision_recall.step(true / true[-1], true / (true + false))
        precision_recall.axhline(true[-1] / (true[-1] + false[-1]), color="grey", linestyle=":")
    roc.plot([0, 1], [0, 1], color="grey", linestyle=":")
    roc.set(title="ROC (dotted: chance)", xlabel="share of healthy decisions over", ylabel="recall")
    precision_recall.set(title="Precision and recall", xlabel="recall", ylabel="precision", ylim=(0, 1.03))


def _draw_delays(panel: Axes, trials: list[Trial]) -> None:
    delays_s = np.sort([each.delay_s for each in trials if each.outcome == "detected"])
    faults = sum(math.isfinite(each.onset_s) for each in trials)
    panel.step(np.r_[0, delays_s], np.arange(len(delays_s) + 1) / max(faults, 1), where="post")
    panel.set(title="Faults found", xlabel="delay (s)", ylabel="share", ylim=(0, 1.03), xlim=(0, None))
