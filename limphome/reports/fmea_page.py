"""The report of an FMEA."""

from collections import defaultdict
from collections.abc import Sequence

from limphome.reports import fmea_words
from limphome.reports.page import render_page
from limphome.studies.fmea.analysis import Fmea
from limphome.studies.fmea.findings import FailureRow, is_pair
from limphome.studies.plan import firmware_in


def render_fmea(analysis: Fmea) -> str:
    singles = [row for row in analysis.rows if not is_pair(row)]
    by_part: dict[str, dict[str, FailureRow]] = defaultdict(dict)
    for row in singles:
        by_part[row["target"]][row["kind"]] = row
    return render_page(
        "fmea.html",
        analysis.scenario,
        varied=["seed", *(axis.key for axis in analysis.space.axes)],
        firmware=firmware_in(analysis.table),
        summary=analysis.summary(),
        words=fmea_words,
        variants=analysis.variants,
        axes=analysis.space.axes,
        singles=singles,
        by_part=by_part,
        pairs=_by_both_parts([row for row in analysis.rows if is_pair(row)]),
        anchors={
            (row["target"], row["kind"]): f"row-{place}"
            for place, row in enumerate([analysis.no_failure, *analysis.rows])
        },
    )


def _by_both_parts(pairs: Sequence[FailureRow]) -> dict[tuple[str, ...], FailureRow]:
    return {tuple(row["target"].split(" + ")): row for row in pairs}
