"""The JSON file that `--report` asks for."""

import json
from pathlib import Path
from typing import Any

from streamdenoise import __version__
from streamdenoise.batch.claims import check_output
from streamdenoise.batch.naming import Worklist
from streamdenoise.batch.runner import Outcome
from streamdenoise.errors import DenoiseError, writing
from streamdenoise.files import write_json
from streamdenoise.report import Report


class ReportFile:
    """Checked when made, so that a long run does not end in a report that cannot be written."""

    def __init__(self, path: Path, work: Worklist, *, overwrite: bool) -> None:
        self._path = path
        if any(path.resolve() == named.resolve() for task in work.tasks for named in task):
            raise DenoiseError(f"{path} cannot be the report and also an input or an output")
        # A batch is resumed by the same command, so its report grows rather than being refused.
        self._earlier = _batch_entries(path) if work.is_batch else None
        if work.is_batch:
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
        source = work.tasks[0].source if work.tasks else Path()
        check_output(source, path, overwrite=overwrite or self._earlier is not None)

    def write_one(self, report: Report) -> None:
        write_json(self._path, report.as_json())

    def write_many(self, outcomes: list[Outcome]) -> None:
        entries = dict(self._earlier or {})
        for task, status, report, error in outcomes:
            entry = {"input": str(task.source), "output": str(task.output), "status": status}
            earlier_status = entries.get(entry["input"], {}).get("status")
            if (earlier_status, status) == ("denoised", "already done"):
                # The run that did the work has the figures.
                continue
            details = report.as_json() if report else {"error": error} if error else {}
            entries[entry["input"]] = entry | details
        write_json(self._path, {"version": __version__, "files": list(entries.values())})


def _batch_entries(path: Path) -> dict[str, dict[str, Any]] | None:
    try:
        return {entry["input"]: entry for entry in json.loads(path.read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        return None
