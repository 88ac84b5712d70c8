"""The benchmark's page."""

import itertools
from collections.abc import Sequence

from lidjax.experiments.benchmarks.cases import OURS
from lidjax.report.document import MISSING, Page, Section, Table, number
from lidjax.report.intervals import with_interval
from lidjax.runs.runner import Row


def benchmark_page(rows: Sequence[Row]) -> Page:
    races = [list(race) for _, race in itertools.groupby(rows, lambda row: row["case"])]
    rates = [row["flops"] / row["seconds"] for row in rows if _is_product(row)]
    header = ("Case", "lidjax", "Fastest peer", "Its time", "Times faster", "Share of rate")
    caption = "Median seconds. The rate is the best of the matmul case."
    tables = [Table(header, [_summary(race, max(rates, default=0)) for race in races], caption)]
    if scored := [row for row in rows if "accuracies" in row]:
        lines = [
            (r["case"], r["contender"], with_interval(r["accuracies"], scale=100)) for r in scored
        ]
        tables.append(Table(("Case", "Contender", "Test accuracy, %"), lines))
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


def _summary(race: Sequence[Row], rate: float) -> Sequence[str]:
    ours = race[0]
    # A ratio to the remaining peers would flatter us, if the one that failed is the fastest.
    if failures := [row["status"] for row in race if row["status"].startswith("failed")]:
        return (ours["case"], number(ours.get("seconds")), failures[-1], *[MISSING] * 3)
    peers = [row for row in race if row["status"] == "ok" and row["contender"] != OURS]
    best = min(peers, key=lambda row: row["seconds"])
    share = f"{ours['flops'] / ours['seconds'] / rate:.0%}" if rate and "flops" in ours else MISSING
    times = (number(row["seconds"]) for row in (ours, best))
    ratio = number(best["seconds"] / ours["seconds"])
    return (ours["case"], next(times), best["contender"], next(times), ratio, share)
