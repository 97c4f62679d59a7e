"""What goes wrong in one run. Each seed draws its own rates, and leaves some faults out."""

from collections import Counter

# The chance of each at one call to Kafka, before it is weighted by what the call is.
_RATES = {
    "crash": 0.004,
    "pause": 0.004,
    "lost request": 0.005,
    "late request": 0.005,
    "lost answer": 0.01,
    "stray commit": 0.05,
    "slow call": 0.02,
    "late marker": 0.1,
}


class Faults:
    """They stop at `calm`. `met` counts those that struck, and `trace` tells the story."""

    def __init__(self, rng, clock, calm):
        self.rng, self.calm = rng, calm
        self.met = Counter()
        self.trace = []
        self._clock = clock
        self._rates = {
            name: rate * rng.choice((0, 0.2, 0.5, 1, 2)) for name, rate in _RATES.items()
        }

    @property
    def storming(self):
        return self._clock.now < self.calm

    def strikes(self, name, weight=1):
        return self.storming and self.rng.random() < self._rates[name] * weight

    def delay(self, unless="slow call"):
        """The time that one message takes."""
        return self.rng.random() * (1.5 if self.strikes(unless) else 0.004)

    def spell(self):
        """How long a trouble lasts: from less than any timeout to more than all of them."""
        seconds = self.rng.choice((0.5, 1.9, 4, 9)) * self.rng.uniform(0.8, 1)
        return max(0, min(seconds, self.calm - self._clock.now))

    def note(self, sentence, kind=None):
        self.trace.append(f"{self._clock.now:7.3f}  {sentence}")
        if kind:
            self.met[kind] += 1
