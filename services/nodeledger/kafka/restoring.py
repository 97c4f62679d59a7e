"""Puts an export's records on a ledger's topic, byte for byte and all or nothing."""

from collections.abc import Iterable
from contextlib import closing

from nodeledger.kafka.cluster import Cluster
from nodeledger.kafka.protocol import UnavailableError
from nodeledger.kafka.replica import Replica
from nodeledger.kafka.topics import transactional_id
from nodeledger.stores.restoring import unseen_lines

# The longest transaction that a broker allows by default.
_TRANSACTION_SECONDS = 15 * 60


def restore(cluster: Cluster, ledger: str, replica: Replica, lines: Iterable[bytes]) -> int:
    """Count the records that were new. They are checked in full before Kafka hears of any."""
    with replica.writer.transaction():
        head = replica.writer.head
        replica.writer.extend(unseen_lines(replica.log, ledger, lines))
        count = replica.writer.head - head
        if count:
            _publish(cluster, ledger, replica, head)
    replica.catch_up(settled=True)
    return count


def _publish(cluster: Cluster, ledger: str, replica: Replica, head: int) -> None:
    try:
        # As the recorder, so that a running one cannot add to a history that is half restored.
        writer = cluster.writer(transactional_id(ledger, "recorder"), _TRANSACTION_SECONDS)
        with closing(writer):
            replica.pass_aborted(head)
            replica.send(writer, head)
            writer.commit()
    except UnavailableError as error:
        raise UnavailableError(
            f"{error} The export was restored in full or not at all. Stop the recorders, and run "
            "this again."
        ) from None
