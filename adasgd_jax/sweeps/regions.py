"""Rectangles of settings × seeds, and how to share out a group among saved and new pieces."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


def _common(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


class Region(NamedTuple):
    settings: range
    seeds: range

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.settings), len(self.seeds)

    def within(self, outer: "Region") -> tuple[slice, ...]:
        """Its place in the arrays of `outer`."""
        pairs = zip(self, outer, strict=True)
        return tuple(slice(own.start - other.start, own.stop - other.start) for own, other in pairs)

    def without(self, inner: "Region") -> list["Region"]:
        rows, columns = self
        parts = (
            Region(range(rows.start, inner.settings.start), columns),
            Region(inner.settings, range(columns.start, inner.seeds.start)),
            Region(inner.settings, range(inner.seeds.stop, columns.stop)),
            Region(range(inner.settings.stop, rows.stop), columns),
        )
        return [part for part in parts if all(part)]

    def tiles(self, settings: int, seeds: int) -> Iterator["Region"]:
        for row in range(0, len(self.settings), settings):
            for column in range(0, len(self.seeds), seeds):
                yield Region(
                    self.settings[row : row + settings], self.seeds[column : column + seeds]
                )


def share_out(whole: Region, saved: Iterable[Region]) -> list[tuple[Region, Region | None]]:
    """Parts of `whole` in order, each with the first of `saved` that holds it, if any does."""
    rest = [whole]
    parts: list[tuple[Region, Region | None]] = []
    for source in saved:
        free, rest = rest, []
        for region in free:
            if all(common := Region(*map(_common, region, source))):
                parts.append((common, source))
            rest += region.without(common) if all(common) else [region]
    parts += [(region, None) for region in rest]
    return sorted(parts, key=lambda part: (part[0].settings.start, part[0].seeds.start))
