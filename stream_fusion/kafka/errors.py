"""Sorts librdkafka's errors into those that may pass and those that need a person."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException

from stream_fusion.core.errors import FusionError
from stream_fusion.stream.ports import DeliveryError

ACL_REMEDY = "Give this user the ACLs that docs/reference/kafka.md lists."
_REMEDIES = {
    KafkaError.GROUP_AUTHORIZATION_FAILED: ACL_REMEDY,
    KafkaError.TOPIC_AUTHORIZATION_FAILED: ACL_REMEDY,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: ACL_REMEDY,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: ACL_REMEDY,
    KafkaError.INVALID_SESSION_TIMEOUT: (
        "Set --session-timeout between the broker's group.min.session.timeout.ms and "
        "group.max.session.timeout.ms."
    ),
    KafkaError.INVALID_TRANSACTION_TIMEOUT: (
        "Set --session-timeout under the broker's transaction.max.timeout.ms."
    ),
    KafkaError.GROUP_MAX_SIZE_REACHED: "Run fewer workers, or raise the broker's group.max.size.",
    KafkaError._FATAL: "Start the worker again.",
}


def refuse_if_lasting(error: KafkaError) -> None:
    """Raise a `FusionError` with the remedy, if trying again cannot help."""
    if remedy := _REMEDIES.get(error.code()):
        raise FusionError(f"Kafka refused: {error.str().rstrip('.')}. {remedy}")


@contextmanager
def kafka_errors() -> Iterator[None]:
    """Turn librdkafka's errors into a `DeliveryError` or, if they last, a `FusionError`."""
    try:
        yield
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        if error.code() != KafkaError._FATAL:  # Such a client is replaced, like any that failed.
            refuse_if_lasting(error)
        raise DeliveryError(error.str()) from None
    except TimeoutError:
        raise DeliveryError("the broker did not answer in time") from None
    except SystemError:
        # confluent-kafka garbles a fatal error, such as being fenced, that meets a delivery report.
        raise DeliveryError("the producer failed, or was fenced") from None
