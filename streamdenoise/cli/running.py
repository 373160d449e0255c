"""A run as the user sees it: progress, a line for each input, a summary and a report."""

from collections import Counter
from pathlib import Path

import humanize

from streamdenoise.batch.naming import Worklist, plan_work
from streamdenoise.batch.report_files import ReportFile
from streamdenoise.batch.runner import Outcome, run_batch, run_task
from streamdenoise.batch.workers import workers_for
from streamdenoise.cli.printing import refuse_video_on_terminal, say
from streamdenoise.cli.progress import Bars
from streamdenoise.denoisers.model import Model
from streamdenoise.media.mp4 import has_private_gps
from streamdenoise.report import Report
from streamdenoise.settings import Settings


def run_and_tell(
    inputs: list[Path], output: str | None, settings: Settings, report: Path | None
) -> bool:
    """Whether all went well."""
    if output == "-":
        refuse_video_on_terminal()
    work = plan_work(inputs, output)
    report_file = ReportFile(report, work, overwrite=settings.overwrite) if report else None
    model = Model(settings)
    try:
        if work.is_batch:
            return _run_many(work, model, report_file)
        with workers_for(model) as workers, Bars() as bars, bars.watch(work.tasks[0]) as watcher:
            result = run_task(work.tasks[0], model, watcher, workers)
    except KeyboardInterrupt:
        say("interrupted; the same command carries on with any video file from here")
        raise
    _tell(result)
    if report_file:
        report_file.write_one(result)
    return True


def _run_many(work: Worklist, model: Model, report_file: ReportFile | None) -> bool:
    outcomes: list[Outcome] = []
    for problem in work.unreadable:
        say(f"error: {problem}")
    try:
        with Bars(work.tasks) as bars:
            for outcome in run_batch(work, model, bars.watch):
                outcomes.append(outcome)
                bars.finish(outcome.task)
                count = f"[{len(outcomes)}/{len(work.tasks)}] "
                if outcome.report:
                    _tell(outcome.report, count)
                    if report_file:
                        report_file.write_many(outcomes)
                elif outcome.error:
                    say(f"{count}error: {outcome.error}")
    finally:
        if report_file:
            report_file.write_many(outcomes)
    statuses = [outcome.status for outcome in outcomes]
    counts = Counter(sorted(statuses, key=lambda status: status != "denoised"))
    say(", ".join(f"{count} {status}" for status, count in counts.items()) or "nothing to denoise")
    finished = [o.task.source for o in outcomes if o.status in ("denoised", "already done")]
    if with_gps := sum(path.is_file() and has_private_gps(path) for path in finished):
        say(f"keep the originals: the GPS data of {with_gps} of them stays in the original only")
    return not counts["failed"] and not work.unreadable


def _tell(report: Report, prefix: str = "") -> None:
    for note in report.notes:
        say(f"{report.input}: {note}")
    parts = [
        f"{report.frames} frame{'s' * (report.frames != 1)} at {report.fps:.3g} fps",
        f"noise removed {report.noise_removed:.1f} levels RMS",
    ]
    if report.output_bytes is not None:
        before = f" (was {humanize.naturalsize(report.input_bytes)})" if report.input_bytes else ""
        parts.append(humanize.naturalsize(report.output_bytes) + before)
    say(f"{prefix}{report.output}: {', '.join(parts)}")
