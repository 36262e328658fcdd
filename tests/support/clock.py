from applier.clock import Clock


class FakeClock(Clock):
    """Sleeping takes no time, and moves the clock."""

    def __init__(self):
        super().__init__()
        self.time, self.sleeps = 1000.0, []

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.sleeps.append(seconds)
        self.time += seconds
