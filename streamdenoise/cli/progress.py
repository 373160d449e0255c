"""Progress bars, shown only on a terminal."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from rich import progress as rich
from rich.console import Console
from rich.text import Text

from streamdenoise.batch.naming import Task
from streamdenoise.cli.printing import as_text, say
from streamdenoise.report import Watcher


class _Rate(rich.ProgressColumn):
    def render(self, task: rich.Task) -> Text:
        unit = task.fields.get("unit", "/s")
        return Text(f"{task.speed:.1f}{unit}" if task.speed and unit else "")


def progress_bars() -> rich.Progress:
    console = Console(stderr=True)
    return rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        _Rate(),
        rich.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        speed_estimate_period=300,
        disable=not console.is_terminal,
    )


class Bars:
    """One bar for each input in progress and, for a batch, one for all their bytes."""

    def __init__(self, batch: Sequence[Task] = ()) -> None:
        self.progress = progress_bars()
        self.unfinished = {
            t: float(t.source.stat().st_size if t.source.exists() else 0) for t in batch
        }
        total = sum(self.unfinished.values())
        self.overall = self.progress.add_task(
            "All files", total=total, visible=bool(batch), unit=""
        )

    def __enter__(self) -> Self:
        self.progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.progress.disable:
            self.progress.stop()

    @contextmanager
    def watch(self, task: Task) -> Iterator[Watcher]:
        bar = self.progress.add_task(as_text(task.source.name), total=None, unit=" fps")
        try:
            yield _Bar(self, bar, task)
        finally:
            self.progress.remove_task(bar)

    def finish(self, task: Task) -> None:
        self.progress.advance(self.overall, self.unfinished.pop(task))


class _Bar(Watcher):
    def __init__(self, bars: Bars, bar: rich.TaskID, task: Task) -> None:
        self._bars, self._bar, self._task, self._bytes_per_frame = bars, bar, task, 0.0

    def expect(self, frames: int | None, done: int = 0) -> None:
        self._bars.progress.reset(self._bar, total=frames, completed=done)
        if frames:
            self._bytes_per_frame = self._bars.unfinished.get(self._task, 0) / frames

    def advance(self, frames: int = 1) -> None:
        self._bars.progress.advance(self._bar, frames)
        if self._bytes_per_frame:
            self._bars.progress.advance(self._bars.overall, frames * self._bytes_per_frame)
            self._bars.unfinished[self._task] -= frames * self._bytes_per_frame

    def tell(self, message: str) -> None:
        say(f"{self._task.source}: {message}")
