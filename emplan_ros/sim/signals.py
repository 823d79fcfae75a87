"""Traffic lights. Opposite approaches are green together, so turning across is always unprotected."""

import numpy as np

from emplan_ros.core.geometry import Array, wrap
from emplan_ros.sim.state import Light
from emplan_ros.sim.town import Town

GREEN_S = 13.0, 21.0
YELLOW_S, ALL_RED_S = 4.0, 2.0


class Signals:
    """A fixed-time programme for each of a town's signals, in place of any that its map has."""

    def __init__(self, town: Town, random: np.random.Generator) -> None:
        self._town = town
        self._lines: dict[str, list[int]] = {}
        for index, line in enumerate(town.stop_lines):
            if line.signal:
                self._lines.setdefault(line.signal, []).append(index)
        self._starts, self._greens, self._cycles = np.zeros((3, len(town.stop_lines)))
        for lines in self._lines.values():
            phases = _phases([town.stop_lines[index].lane.pose(np.inf)[2] for index in lines])
            greens = random.uniform(*GREEN_S, max(phases.max() + 1, 2))
            ends = np.cumsum(greens + YELLOW_S + ALL_RED_S)
            self._starts[lines] = (ends - greens)[phases] + random.uniform(0, ends[-1])
            self._greens[lines], self._cycles[lines] = greens[phases], ends[-1]

    def lights(self, time: float) -> Array:
        """[S] Light, of each stop line."""
        since_green = (time - self._starts) % np.maximum(self._cycles, 1)
        colours = Light.GREEN.value + (since_green >= self._greens) + (since_green >= self._greens + YELLOW_S)
        return np.where(self._cycles > 0, colours, Light.NONE.value)

    def letters(self, signal: str, lights: Array) -> dict[int, str]:
        """SUMO's state of each of a signal's links."""
        return {
            link.signal_index: {Light.RED: "r", Light.YELLOW: "y"}.get(lights[index], "Gg"[link.across])
            for index in self._lines[signal]
            for link in self._town.links[self._town.stop_lines[index].lane.id]
        }


def _phases(headings: list[float]) -> Array:
    """Lanes share a phase if they lie along one axis."""
    axes: list[float] = []
    phases = []
    for heading in headings:
        phase = next((at for at, axis in enumerate(axes) if abs(wrap(2 * (heading - axis))) < 1.2), len(axes))
        if phase == len(axes):
            axes.append(heading)
        phases.append(phase)
    return np.array(phases)
