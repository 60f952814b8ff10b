"""Tables and folders on Azure Blob Storage and Google Cloud Storage have the rows that their writers read back.

Azure is Azurite, Microsoft's emulator. Google has no emulator of the XML API that Sluice uses. That API follows S3's,
so the S3 server answers for it.
"""

import os
import random
import uuid
from urllib.parse import urlsplit

import pytest
import test_delta_reference as delta
import test_iceberg_reference as iceberg
from lakes import comparable, read_on_server
from pyarrow.fs import AzureFileSystem

AZURITE = urlsplit(os.environ["AZURITE_BLOB_STORAGE_URL"]).netloc
AZURE = {
    "account_name": "devstoreaccount1",
    "account_key": os.environ["AZURE_STORAGE_ACCOUNT_KEY"],
    "blob_storage_authority": AZURITE,
    "blob_storage_scheme": "http",
    "dfs_storage_authority": AZURITE,
    "dfs_storage_scheme": "http",
}
SEEDS = range(200, 203)

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


@pytest.fixture(scope="module")
def azure():
    files = AzureFileSystem(**AZURE)
    files.create_dir("lake")
    return files


def read_from_google(url, scratch, **options):
    return read_on_server(url.replace("s3://", "gs://"), scratch, **options)


@pytest.mark.usefixtures("azure")
@pytest.mark.parametrize("seed", SEEDS)
def test_delta_on_azure(seed, tmp_path):
    options = {"use_emulator": "true", "allow_http": "true", "account_key": AZURE["account_key"]}
    delta.check_history(f"az://lake/{uuid.uuid4()}", options, read_on_server, seed, tmp_path)


@pytest.mark.usefixtures("azure")
@pytest.mark.parametrize("seed", SEEDS)
def test_iceberg_on_azure(seed, tmp_path):
    options = {f"adls.{name.replace('_', '-')}": choice for name, choice in AZURE.items()}
    options["py-io-impl"] = "pyiceberg.io.pyarrow.PyArrowFileIO"
    catalog = iceberg.catalog_in(tmp_path, f"abfs://lake/{uuid.uuid4()}", options)
    iceberg.check_history(catalog, read_on_server, seed, tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_delta_on_google(seed, tmp_path):
    delta.check_history(f"s3://public/{uuid.uuid4()}", delta.STORAGE, read_from_google, seed, tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_iceberg_on_google(seed, tmp_path):
    table = iceberg.write_history(iceberg.catalog_in(tmp_path, f"s3://public/{uuid.uuid4()}"), random.Random(seed))
    found = read_from_google(table.metadata_location, tmp_path)
    assert found.valid_rows() == comparable(table.scan().to_arrow())
    assert found.report["batch"]["table"]["moved_from"] == table.location()


def test_a_folder_is_not_mistaken_for_the_empty_blob_that_stands_for_it(azure, tmp_path):
    folder = f"lake/{uuid.uuid4()}"
    files = {"": b"", "/day=30": b"", "/day=30/a.csv": b"id\n1\n", "/day=31": b"", "/day=31/a.csv": b"id\n2\n"}
    for name, content in files.items():
        with azure.open_output_stream(folder + name) as file:
            file.write(content)
    assert read_on_server(f"az://{folder}", tmp_path).ids() == ["1", "2"]
    assert read_on_server(f"az://{folder}", tmp_path, where="day = 31").ids() == ["2"]
