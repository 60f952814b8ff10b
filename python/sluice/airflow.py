"""An operator and a sensor for Airflow 3."""

import hashlib
from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseOperator, BaseSensorOperator, Connection, Context, PokeReturnValue
from airflow.sdk.exceptions import AirflowFailException

from sluice import Client, Options, ValidationFailed


def _client(conn_id: str | None) -> Client:
    """The connection has the server's address, and the key as its password. Without one, the environment has both."""
    if conn_id is None:
        return Client()
    connection = Connection.get(conn_id)
    host = connection.host or ""
    scheme = connection.schema or ("https" if connection.conn_type == "https" else "http")
    url = host if "://" in host else f"{scheme}://{host}"
    return Client(f"{url}:{connection.port}" if connection.port else url, connection.password)


class SluiceSubmitOperator(BaseOperator):
    """Submits a file or a URL, and fails without retries unless the batch may be published. Returns the report's id.

    A retry of the task gets the first try's report, and pages nobody again. Once the task has been cleared, it submits
    the batch anew.
    """

    template_fields: Sequence[str] = ("contract", "batch", "partition", "version", "options")

    def __init__(
        self,
        *,
        contract: str,
        batch: str,
        partition: str | None = None,
        version: str | None = None,
        strict: bool = False,
        options: Options | None = None,
        conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.contract, self.batch, self.partition, self.version = contract, batch, partition, version
        self.strict, self.options, self.conn_id = strict, options or Options(), conn_id

    def execute(self, context: Context) -> str:
        task = context["ti"]
        # Clearing a task raises its `max_tries`, and a retry does not.
        identity = (task.dag_id, task.task_id, task.run_id, task.map_index, task.max_tries)
        key = f"airflow-{hashlib.sha256(repr(identity).encode()).hexdigest()}"
        options = self.options | {"partition": self.partition}
        with _client(self.conn_id) as client:
            report = client.submit(self.contract, self.batch, version=self.version, idempotency_key=key, **options)
        self.log.info("%r, stored as /v1/validations/%s", report, report.id)
        try:
            report.raise_for_verdict(self.strict)
        except ValidationFailed as failure:
            raise AirflowFailException(str(failure)) from failure
        return report.id


class SluiceGateSensor(BaseSensorOperator):
    """Waits until a partition may be loaded, and returns the digest of its batch. With `strict`, it must be clear."""

    template_fields: Sequence[str] = ("contract", "partition", "version", "dataset")

    def __init__(
        self,
        *,
        contract: str,
        partition: str,
        version: str | None = None,
        dataset: str | None = None,
        strict: bool = False,
        conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.contract, self.partition, self.version, self.dataset = contract, partition, version, dataset
        self.strict, self.conn_id = strict, conn_id

    def poke(self, context: Context) -> PokeReturnValue:
        with _client(self.conn_id) as client:
            state = client.partition(self.contract, self.partition, version=self.version, dataset=self.dataset)
        self.log.info("%s %s is %s", self.contract, self.partition, state.status)
        return PokeReturnValue(state.status == "clear" if self.strict else bool(state), state.digest)
