"""Sends single requests to the right broker, over a pool of aiokafka's connections."""

# mypy: allow-untyped-calls

import asyncio
import time
from collections import defaultdict
from typing import Any

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from nodeledger.kafka.connection import Connection

Address = tuple[str, int]

_CONNECT_SECONDS = 4


class NoBrokerError(Exception):
    """Not one broker answered, so there is no other to try. The cause is the last one's."""


class Brokers:
    """What is known of the cluster. Everything here runs on one event loop."""

    def __init__(self, connection: Connection) -> None:
        self.cluster_id = ""
        self.addresses: dict[int, Address] = {}
        self.leaders: dict[str, list[int]] = {}  # of each partition, by topic
        self.controller = -1
        self.refreshed = 0.0
        self._seeds = connection.addresses()
        self._security = connection.security()
        self._idle: dict[Address, list[AIOKafkaConnection]] = defaultdict(list)

    async def refresh(self) -> None:
        # Asking about all topics creates none. Asking about one would, with the wrong settings.
        answer = await self._first_answer(MetadataRequest(None))
        self.refreshed = time.monotonic()
        self.cluster_id, self.controller = answer.cluster_id, answer.controller_id
        self.addresses = {node: (host, port) for node, host, port, *_ in answer.brokers}
        self.leaders = {
            name: [partition[2] for partition in partitions]
            for _, name, _, partitions in answer.topics
        }

    async def _first_answer(self, request: Any) -> Any:
        """Ask each broker in turn, without waiting long for one that is silent."""
        waiting = list(dict.fromkeys([*self.addresses.values(), *self._seeds]))
        asked: set[asyncio.Task[Any]] = set()
        failure: BaseException | None = None
        try:
            while waiting or asked:
                if waiting:
                    asked.add(asyncio.create_task(self._ask(waiting.pop(0), request)))
                done, asked = await asyncio.wait(asked, timeout=1, return_when="FIRST_COMPLETED")
                for task in done:
                    if not (failure := task.exception()):
                        return task.result()
        finally:
            for task in asked:
                task.cancel()
        raise NoBrokerError from failure

    async def ask(self, node: int, request: Any) -> Any:
        if node not in self.addresses:
            raise errors.LeaderNotAvailableError
        return await self._ask(self.addresses[node], request)

    async def _ask(self, address: Address, request: Any) -> Any:
        # A broker answers a connection's requests in turn, so a waiting fetch needs its own.
        connection = await self._take(address)
        try:
            answer = await connection.send(request)
        except BaseException:
            connection.close()
            raise
        self._idle[address].append(connection)
        return answer

    async def _take(self, address: Address) -> AIOKafkaConnection:
        connection: AIOKafkaConnection
        while self._idle[address]:
            connection = self._idle[address].pop()
            if connection.connected():
                return connection
            connection.close()
        async with asyncio.timeout(_CONNECT_SECONDS):
            connection = await create_conn(*address, client_id="nodeledger", **self._security)
        return connection

    async def close(self) -> None:
        for connections in self._idle.values():
            for connection in connections:
                connection.close()
        self._idle.clear()
