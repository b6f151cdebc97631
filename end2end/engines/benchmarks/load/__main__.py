"""Puts a server under load: a long ledger, many jobs, scans beside pages, a crowd of exports, and a soak."""

import argparse
from pathlib import Path

from benchmarks.load import crowds, long_ledger, many_jobs, soak
from harness.offline import no_cloud

PARTS = ["ledger", "jobs", "scans", "exports", "soak"]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench-load", description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of lakeward")
    parser.add_argument("folder", type=Path, help="keeps the tables and the ledger for the next run")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--entries", type=int, default=10_000_000, help="the ledger grows to so many")
    parser.add_argument("--users", type=int, default=200)
    parser.add_argument("--minutes", type=int, default=60, help="of the soak")
    parser.add_argument("--memory", default="2GiB", help="the server's budget")
    options = parser.parse_args()

    binary, folder = options.binary.resolve(), options.folder.resolve()
    with no_cloud():
        if "ledger" in options.parts:
            long_ledger.measure(binary, folder / "ledger", options.entries)
        if "jobs" in options.parts:
            many_jobs.measure(binary, folder / "jobs")
        if "scans" in options.parts:
            crowds.scans_beside_pages(binary, folder / "bucket")
        if "exports" in options.parts:
            crowds.exports(binary, folder / "exports", options.users, options.memory)
        if "soak" in options.parts:
            soak.run(binary, folder / "soak", options.users, options.minutes, options.memory)


if __name__ == "__main__":
    main()
