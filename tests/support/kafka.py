"""Fixtures for tests on the real broker. A folder's conftest.py imports them all."""

import asyncio
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic, RecordsToDelete

from nodeledger.kafka.cluster import Cluster
from nodeledger.kafka.connection import Connection
from tests.support.broker import shared_broker
from tests.support.needs import missing

__all__ = ["broker", "cluster", "kcat", "name"]


@pytest.fixture
def broker():
    return shared_broker()


@pytest.fixture
def cluster(broker):
    with Cluster(Connection(broker.address)) as cluster:
        yield cluster


@pytest.fixture
def name():
    """A ledger's name that no other test has."""
    return f"t{uuid.uuid4().hex[:8]}"


@pytest.fixture
def kcat(broker):
    if not shutil.which("kcat"):
        missing("kcat is not installed (apt install kcat)")

    def kcat(*arguments, input=None):
        command = ["kcat", "-q", "-b", broker.address, *arguments]
        return subprocess.check_output(command, input=input, timeout=60)

    return kcat


def eventually(condition, seconds=60):
    """The first true value of `condition()`. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value


def messages_in(cluster, topic):
    """Every committed message, once the transactions now open have ended."""
    page = cluster.fetch(topic, 0)
    messages, end = page.messages, page.end
    while page.next < end:
        page = cluster.fetch(topic, page.next, 0.2)
        messages += page.messages
    return messages


def administer(broker, job):
    """Do what an operator would with Kafka's own tools. `job` is given an admin client."""

    async def run():
        admin = AIOKafkaAdminClient(bootstrap_servers=broker.address)
        await admin.start()
        try:
            return await job(admin)
        finally:
            await admin.close()

    return asyncio.run(run())


def create_topic(broker, topic, partitions=1, settings=None):
    new = NewTopic(topic, partitions, 1, topic_configs=settings)
    administer(broker, lambda admin: admin.create_topics([new]))
    eventually(lambda: topic in administer(broker, lambda admin: admin.list_topics()))


def delete_topic(broker, topic):
    administer(broker, lambda admin: admin.delete_topics([topic]))
    eventually(lambda: topic not in administer(broker, lambda admin: admin.list_topics()))


def delete_before(broker, topic, offset):
    doomed = {TopicPartition(topic, 0): RecordsToDelete(offset)}
    administer(broker, lambda admin: admin.delete_records(doomed))


@contextmanager
def dead_address():
    """An address that refuses connections. It is held meanwhile, so that nothing else takes it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
