"""`orders.py INPUT OUTPUT TIMES`: the benchmark's work in Polars.

It writes its wall and CPU seconds to TIMES, without the start of Python and the import.
"""

import importlib
import sys
import time
from pathlib import Path

# Imported by name, so that the types can be checked where Polars is not installed.
pl = importlib.import_module("polars")


def finish_orders(source: str, target: str) -> None:
    """Fields that only pass through stay text, as they do for batch-tui."""
    schema = {
        "id": pl.String,
        "customer": pl.String,
        "date": pl.String,
        "country": pl.String,
        "status": pl.String,
        "qty": pl.Int32,
        "price": pl.Decimal(8, 2),
        "note": pl.String,
    }
    kept = pl.scan_csv(source, schema=schema).filter(pl.col("status") != "cancelled")
    kept.with_columns(
        country=pl.col("country").str.to_uppercase(),
        total=pl.col("qty") * pl.col("price"),
    ).sink_csv(target)


def main() -> None:
    source, target, times = sys.argv[1:]
    wall, cpu = time.perf_counter(), time.process_time()
    finish_orders(source, target)
    Path(times).write_text(f"{time.perf_counter() - wall} {time.process_time() - cpu}")


if __name__ == "__main__":
    main()
