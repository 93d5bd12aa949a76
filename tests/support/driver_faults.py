"""Seeded faults between any two steps of the driver's workers."""

from collections import Counter
from copy import deepcopy

from stream_fusion.stream.ports import DeliveryError


class Crash(BaseException):
    pass


class Faults:
    KINDS = "crash", "crash_and_wipe", "crash_and_lose_writes", "fail", "pause"

    def __init__(self, driver, chance, rate):
        self.driver, self.chance, self.rate = driver, chance, rate
        self.counts = Counter()
        self._paused, self._flushed = None, {}
        driver.interruption = self._interrupt

    def turn(self, worker=None):
        worker = worker or self.chance.choice(self.driver.workers)
        self.driver.clock.now += 0.4
        try:
            worker.turn()
        except Crash:
            worker.restart(worker.loop.topology)
            self.rebalance()
        if worker.broker.generation != self.driver.kafka.generation and self.chance.random() < 0.5:
            self.rebalance()  # Until it hears of that, it goes on with what it had.
        if self.chance.random() < 0.2:
            self.time_out()
            tables = worker.tables.tables.items()
            self._flushed[worker] = {key: dict(table.entries) for key, table in tables}

    def rebalance(self):
        workers = [worker for worker in self.driver.workers if worker is not self._paused]
        shares = {worker: [] for worker in workers}
        for number in range(self.driver.layout.partitions):
            shares[self.chance.choice(workers)].append(number)
        self.driver.rebalance(shares)

    def time_out(self):
        for name in list(self.driver.kafka.transactions):
            self.driver.kafka.end_transaction(name, commit=False)

    def end(self):
        self.rate = 0
        self.time_out()
        self.rebalance()

    def _interrupt(self, worker):
        if self.chance.random() < self.rate:
            kind = self.chance.choice(self.KINDS)
            self.counts[kind] += 1
            getattr(self, kind)(worker)

    def crash(self, _):
        raise Crash

    def crash_and_wipe(self, worker):
        worker.tables.tables.clear()
        worker.name = worker.name + "'"  # So its open transaction stays open.
        self._flushed.pop(worker, None)
        raise Crash

    def crash_and_lose_writes(self, worker):
        """Each table is flushed by itself."""
        for key, table in worker.tables.tables.items():
            if self.chance.random() < 0.5:
                table.entries.clear()
                table.entries.update(self._flushed.get(worker, {}).get(key, {}))
        raise Crash

    def fail(self, _):
        raise DeliveryError("no answer")

    def pause(self, worker):
        """The others get its partitions, and work on. It wakes where it was."""
        others = [other for other in self.driver.workers if other is not worker]
        if others and not self._paused:
            self._paused = worker
            self.rebalance()
            for _ in range(self.chance.randrange(12)):
                self.meanwhile()
                self.turn(self.chance.choice(others))
            self._paused = None

    def back_up_kafka(self):
        """Copy the broker's disk. A transaction that is open in the copy will time out."""
        return deepcopy(vars(self.driver.kafka))

    def restore_kafka(self, disk):
        """The broker comes back with an earlier disk, and the workers keep their tables."""
        kafka = self.driver.kafka
        vars(kafka).update(disk | {"generation": kafka.generation})
        self.counts["restore_kafka"] += 1
        self.rebalance()

    def meanwhile(self):
        """Replace it to keep input coming during a pause."""
