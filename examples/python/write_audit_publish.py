"""Appends rows to an Iceberg table, so that its readers see them only once Sluice has passed the result.

    python write_audit_publish.py CONTRACT NAMESPACE.TABLE ROWS.parquet

The table is in PyIceberg's `default` catalog, and under a prefix in the server's SLUICE_SOURCES.
"""

import sys
import uuid

import pyarrow.parquet
from pyiceberg.catalog import load_catalog
from pyiceberg.table import Table
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.update import AssertRefSnapshotId, SetSnapshotRefUpdate

import sluice


def publish(table: Table, snapshot: int, parent: int) -> None:
    """Moves `main` to the snapshot. The catalog refuses if another job has moved it since the branch was made."""
    move = SetSnapshotRefUpdate.model_validate(
        {"ref-name": "main", "type": SnapshotRefType.BRANCH, "snapshot-id": snapshot}
    )
    unmoved = AssertRefSnapshotId.model_validate({"ref": "main", "snapshot-id": parent})
    table.catalog.commit_table(table, (unmoved,), (move,))


def main(contract: str, name: str, rows: str) -> int:
    table, branch = load_catalog("default").load_table(name), f"audit-{uuid.uuid4()}"
    parent = table.refs()["main"].snapshot_id
    table.manage_snapshots().create_branch(parent, branch).commit()
    try:
        table.append(pyarrow.parquet.read_table(rows), branch=branch)
        report = sluice.Client().submit(contract, table.metadata_location, table_version=branch)
        if not report:
            print(f"not published: {'; '.join(report.reasons)}", file=sys.stderr)
            return 1
        # The report names the snapshot that passed, whatever has happened to the branch since.
        publish(table, report.json["batch"]["table"]["version"], parent)
        return 0
    finally:
        table.refresh().manage_snapshots().remove_branch(branch).commit()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
