"""This module has the workloads of the balancing rows: ten backends, of which one may be odd."""
import itertools
import math
from dataclasses import dataclass, replace

from .backends import Model
from .clients import GAVE_UP, Request, poisson, send_all

BACKENDS = 10
MEAN_SECONDS = 0.010
SLOWDOWN = 10
MAX_CONNECTIONS = 900
LAST_WAIT = 2  # The client waits this many seconds after its last request was due.


@dataclass(frozen=True)
class Workload:
    """The first backend is the odd one."""
    slots: int = 4
    is_exponential: bool = False
    has_slow: bool = False
    has_failing: bool = False

    @property
    def models(self) -> list[Model]:
        usual = Model(self.slots, MEAN_SECONDS, is_exponential=self.is_exponential)
        odd = replace(usual, seconds=MEAN_SECONDS * (SLOWDOWN if self.has_slow else 1),
                      is_failing=self.has_failing)
        return [odd, *[usual] * (BACKENDS - 1)]


def measure(port: int, workload: Workload, count: int) -> dict[str, float]:
    """What is still waiting at the end counts with the time that it has waited."""
    rate = sum(model.capacity for model in workload.models) / 2
    dues = list(itertools.islice(poisson(rate), count))
    answers = send_all(port, [Request(due, dues[-1] + LAST_WAIT - due) for due in dues],
                       max_connections=MAX_CONNECTIONS)[count // 5:]
    times = sorted(answer.seconds * 1e3 for answer in answers if answer.status in (200, GAVE_UP))
    return {
        "p99 ms": times[len(times) * 99 // 100] if times else math.inf,
        "p50 ms": times[len(times) // 2] if times else math.inf,
        "% to the first": 100 * sum(answer.backend == 0 for answer in answers) / len(answers),
        "% failed": 100 * (1 - len(times) / len(answers)),
    }
