from tests.support.kafka.in_process import run
from tests.support.kafka.secured_broker import secured

__all__ = ["run", "secured"]  # Fixtures that several of these modules use.
