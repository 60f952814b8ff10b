"""These tests run outside the checkout, in an environment that has the wheel installed."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import sluice

KEY = "the-key-of-the-tests"


class Server:
    """The wheel's own program, with its private database."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url, self.folder = f"http://127.0.0.1:{self.port}", folder
        self.files = folder / "files"
        self.files.mkdir()

    def start(self):
        command = [Path(sys.executable).with_name("sluice"), "serve", f"--listen=127.0.0.1:{self.port}"]
        command += ["--shutdown-seconds=0", f"--data-dir={self.folder / 'data'}"]
        environment = os.environ | {"SLUICE_ADMIN_KEY": KEY, "SLUICE_SOURCES": self.files.as_uri()}
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, env=environment, stderr=log)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.process.wait()


@pytest.fixture(scope="session")
def server():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # PostgreSQL runs as another user if the tests run as root.
        os.chmod(folder, 0o755)
        running = Server(Path(folder))
        running.start()
        patch.setenv("SLUICE_URL", running.url)
        patch.setenv("SLUICE_KEY", KEY)
        try:
            yield running
        finally:
            running.stop()


@pytest.fixture
def contract():
    schema = {"id": "String", "price": "Float64"}
    return {
        "name": "trades",
        "version": "1.0.0",
        "schema": schema,
        "steps": [{"col_vals_gt": {"columns": "price", "value": 0}}],
    }


@pytest.fixture
def client(server, contract):
    with sluice.Client() as connected:
        connected.register(contract)
        yield connected
