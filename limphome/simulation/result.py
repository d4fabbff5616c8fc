"""A scenario's variants side by side, with the verdict of its requirements."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from limphome.core.output import whole_files
from limphome.scenarios.scenario import Scenario
from limphome.simulation.breaches import Breach, first_breach
from limphome.simulation.jobs import Job, Outcome
from limphome.simulation.verdicts import NO_CRASH, Judgement, Verdict, caveats_on, judge

if TYPE_CHECKING:
    import polars as pl

FORMAT_VERSION = 1
FILES = ("scores.json", "trace.parquet", "vibration.parquet")


@dataclass(frozen=True)
class Result:
    """What `run` returns."""

    scenario: Scenario
    outcomes: dict[str, Outcome]

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """Each variant's scores, as in `scores.json`."""
        return {variant: outcome.scores for variant, outcome in self.outcomes.items()}

    @property
    def judgement(self) -> Judgement:
        return judge(self.scenario, self.scores, self.scenario.judged_variant)

    @property
    def verdicts(self) -> list[Verdict]:
        return self.judgement.verdicts

    @cached_property
    def breaches(self) -> dict[str, Breach]:
        """When and where each failed requirement was first broken, by its score."""
        found = {
            each.score: first_breach(each.score, wanted, Job(self.scenario, each.variant), self.outcomes[each.variant])
            for each in self.verdicts
            if not each.passed
            for wanted in [self.scenario.require.get(each.score, NO_CRASH)]
        }
        return {score: breach for score, breach in found.items() if breach}

    @property
    def caveats(self) -> list[str]:
        """What a reader of the verdict should know, though it fails nothing."""
        variant = self.scenario.judged_variant
        of_run = [*caveats_on(self.scenario, self.scores[variant]), *self.outcomes[variant].caveats]
        return of_run + self.scenario.route.notes

    @property
    def passed(self) -> bool:
        has_error = any(scores.get("error") for scores in self.scores.values())
        return not has_error and self.judgement.passed

    @cached_property
    def trace(self) -> "pl.DataFrame":
        """A row for each tick of each variant."""
        return self._stack(self._trace_tables()).collect()

    @cached_property
    def vibration(self) -> "pl.DataFrame | None":
        """The simulated accelerometers at 1 kHz, if the scenario has a detector."""
        return self._stack(tables).collect() if (tables := self._vibration_tables()) else None

    def __repr__(self) -> str:
        return f"<Result of {self.scenario.name}: {'passed' if self.passed else 'failed'}; {', '.join(self.outcomes)}>"

    def summary(self) -> dict[str, Any]:
        """The content of `scores.json`."""
        breaches = {score: each._asdict() for score, each in self.breaches.items()}
        return {
            "format_version": FORMAT_VERSION,
            "limphome_version": version("limphome"),
            "scenario": self.scenario.name,
            "passed": self.passed,
            "judged_variant": self.scenario.judged_variant,
            "requirements": [each._asdict() | {"first_broken": breaches.get(each.score)} for each in self.verdicts],
            "objections": self.judgement.objections,
            "caveats": self.caveats,
            "variants": self.scores,
            "settings": self.scenario.settings,
        }

    def save(self, folder: str | Path) -> None:
        """Write `scores.json`, `trace.parquet` and, if there is any, `vibration.parquet`."""
        metadata = {"limphome_trace_version": str(FORMAT_VERSION)}
        with whole_files(Path(folder), FILES) as scratch:
            scores, trace, vibration = (scratch / name for name in FILES)
            scores.write_text(json.dumps(self.summary(), indent=2, allow_nan=False), encoding="utf-8")
            for path, tables in ((trace, self._trace_tables()), (vibration, self._vibration_tables())):
                if tables:  # streamed, since the columns of text would take more memory than all the rest
                    self._stack(tables).sink_parquet(path, compression="lz4", metadata=metadata)

    def _trace_tables(self) -> dict[str, dict[str, Any]]:
        return {variant: outcome.trace for variant, outcome in self.outcomes.items()}

    def _vibration_tables(self) -> dict[str, dict[str, Any]]:
        return {variant: _with_shaft_speeds(outcome) for variant, outcome in self.outcomes.items() if outcome.vibration}

    def _stack(self, tables: dict[str, dict[str, Any]]) -> "pl.LazyFrame":
        """With a `fault` column, so that a detector trained on the file never takes a fault for health."""
        import polars as pl

        t_s, is_faulty = pl.col("t_s"), pl.col("variant") != "healthy"
        labels = [
            pl.when(is_faulty & (t_s >= each.at_s) & (t_s < (each.end_s or math.inf))).then(
                pl.lit(f"{each.target}:{each.kind}")
            )
            for each in self.scenario.faults
        ]
        fault = pl.concat_str(labels or [pl.lit("")], separator=" + ", ignore_nulls=True).replace("", "none")
        frames = [pl.LazyFrame(table).select(pl.lit(name).alias("variant"), pl.all()) for name, table in tables.items()]
        return pl.concat(frames, how="diagonal").with_columns(fault=fault)


def _with_shaft_speeds(outcome: Outcome) -> dict[str, Any]:
    """The tachometers, held to the vibration's clock, since a vibration detector reads both."""
    t_s = outcome.vibration["t_s"]
    counts = np.diff(np.searchsorted(t_s, outcome.trace["t_s"][1:] - 1e-9), prepend=0, append=len(t_s))
    shafts = [name for name in outcome.trace if name.endswith(".shaft_radps") and not name.startswith("true.")]
    return outcome.vibration | {name: outcome.trace[name].repeat(counts) for name in shafts}
