"""Counts the planted incidents that Lakeward notices, and the routine commits that it flags."""

import argparse
import os
from pathlib import Path

from harness.histories import cases
from harness.histories.score import Score
from harness.offline import no_cloud


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench-noticing", description=__doc__)
    parser.add_argument("binary", type=Path, help="a build of lakeward")
    parser.add_argument("folder", type=Path, help="where the histories are built, unless they are there already")
    parser.add_argument("--seeds", type=seed_range, default="0-59", metavar="FIRST-LAST", help="default: 0-59")
    parser.add_argument("--first-day", type=int, default=0, help="of the real data sets' year, from 0 to 210")
    parser.add_argument("--only", choices=["generated", "real"])
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"{options.binary} is not a file. Build lakeward first.")
    if not 0 <= options.first_day <= 210:
        parser.error("--first-day must be from 0 to 210, so that 150 days follow.")

    folder, packages = options.folder.resolve(), Path(os.environ["LAKEWARD_DATA_SETS"])
    suites = {
        "generated": cases.generated(folder, options.seeds),
        "real": cases.replayed(folder, packages, options.first_day),
    }
    with no_cloud():
        for name, truths in suites.items():
            if options.only in (None, name):
                score = Score.of(options.binary.resolve(), truths)
                print(f"# {name.capitalize()} histories\n\n{score.mistakes()}\n\n{score.figures()}", flush=True)


if __name__ == "__main__":
    main()
