"""The commands inspect and convert."""

from collections import defaultdict
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from limphome.cli.printing import AsJson, print_json, print_table
from limphome.cli.reading import with_reading_options
from limphome.core.errors import InputError

if TYPE_CHECKING:
    from limphome.recordings import ReadOptions

app = typer.Typer()

MOST_ROWS = 80  # with more channels than this, a log's own fields are listed by message
MOST_EVENTS = 25
REPEAT_S = 5.0  # a message that comes again this soon is counted, not listed


@app.command()
@with_reading_options
def inspect(
    file: Annotated[Path, typer.Argument(help="A log, a table, a folder or a manifest.")],
    out: Annotated[Path | None, typer.Option(help="Save an overview plot: a folder, or a .png file.")] = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Show what a log holds: channels, rates, gaps, the autopilot's messages, and what failed first."""
    from limphome.reports import overview

    summary = overview.inspect(file, reading, out)
    if as_json:
        return print_json(summary)
    if "recordings" in summary:
        _print_recordings(summary)
    else:
        _print_channels(summary["channels"], in_full=bool(reading.channels))
        if not reading.channels:
            _print_timeline(summary)
        _print_facts(summary)
    plots = summary.get("plots", [])
    return print(f"Plot: {plots[0]}" + f" to {plots[-1]}" * (len(plots) > 1) if plots else "--out FOLDER saves a plot.")


@app.command()
@with_reading_options
def convert(
    file: Annotated[Path, typer.Argument(help="A log, a table or an ALFA flight's folder.")],
    target: Annotated[Path | None, typer.Argument(metavar="OUT", help="A .parquet, .csv or .tsv file.")] = None,
    out: Annotated[Path | None, typer.Option(help="Another way to give OUT.")] = None,
    resample: Annotated[float | None, typer.Option(metavar="HZ", help="Put all channels on one even clock.")] = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Save a log as Parquet, which keeps all of it, or as CSV."""
    from limphome import recordings

    if not (path := target or out) or (target and out):
        raise InputError("Give one file to write, as in: limphome convert flight.bin flight.parquet")
    recording = recordings.convert(file, path, reading, resample)
    if as_json:
        return print_json({"out": str(path), **recordings.describe(recording)})
    wrote = f"Wrote {path}: {len(recording.channels)} channels, {recording.duration_s:.1f} s."
    return print(*recording.notes, wrote, sep="\n")


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def _timing(channel: dict[str, Any]) -> list[str]:
    gaps = f"{channel['gaps']}, up to {channel['longest_gap_s']:.3g} s" if channel["gaps"] else ""
    return [str(channel["samples"]), _number(channel["rate_hz"]), gaps]


def _print_channels(channels: dict[str, dict[str, Any]], *, in_full: bool) -> None:
    listed = []
    by_message = defaultdict(list)
    for name, each in channels.items():
        message, _, field = name.partition(".")
        if field and not in_full and len(channels) > MOST_ROWS:
            by_message[message, *_timing(each)].append(field)
        else:
            listed.append([name, each["unit"], *_timing(each), _number(each["min"]), _number(each["max"])])
    if by_message:
        rows = [[*key, " ".join(fields[:12]) + " …" * (len(fields) > 12)] for key, fields in by_message.items()]
        print_table(["message", "samples", "Hz", "gaps", "fields"], rows)
        print("Each field is a channel, MESSAGE.field. --channels 'MESSAGE.*' shows their units and ranges.\n")
    if listed:
        print_table(["channel", "unit", "samples", "Hz", "gaps", "min", "max"], listed)


def _print_timeline(summary: dict[str, Any]) -> None:
    """The longest symptoms, among the last of the autopilot's words."""
    events, symptoms = _without_repeats(summary["events"]), _longest_first(summary["symptoms"])
    rows = [(each["t_s"], "autopilot", each["text"]) for each in events[-MOST_EVENTS:]]
    rows += [(each["start_s"], "SYMPTOM", _symptom(each)) for each in symptoms[:MOST_EVENTS]]
    rows += [(each["start_s"], "DIAGNOSIS", _symptom(each)) for each in summary["diagnosis"][:MOST_EVENTS]]
    rows += [(t_s, "IMPACT", "it hits the ground") for t_s in summary["impacts_s"]]
    if rows:
        print()
        print_table(["s", "from", "what"], [[f"{t_s:.1f}", *rest] for t_s, *rest in sorted(rows, key=itemgetter(0))])
    if unlisted := sum(max(len(each) - MOST_EVENTS, 0) for each in (events, symptoms, summary["diagnosis"])):
        print(f"{unlisted} more are listed with --json, or with --start and --end.")


def _without_repeats(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    runs: list[list[dict[str, Any]]] = []
    latest: dict[str, list[dict[str, Any]]] = {}
    for event in events:
        run = latest.get(event["text"])
        if not run or event["t_s"] - run[-1]["t_s"] > REPEAT_S:
            runs.append(run := [])
            latest[event["text"]] = run
        run.append(event)
    return [
        first | {"text": f"{first['text']} ({1 + len(later)} times, until {later[-1]['t_s']:.1f} s)"}
        if later
        else first
        for first, *later in runs
    ]


def _longest_first(symptoms: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(symptoms, key=lambda each: each["start_s"] - each["end_s"])


def _symptom(symptom: dict[str, Any]) -> str:
    return f"{symptom['text']}, until {symptom['end_s']:.1f} s"


def _faults(summary: dict[str, Any]) -> str:
    return "; ".join(
        f"{fault['target']} {fault['kind']} from {fault['onset_s']:.2f} s".strip()
        + ("" if fault["end_s"] is None else f" to {fault['end_s']:.2f} s")
        for fault in summary["faults"][:10]
    ) + "; …" * (len(summary["faults"]) > 10)


def _print_facts(summary: dict[str, Any]) -> None:
    print(f"\n{summary['format']}, {summary['duration_s']:.2f} s, {len(summary['channels'])} channels.")
    if summary["started_at"]:
        print(f"0 s is {summary['started_at']}")
    if summary["flights_s"] is not None:
        flights = ", ".join(f"{a:.1f} to {b:.1f} s" for a, b in summary["flights_s"]) or "never"
        endings = [f"; impact at {t_s:.1f} s" for t_s in summary["impacts_s"]]
        print(f"In the air: {flights}", *endings, "; no landing is logged" * summary["ends_in_the_air"], sep="")
    if cause := summary["first_cause"]:
        print(f"First cause: from {cause['start_s']:.1f} s, {cause['text']}")
    print("Labelled faults:", _faults(summary) or "none")
    for title, texts in (("Lost", summary["losses"]), ("Note", summary["notes"])):
        for text in texts:
            print(f"{title}: {text}")


def _print_recordings(summary: dict[str, Any]) -> None:
    groups = list(dict.fromkeys(each["group"] for each in summary["recordings"]))
    rows = [
        [
            str(number),
            f"{each['source']} {each['variant']}".strip(),
            f"{each['duration_s']:.1f}",
            str(len(each["channels"])),
            str(groups.index(each["group"]) + 1),
            _faults(each),
            "{start_s:.0f} s: {text}".format_map(each["first_cause"]) if each["first_cause"] else "",
        ]
        for number, each in enumerate(summary["recordings"], 1)
    ]
    print_table(["", "recording", "seconds", "channels", "group", "faults", "first cause"], rows)
    shared = list(summary["channels"])
    print(f"\n{len(rows)} recordings in {len(groups)} groups, {summary['duration_s']:.0f} s in all.")
    print(f"Channels that all have: {', '.join(shared[:30]) or 'none'}" + ", …" * (len(shared) > 30))
