"""Flow to frames further off, chained from the flow between consecutive ones."""

from collections.abc import Iterator, Mapping, Sequence

from torch import Tensor

from streamdenoise.temporal.warp import warp

# One frame's flow to the frame before (-1) and after (1). There is none across a cut.
Steps = Mapping[int, Tensor]


def chained_flows(
    steps: Sequence[Steps], index: int, behind: int, ahead: int
) -> Iterator[tuple[int, Tensor]]:
    """Each neighbour's offset from `index`, and the flow to it."""
    for direction, reach in ((-1, behind), (1, ahead)):
        offset, flow = 0, None
        while abs(offset) < reach and direction in steps[index + offset]:
            step = steps[index + offset][direction]
            if flow is not None:
                step = flow + warp(step.permute(0, 3, 1, 2), flow).permute(0, 2, 3, 1)
            offset, flow = offset + direction, step
            yield offset, flow


def reversed_flow(flow: Tensor) -> Tensor:
    """The flow the other way, wherever both frames show the same thing."""
    return warp(-flow.permute(0, 3, 1, 2), -flow).permute(0, 2, 3, 1)
