"""Compares Lakeward's flags with the truth of each history."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from harness.cli import Lakeward
from harness.histories.cases import Truth


@dataclass(frozen=True)
class Verdict:
    truth: Truth
    #: A `punctual` table is one that is not late.
    role: Literal["planted", "routine", "punctual"]
    what: str
    place: str
    #: A planted incident has a flag of a fitting kind, or anything else has any flag.
    flagged: bool
    reasons: list[str]

    @property
    def is_wrong(self) -> bool:
        return self.flagged != (self.role == "planted")


def judge(binary: Path, truth: Truth) -> Iterator[Verdict]:
    """With a fresh state folder, as for a table that Lakeward has never seen."""
    with TemporaryDirectory() as state:
        lakeward = Lakeward(binary, Path(state))
        if any(change.scored for change in truth.changes):
            yield from _judge_commits(lakeward, truth)
        if truth.late is not None:
            findings = lakeward.json("show", truth.table)["findings"]
            reasons = [finding["measured"] for finding in findings if finding["kind"] == "late"]
            what = "late table" if truth.late else "table that is not late"
            if not truth.has_expired():
                role: Literal["planted", "punctual"] = "planted" if truth.late else "punctual"
                yield Verdict(truth, role, what, truth.late_detail, bool(reasons), reasons)


def _judge_commits(lakeward: Lakeward, truth: Truth) -> Iterator[Verdict]:
    entries = lakeward.json("history", truth.table)["entries"]
    flags = {entry["commit"]["id"]: entry["commit"]["flags"] for entry in entries if "commit" in entry}
    for position, change in enumerate(truth.changes):
        if not change.scored:
            continue
        # Delta Lake's history has an added column as an event, not as a commit.
        assert change.what == "added column" or flags.keys() >= set(change.ids), f"{truth.table} lacks {change}"
        raised = [flag for commit in change.ids for flag in flags.get(commit, [])]
        reasons = [f"{flag['kind']}: {flag['why']}" for flag in raised]
        place = f"commit {change.ids[-1]} (change {position}) {change.detail}".strip()
        if change.kinds:
            noticed = any(flag["kind"] in change.kinds for flag in raised)
            yield Verdict(truth, "planted", change.what, place, noticed, reasons)
        else:
            yield Verdict(truth, "routine", change.what, place, bool(raised), reasons)


class Score:
    def __init__(self, verdicts: Iterable[Verdict]) -> None:
        self.verdicts = list(verdicts)

    @classmethod
    def of(cls, binary: Path, truths: Iterable[Truth]) -> "Score":
        return cls(verdict for truth in truths for verdict in judge(binary, truth))

    def share(self, role: str) -> float:
        """Of the verdicts in this role, those that were flagged."""
        flagged = [verdict.flagged for verdict in self.verdicts if verdict.role == role]
        return sum(flagged) / len(flagged)

    def mistakes(self) -> str:
        lines = []
        for verdict in sorted(self.verdicts, key=lambda verdict: (verdict.role, verdict.what)):
            if verdict.is_wrong:
                truth, title = verdict.truth, "MISSED" if verdict.role == "planted" else "FALSE ALARM"
                traits = f"{truth.shape}, {truth.style}" + ("" if truth.backdated else ", not backdated")
                lines.append(f"{title} {verdict.what}: {truth.table} ({traits}) {verdict.place}")
                lines += [f"    {reason}" for reason in verdict.reasons]
        return "\n".join(lines)

    def figures(self) -> str:
        groupings: list[Callable[[Verdict], str]] = [
            lambda verdict: verdict.truth.shape,
            lambda verdict: verdict.what,
            lambda verdict: verdict.truth.format,
            lambda verdict: "backdated" if verdict.truth.backdated else "not backdated",
            lambda _: "all",
        ]
        lines = [f"{'':34}{'incidents noticed':>22}{'routine flagged':>22}{'wrongly late':>22}"]
        for grouping in groupings:
            groups = defaultdict(list)
            for verdict in self.verdicts:
                groups[grouping(verdict)].append(verdict)
            for name, group in sorted(groups.items()):
                cells = [_cell(group, role) for role in ("planted", "routine", "punctual")]
                lines.append(f"{name:34}{''.join(cells)}".rstrip())
            lines.append("")
        return "\n".join(lines)


def _cell(verdicts: list[Verdict], role: str) -> str:
    flagged = [verdict.flagged for verdict in verdicts if verdict.role == role]
    text = f"{sum(flagged)}/{len(flagged)} {sum(flagged) / len(flagged):6.1%}" if flagged else ""
    return f"{text:>22}"
