"""The tags and chapters that the output inherits."""

from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

from streamdenoise.media.containers import Container
from streamdenoise.media.decoding import Span
from streamdenoise.media.opening import open_input

# These describe the source's own encoding, and would be untrue of the output.
OUTDATED = {"major_brand", "minor_version", "compatible_brands", "encoder", "vendor_id", "duration"}
OUTDATED_PREFIXES = ("_statistics", "bps", "number_of_")
# MP4 has a box for each of these. Any other needs the free-form kind, which fewer players read.
USUAL_IN_MP4 = {"title", "artist", "album", "album_artist", "composer", "date", "comment", "genre"}
USUAL_IN_MP4 |= {
    "copyright",
    "description",
    "creation_time",
    "location",
    "location-eng",
    "timecode",
}


def track_tags(source: Mapping[str, str], span: Span | None = None) -> dict[str, str]:
    # A time code labels the first frame, which a span leaves out.
    outdated = OUTDATED | {"timecode"} if span and span.start else OUTDATED
    return {
        key: value
        for key, value in source.items()
        if key.lower() not in outdated and not key.lower().startswith(OUTDATED_PREFIXES)
    }


def file_tags(
    source: Mapping[str, str], span: Span, provenance: str, container: Container
) -> dict[str, str]:
    # Matroska's keys come in capitals.
    tags = {
        k.lower() if k.lower() in USUAL_IN_MP4 else k: v
        for k, v in track_tags(source, span).items()
    }
    tags["comment"] = "\n".join(filter(None, [tags.get("comment"), provenance]))
    if container.format == "mpegts":
        tags["service_provider"] = provenance
    return tags


def read_tags(path: Path) -> dict[str, str]:
    with open_input(path) as container:
        return {key.lower(): value for key, value in track_tags(container.metadata).items()}


def needs_free_tags(tags: Mapping[str, str]) -> bool:
    return not USUAL_IN_MP4.issuperset(tags)


def chapters_within(chapters: list[Any], span: Span) -> list[Any]:
    kept = []
    for chapter in chapters:
        first, last = span.ticks(chapter["time_base"] or Fraction(1))
        origin = max(first, 0)
        start, end = max(chapter["start"], origin), min(chapter["end"], last)
        if start <= end:
            kept.append(chapter | {"start": int(start - origin), "end": int(end - origin)})
    return kept
