import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas
import polars
import pytest

import sluice

GOOD = polars.DataFrame({"id": ["a", "b"], "price": [1.5, 2.0]})
BAD = pandas.DataFrame({"id": pandas.Categorical(["a", "b"]), "price": [1.5, -2.0]})


def test_a_partition_is_missing_then_held_then_clear(client):
    with pytest.raises(sluice.GateClosed, match="day/1 is missing"):
        client.gate("trades", "day/1")
    failed = client.submit("trades", BAD, partition="day/1")
    assert (failed.verdict, list(failed.invalid_rows()["price"])) == ("failed", [-2.0])
    assert "col_vals_gt" in failed.html() and client.report(failed.id).invalid_rows()[0]["_row"] == 2
    with pytest.raises(sluice.GateClosed, match="col_vals_gt") as closed:
        client.gate("trades", "day/1", wait="0.2s")
    assert closed.value.partition.status == "held" and "day/1" in str(list(client.holds(contract="trades")))

    client.decide(failed.id, "release", "The price is right.")
    assert client.gate("trades", "day/1").status == "degraded"
    with pytest.raises(sluice.GateClosed, match="degraded"):
        client.gate("trades", "day/1", strict=True)
    passed = client.submit("trades", GOOD, partition="day/1", steps=[{"row_count": {"eq": 2}}])
    assert "row_count" in [check.method for check in passed.checks]
    assert client.gate("trades", "day/1", wait="2h", strict=True).digest == passed.json["batch"]["digest"]


def test_a_file_a_url_and_an_unreadable_batch(client, server):
    path = server.files / "good.csv"
    GOOD.write_csv(path)
    assert client.submit("trades", path) and client.submit("trades", path.as_uri(), steps=[{"row_count": {"eq": 2}}])
    GOOD.write_parquet(path := server.files / "cut.parquet")
    path.write_bytes(path.read_bytes()[:-9])
    assert client.submit("trades", path).verdict == "unreadable"


def test_the_decorator_delivers_what_it_checks(client):
    @client.checked("trades", partition_of=lambda day: day)
    def build(day):
        return GOOD

    assert build("decorated") is GOOD and client.partition("trades", "decorated").status == "clear"


def test_a_list_is_paged(client):
    ids = [client.submit("trades", GOOD, partition="paged").id for _ in range(5)]
    assert [it["id"] for it in client.reports(contract="trades", partition="paged", limit=2)] == ids[::-1]


def test_problems_become_typed_errors(client, contract, server):
    with pytest.raises(sluice.NotFound) as problem:
        client.submit("absent", GOOD)
    assert (problem.value.status, problem.value.type) == (404, "not-found") and problem.value.request_id
    with pytest.raises(sluice.Conflict):
        client.register(contract | {"owner": "another"})
    with pytest.raises(sluice.ContractError, match="not a step method"):
        client.register("name: a\nsteps: [{nonsense: {}}]")
    with pytest.raises(sluice.InvalidRequest, match="partiton"):
        client.submit("trades", GOOD, partiton="1")
    with pytest.raises(sluice.Unauthorized):
        sluice.Client(key="a-key-that-is-not-valid").submit("trades", GOOD)
    client.submit("trades", GOOD, idempotency_key="once")
    with pytest.raises(sluice.InvalidRequest) as problem:
        client.submit("trades", BAD, idempotency_key="once")
    assert problem.value.type == "idempotency-key-reused"
    with socket.socket() as unused, pytest.raises(sluice.Unavailable, match="cannot reach"):
        unused.bind(("127.0.0.1", 0))
        sluice.Client(f"http://127.0.0.1:{unused.getsockname()[1]}", retry_for=0.3).submit("trades", GOOD)


@contextlib.contextmanager
def relay_that_loses_the_first_answer(port):
    """Yields its URL, and the list of the connections that it has accepted."""
    listener, accepted = socket.create_server(("127.0.0.1", 0)), []

    def copy(source, target, loses):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and not loses:
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                inbound, outbound = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                accepted.append(inbound)
                for ends in [(inbound, outbound, False), (outbound, inbound, len(accepted) == 1)]:
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", accepted


def test_a_batch_whose_answer_is_lost_is_stored_once(client, server):
    with relay_that_loses_the_first_answer(server.port) as (url, connections):
        report = sluice.Client(url).submit("trades", GOOD, partition="lost")
    assert len(connections) == 2
    assert [it["id"] for it in client.reports(contract="trades", partition="lost")] == [report.id]


def test_a_decision_whose_answer_is_lost_is_not_sent_again(client, server):
    failed = client.submit("trades", BAD, partition="decided")
    with relay_that_loses_the_first_answer(server.port) as (url, connections), pytest.raises(sluice.Unavailable):
        sluice.Client(url).decide(failed.id, "release", "The price is right.")
    assert len(connections) == 1


def test_a_gate_and_a_submission_outlast_a_restart(client, server):
    with ThreadPoolExecutor() as pool:
        gate = pool.submit(sluice.Client(retry_for=0).gate, "trades", "restart", wait="5m")
        server.stop()
        submission = pool.submit(client.submit, "trades", GOOD, partition="restart")
        server.start()
        assert gate.result().digest == submission.result().json["batch"]["digest"]
