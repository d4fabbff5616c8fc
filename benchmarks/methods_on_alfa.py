"""The papers' methods on ALFA flights that they have not seen. Each row is `limphome evaluate METHOD --folds 3`."""

import sys

from trials import DATA, row, table

import limphome

ALFA = DATA / "alfa"
METHODS = ("cae-svdd", "ts-mscnn", "svdd", "ae", "lstm-ae", "lstm", "cnn", "scnn", "mlstm", "convlstm")
FOLDS = 3
FORMATS = {"mean_delay_s": ".1f", "auroc": ".2f", "average_precision": ".2f", "accuracy": ".3f", "f1": ".2f"}


def show(name, totals):
    figures = ("-" if totals[key] is None else format(totals[key], form) for key, form in FORMATS.items())
    row(name, f"{totals['flights_right']}/{totals['flights']}", str(totals["false_alarms"]), *figures)


def main():
    flights = limphome.read_all(ALFA)
    table("Method", "Flights right", "False alarms", "Mean delay (s)", "AUROC", "Average precision", "Accuracy", "F1")
    for method in sys.argv[1:] or METHODS:
        evaluation = limphome.evaluate(method, flights, folds=FOLDS)
        show(f"`{method}`", evaluation.totals())
    show("always normal", evaluation.always_normal.totals())


if __name__ == "__main__":
    main()
