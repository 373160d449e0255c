"""What reading a recording showed to be wrong with it, and how to tell the user."""

from dataclasses import dataclass, field

from streamdenoise.media.timeline import ClockJump

MOST_TIMES_LISTED = 5
SEAM_SECONDS = 0.3


@dataclass
class Findings:
    damaged_seconds: list[float] = field(default_factory=list)
    resized_seconds: float | None = None
    cut_short_seconds: float | None = None
    ended_in_error: bool = False
    unannounced_track: bool = False
    jumps: list[ClockJump] = field(default_factory=list)

    def notes(self) -> list[str]:
        notes = []
        if self.cut_short_seconds is not None:
            notes.append(
                f"the file is cut short at {self.cut_short_seconds:.1f} s; "
                "every frame up to there is kept"
            )
        # Where recordings were joined or cut off, the seam is no further news.
        seams = [
            self.resized_seconds,
            self.cut_short_seconds,
            *(j.output_seconds for j in self.jumps),
        ]
        damaged = [
            time
            for time in self.damaged_seconds
            if all(seam is None or abs(time - seam) > SEAM_SECONDS for seam in seams)
        ]
        if damaged:
            notes.append(
                f"the video is damaged at {_listed(damaged)}; every frame that decodes is kept"
            )
        if self.resized_seconds is not None:
            notes.append(
                f"the picture size changes at {self.resized_seconds:.1f} s; "
                "frames are scaled to the first size"
            )
        if self.unannounced_track:
            notes.append("a track that begins midway, unannounced, is left out")
        if self.jumps:
            notes.append(
                f"the clock jumps at {_listed([jump.output_seconds for jump in self.jumps])}; "
                "times carry on from there, and the report gives the original ones"
            )
        return notes


def _listed(seconds: list[float]) -> str:
    times = sorted({round(time, 1) for time in seconds})
    more = f" and {len(times) - MOST_TIMES_LISTED} more places" * (len(times) > MOST_TIMES_LISTED)
    return ", ".join(f"{time:.1f} s" for time in times[:MOST_TIMES_LISTED]) + more
