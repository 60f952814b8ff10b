"""An asset check for Dagster."""

from typing import Any, Unpack

import dagster

from sluice import Client, Contract, Options, Report, UsageError, validate


def contract_check(
    asset: dagster.AssetsDefinition,
    contract: Contract,
    *,
    client: Client | None = None,
    name: str = "contract",
    blocking: bool = True,
    **options: Unpack[Options],
) -> dagster.AssetChecksDefinition:
    """Builds a check of the asset's value, which is a frame or a path. A degraded batch is a warning.

    With a `client`, the contract is a registered one's name, and the asset's partition is delivered to the server.
    """
    if client is not None and not isinstance(contract, str):
        raise UsageError("with a client, the contract is the name of a registered one")

    @dagster.asset_check(asset=asset, name=name, blocking=blocking, description="The data meets its Sluice contract.")
    def check(context: dagster.AssetCheckExecutionContext, data: Any) -> dagster.AssetCheckResult:
        own = options | {"partition": context.run.tags.get("dagster/partition") or options.get("partition")}
        if client is None:
            return check_result(validate(contract, data, **own))
        return check_result(client.submit(str(contract), data, **own))

    return check


def check_result(report: Report) -> dagster.AssetCheckResult:
    """Converts a report, for an asset check of your own. It passes on no cell values."""
    return dagster.AssetCheckResult(
        passed=bool(report) and report.verdict == "passed",
        severity=dagster.AssetCheckSeverity.WARN if report else dagster.AssetCheckSeverity.ERROR,
        metadata={
            "verdict": report.verdict or report.json["state"],
            "reasons": dagster.MetadataValue.json(report.reasons),
            "rows": report.rows.total,
            "invalid_rows": report.rows.invalid,
            "report": report.id,
        },
    )
