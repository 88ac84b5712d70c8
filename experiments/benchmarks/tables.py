"""The benchmark's page."""

import itertools
from collections.abc import Sequence

from lidjax.experiments.benchmarks.cases import OURS
from lidjax.report.document import MISSING, Page, Section, Table, number
from lidjax.report.intervals import with_interval
from lidjax.runs.runner import Row


def benchmark_page(rows: Sequence[Row]) -> Page:
    races = [list(race) for _, race in itertools.groupby(rows, lambda row: row["case"])]
    header = ("Case", "lidjax", "Fastest peer", "Its time", "Times faster", "Peak MB")
    caption = "Median seconds."
    if rates := [row["flops"] / row["seconds"] for row in rows if _is_product(row)]:
        caption += f" This machine multiplies float32 matrices at {max(rates) / 1e9:.0f} GFLOP/s."
    tables = [Table(header, [_summary(race) for race in races], caption)]
    if approximate := [row for row in rows if "recall" in row]:
        recalls = [
            (row["case"], row["contender"], number(row["seconds"]), f"{row['recall']:.3f}")
            for row in approximate
        ]
        tables.append(Table(("Case", "Contender", "Seconds", "Recall"), recalls))
    if scored := [row for row in rows if "accuracies" in row]:
        lines = [
            (r["case"], r["contender"], with_interval(r["accuracies"], scale=100)) for r in scored
        ]
        tables.append(Table(("Case", "Contender", "Test accuracy, %"), lines))
    if starts := [race for race in races if _is_timed_start(race)]:
        ratios = [(ours["case"], number(ours["seconds"] / jax["seconds"])) for ours, jax in starts]
        tables.append(Table(("Case", "Times as long as JAX alone"), ratios))
    columns = ("seconds", "least", "most", "compile_seconds", "peak_mb")
    details = Table(
        ("Case", "Contender", "Median", "Least", "Most", "Compiling", "Peak MB", "Calls", "Status"),
        [
            (
                row["case"],
                row.get("contender", MISSING),
                *(number(row.get(column)) for column in columns),
                str(row.get("calls", MISSING)),
                row["status"],
            )
            for row in rows
        ],
    )
    sections = [Section("Results", tables), Section("Every contender", [details])]
    return Page("lidjax beside its peers", sections)


def _is_product(row: Row) -> bool:
    return row["case"].startswith("matmul") and "flops" in row


def _is_timed_start(race: Sequence[Row]) -> bool:
    return race[0]["case"].startswith("start:") and all(row["status"] == "ok" for row in race)


def _summary(race: Sequence[Row]) -> Sequence[str]:
    ours = race[0]
    # A ratio to the remaining peers would flatter us, if the one that failed is the fastest.
    if failures := [row["status"] for row in race if row["status"].startswith("failed")]:
        return (ours["case"], number(ours.get("seconds")), failures[-1], *[MISSING] * 3)
    peers = [row for row in race if row["status"] == "ok" and row["contender"] != OURS]
    best = min(peers, key=lambda row: row["seconds"])
    our_time, its_time = (number(row["seconds"]) for row in (ours, best))
    ratio = number(best["seconds"] / ours["seconds"])
    return (ours["case"], our_time, best["contender"], its_time, ratio, number(ours.get("peak_mb")))
