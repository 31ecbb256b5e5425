"""polars-wide: hand-written Polars into a local Parquet file. It uses floating point, so its sums are not exact.

Usage: peer_polars.py load|build FOLDER. `load` reads FOLDER/facts.csv; `build` prints the seconds it worked.
"""

import itertools
import sys
import time
from pathlib import Path

import polars as pl

from workload import DIMENSIONS, HEADLINE, HEADLINE_AND_COST


def load(folder: Path) -> None:
    pl.read_csv(folder / "facts.csv", try_parse_dates=True).write_ipc(folder / "facts.arrow")


def grouping_set(facts: pl.LazyFrame, kept: tuple[str, ...]) -> pl.LazyFrame:
    series = ["all", *kept]
    value = pl.col(HEADLINE)
    return (
        facts.group_by(*series, "sale_date")
        .agg(pl.col(*HEADLINE_AND_COST, "discount_amount").sum())
        .sort(*series, "sale_date")
        .with_columns(year=pl.col("sale_date").dt.year())
        .with_columns(
            pl.col(HEADLINE_AND_COST).diff(1).over(series).name.suffix("_dod"),
            pl.col(HEADLINE_AND_COST).diff(365).over(series).name.suffix("_yoy"),
            value.diff(7).over(series).name.suffix("_wow"),
            value.rolling_mean(10, min_samples=1).over(series).name.suffix("_avg_10d"),
            value.rolling_std(10, min_samples=1).over(series).name.suffix("_std_10d"),
            value.cum_sum().over(*series, "year").name.suffix("_ytd"),
            value.rank("min", descending=True).over("sale_date").name.suffix("_rank"),
            (value * 100 / value.sum().over("sale_date")).name.suffix("_pct_of_total"),
        )
    )


def build(folder: Path) -> None:
    frame = pl.read_ipc(folder / "facts.arrow")
    start = time.perf_counter()
    facts = frame.lazy().with_columns(
        pl.col(DIMENSIONS).cast(pl.Categorical), all=0, profit=pl.col("revenue") - pl.col("cost")
    )
    parts = [
        grouping_set(facts, kept)
        for size in range(len(DIMENSIONS) + 1)
        for kept in itertools.combinations(DIMENSIONS, size)
    ]
    pl.concat(parts, how="diagonal").collect().write_parquet(folder / "wide.parquet", compression="lz4")
    print(time.perf_counter() - start)


if __name__ == "__main__":
    {"load": load, "build": build}[sys.argv[1]](Path(sys.argv[2]))
