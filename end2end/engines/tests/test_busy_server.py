"""A server whose memory is all reserved lets work wait, turns the rest away, and goes on answering pages."""

import io
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import requests
from deltalake import write_deltalake

from harness.api import eventually, served
from harness.cli import USAGE
from harness.remote.user import User

MOST_WAITING = 100


def test_exports_wait_behind_one_that_holds_the_memory_and_the_rest_get_429(binary, tmp_path):
    user = User(binary, tmp_path / "state")
    write_deltalake(tmp_path / "lake/db/large", pa.table({"noise": pc.random(5_000_000)}))
    write_deltalake(tmp_path / "lake/db/small", pa.table({"id": [1, 2, 3]}))
    user.config.write_text('[serve]\nmemory = "768MiB"\n[sources.prod]\nuri = "lake"\n')
    with served(user, "--watch-every", "0s") as api, ThreadPoolExecutor(MOST_WAITING + 1) as pool:

        def get(path):
            return requests.get(api.origin + path, headers={"Authorization": f"Bearer {api.token}"})

        export = "/api/v1/tables/prod.db.{}/export?format=parquet"
        address = urlsplit(api.origin)
        with socket.create_connection((address.hostname, address.port)) as stalled:
            headers = f"Host: {address.netloc}\r\nAuthorization: Bearer {api.token}"
            stalled.sendall(f"GET {export.format('large')} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            assert stalled.recv(12) == b"HTTP/1.1 200"

            asked = [pool.submit(get, export.format("small")) for _ in range(MOST_WAITING + 1)]
            refused = next(as_completed(asked)).result()
            assert (refused.status_code, refused.headers["Retry-After"], refused.json()["kind"]) == (429, "5", "busy")
            assert f'lakeward_pool_waiting{{pool="exports"}} {MOST_WAITING}\n' in get("/metrics").text
            assert [get(path).status_code for path in ("/readyz", "/readyz?strict")] == [200, 503]
            assert get("/readyz").text.startswith("busy")
            assert api.get("/tables/{table}/count", table="prod.db.small", filter="id > 1")["view"] == 2
            assert get("/tables/prod.db.large/history").ok

        answers = [each.result() for each in asked if each.result() is not refused]
        assert [pq.read_table(io.BytesIO(each.content)).num_rows for each in answers] == [3] * MOST_WAITING
        eventually(lambda: get("/readyz?strict").text == "ready\n")


def test_a_budget_that_cannot_hold_one_scan_is_refused(binary, tmp_path):
    user = User(binary, tmp_path / "state")
    user.config.write_text('memory = "1GiB"\n[serve]\nmemory = "2GiB"\n[sources.prod]\nuri = "."\n')
    assert "at least 4.5 GiB" in user.error("serve", "--listen", "127.0.0.1:0", exit_code=USAGE)["message"]
