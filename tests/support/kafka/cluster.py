"""Brokers that a test may break, one at a time."""

import signal
from contextlib import contextmanager

from deploy.kafka.local_kafka import LocalCluster
from tests.support.kafka.harness import eventually, metadata

# Each has one partition here, so its leader coordinates every group, or every transaction.
GROUPS, TRANSACTIONS = "__consumer_offsets", "__transaction_state"


class Cluster(LocalCluster):
    @contextmanager
    def killed(self, number):
        self.nodes[number].stop()
        yield
        self.nodes[number].start()

    @contextmanager
    def paused(self, number):
        self.nodes[number].pause()
        yield
        self.nodes[number].resume()

    def dump_threads(self):
        """Into each node's log."""
        for node in self.nodes.values():
            node.send(signal.SIGQUIT)

    def leaders(self, topic):
        def check():
            view = self._view(min(self.nodes))
            assert topic in view.topics, f"{topic} does not exist"
            leaders = sorted(p.leader for p in view.topics[topic].partitions.values())
            assert set(leaders) <= self.nodes.keys(), f"{topic} lacks a leader"
            return leaders

        return eventually(check)

    def wait_until_replaced(self, lost):
        """Until the node's session is over, and others lead all that it led."""

        def check():
            for number in self.nodes.keys() - {lost}:
                view = self._view(number)
                assert lost not in view.brokers, f"node {lost} still counts as alive"
                assert not {lost, -1} & {p.leader for p in _partitions(view)}, "a leader is missing"

        eventually(check)

    def wait_until_whole(self):
        """Until every node sees all the others, and all replicas in sync."""

        def check():
            for number in self.nodes:
                view = self._view(number)
                assert view.brokers.keys() == self.nodes.keys(), "a node is missing"
                assert all(set(p.isrs) == set(p.replicas) for p in _partitions(view)), "out of sync"

        eventually(check, 180)

    def _view(self, number):
        view = metadata(self.nodes[number].address)
        assert view, f"node {number} does not answer"
        return view


def _partitions(view):
    return [partition for topic in view.topics.values() for partition in topic.partitions.values()]
