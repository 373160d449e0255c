"""From what the user typed to a list of inputs, each with an output of its own."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from streamdenoise.batch.stills import frames_in
from streamdenoise.errors import DenoiseError, writing
from streamdenoise.files import place_of
from streamdenoise.media.containers import Container
from streamdenoise.media.opening import PIPE
from streamdenoise.media.pictures import VIDEO_SUFFIXES, is_image, may_be_video
from streamdenoise.provenance import treatment_of

KEPT_SUFFIXES = {".mp4", ".mov", ".mkv"}
MARK = ".denoised"
LONGEST_NAME_BYTES = 255


class Task(NamedTuple):
    source: Path
    output: Path


@dataclass
class Worklist:
    tasks: list[Task]
    # A batch skips what is done and carries on past failures. A single input does neither.
    is_batch: bool
    unreadable: list[str] = field(default_factory=list)


def plan_work(inputs: list[Path], output: str | None) -> Worklist:
    """`output` is text, because a final slash means a folder."""
    target = None if output is None else Path(output)
    names_folder = bool(target and output and (output.endswith(("/", os.sep)) or target.is_dir()))
    work = Worklist([], is_batch=len(inputs) > 1)
    if PIPE in inputs and (work.is_batch or target is None or names_folder):
        raise DenoiseError("reading from a pipe needs it as the only input, and -o FILE or -o -")
    sources: dict[Path, Path] = {}
    for path in inputs:
        videos = list(_videos_under(path, work.unreadable)) if path.is_dir() else []
        if path.is_dir() and not videos and not frames_in(path):
            raise DenoiseError(f"{path} holds no video or pictures")
        work.is_batch |= bool(videos)
        originals = [p for p in videos or [path] if not (work.is_batch and _is_our_output(p))]
        sources |= {_absolute(source): source for source in originals}
    if target and not work.is_batch and (not names_folder or inputs[0].is_dir()):
        if inputs[0].is_dir() and not names_folder:
            _check_target_of_frames(target)
        return Worklist([Task(inputs[0], target)], is_batch=False)
    if target and not names_folder and (target == PIPE or _names_video(target) or target.exists()):
        raise DenoiseError(f"with several videos, -o must name a folder, not {output}")

    root = os.path.commonpath([p if p.is_dir() else p.parent for p in map(_absolute, inputs)])
    taken = {place_of(source) for source in sources}
    for absolute, source in sources.items():
        folder = target / absolute.parent.relative_to(root) if target else source.parent
        if source.is_dir() and not target:
            folder = absolute.parent
        beside = _absolute(folder).resolve() == absolute.parent.resolve()
        names = (folder / name for name in _names(absolute, MARK * beside))
        chosen = next(path for path in names if place_of(path) not in taken)
        taken.add(place_of(chosen))
        if target and not work.is_batch and source.exists():
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
        work.tasks.append(Task(source, chosen))
    return work


def _check_target_of_frames(target: Path) -> None:
    """Any name that passes and is no video's or picture's becomes a folder."""
    if target == PIPE:
        raise DenoiseError("a folder of frames cannot go to a pipe; write a video or a folder")
    if _names_video(target):
        Container.for_output(target)


def _names_video(path: Path) -> bool:
    return Container.suits(path) or path.suffix.lower() in VIDEO_SUFFIXES


def _names(source: Path, mark: str) -> Iterator[str]:
    """Names for the output, best first. They do not depend on what else is in the same run."""
    stem, suffix = (source.name, "") if source.is_dir() else (source.stem, source.suffix)
    if suffix.lower() not in KEPT_SUFFIXES and not is_image(source) and not source.is_dir():
        stem, suffix = source.name if _needs_its_suffix(source) else stem, ".mp4"
    for count in range(1, 1000):
        ending = f"{f'.{count}' * (count > 1)}{mark}{suffix}"
        while len(os.fsencode(stem + ending)) > LONGEST_NAME_BYTES:
            stem = stem[:-1]
        yield stem + ending


def _needs_its_suffix(source: Path) -> bool:
    """cam.001 does, and so does cam.avi beside another `cam` that is or becomes an MP4."""
    if source.suffix[1:].isdigit() and source.suffix not in VIDEO_SUFFIXES:
        return True
    rivals = VIDEO_SUFFIXES - {".mov", ".mkv", source.suffix.lower()}
    spellings = rivals | {rival.upper() for rival in rivals}
    return any(os.path.lexists(f"{source.with_suffix('')}{rival}") for rival in spellings)


def _videos_under(folder: Path, unreadable: list[str]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        unreadable.append(f"{error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=note):
        # Hidden entries are the trash, macOS's side files, and our own work in progress.
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from (path for path in paths if path.is_file() and may_be_video(path))


def _is_our_output(path: Path) -> bool:
    return Container.suits(path) and path.is_file() and treatment_of(path) is not None


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))
