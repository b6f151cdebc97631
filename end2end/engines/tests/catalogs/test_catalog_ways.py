"""What single catalogs do in a way of their own."""

import pytest

from harness.cli import APPLY, FAILED, REFUSED
from harness.remote.catalogs import REST_COMMIT
from harness.remote.http_proxy import ALWAYS, answer, first, http_proxy, json_reply
from harness.remote.servers import ACCESS_KEY, SECRET_KEY
from harness.remote.table import REGION, RemoteTable
from harness.remote.user import UNKNOWN
from harness.samples import EVENTS, events, parquet_file
from harness.warehouse import append


@pytest.mark.parametrize("kind", ["polaris", "lakekeeper"])
def test_the_sources_own_keys_reach_what_lies_outside_the_table(table, user, source, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    store, rows = table.store, events([50], REGION)
    incoming = store.put(f"{store.root}/in/rows.parquet", parquet_file(tmp_path / "f", rows, EVENTS).read_bytes())
    stray = store.put(f"{table.location}/data/stray.parquet")

    table.apply("append", incoming)
    table.apply("orphans", "--older-than", "0s", "--force", "--quarantine", f"{store.root}/held")

    table.commits[0] = rows[0]
    table.assert_whole()
    assert stray not in table.files()
    assert any(file.endswith("stray.parquet") for file in store.files(f"{store.root}/held"))


@pytest.mark.parametrize("kind", ["lakekeeper", "nessie"])
def test_a_catalog_that_signs_needs_no_keys_even_for_a_large_file(user, source, monkeypatch):
    table = RemoteTable(user, source, **{"write.parquet.compression-codec": "uncompressed"})
    table.append(2)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    rows = [{"id": id, "region": REGION, "note": f"{id:0>100000}"} for id in range(100, 300)]
    table.commits |= {row["id"]: row for row in rows}
    append(table.load(), rows)

    table.compact()

    signed = [request.json["uri"] for request in source.proxy.seen("^POST .*sign")]
    assert any("partNumber=2" in uri for uri in signed)
    table.assert_whole()


@pytest.mark.parametrize("kind", ["lakekeeper"])
def test_a_signer_that_refuses_is_named_and_can_be_done_without(table, user, source, monkeypatch):
    source.proxy.on("/signer/", answer(json_reply({"error": {"message": "Not yours", "type": "Denied"}}, 403)), ALWAYS)
    message = user.error("show", table.id, exit_code=FAILED)["message"]
    assert "did not sign" in message
    assert "Not yours" in message

    user.configure(prod=source.settings | table.store.properties)
    table.assert_scanned()

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    user.configure(prod=source.settings | {"s3.remote-signing-enabled": "false"})
    table.assert_scanned()


@pytest.mark.parametrize("kind", ["lakekeeper"])
def test_a_signer_on_another_host_gets_the_sign_in_only_if_the_source_names_it(table, user, source):
    with http_proxy(source.proxy.upstream) as signer:

        def elsewhere(request, upstream):
            loaded = upstream(request).json
            loaded["config"]["s3.signer.uri"] = f"{signer.url}/catalog"
            return json_reply(loaded)

        source.proxy.on("^GET .*/tables/t", elsewhere, ALWAYS)
        for settings, expected in [({}, None), ({"s3.signer.uri": signer.url}, "Bearer dummy")]:
            user.configure(prod=source.settings | {"token": "dummy"} | settings)
            signer.requests.clear()
            table.assert_scanned()
            assert {request.headers.get("authorization") for request in signer.requests} == {expected}


@pytest.mark.parametrize("kind", ["s3tables"])
def test_s3_tables_keeps_the_last_whole_snapshot(table):
    table.store.io.delete(table.load().current_snapshot().manifest_list)

    table.expire(exit_code=REFUSED)

    assert len(table.load().snapshots()) == 3


@pytest.mark.parametrize("kind", ["lakekeeper"])
def test_a_property_that_lakekeeper_never_takes_is_refused_at_once(table, source):
    job = table.apply("evolve", f"SET TBLPROPERTIES ('write.data.path' = '{table.location}/new')", exit_code=REFUSED)

    assert "Unsupported property: write.data.path" in job["error"]["message"]
    assert len(source.proxy.seen(REST_COMMIT)) == 1


@pytest.mark.parametrize("kind", ["rest"])
def test_a_conflict_that_nothing_explains_keeps_the_catalogs_reason(table, source):
    source.proxy.on(REST_COMMIT, answer(json_reply({"error": {"message": "It is frozen"}}, 409)), ALWAYS)

    assert "It is frozen" in table.compact(exit_code=UNKNOWN)["error"]["message"]


@pytest.mark.parametrize("kind", ["nessie"])
@pytest.mark.parametrize("rivals", [0, 1, 2])
def test_nessie_shows_no_history_but_a_commit_that_was_overtaken_is_not_made_twice(table, source, rivals):
    def send_twice(request, upstream):
        assert upstream(request).status == 200
        table.append(rivals)
        return upstream(request)

    source.proxy.on(REST_COMMIT, send_twice)

    table.compact()

    assert len(source.proxy.seen(REST_COMMIT)) == 1
    assert len(table.load().scan().plan_files()) == 1 + rivals
    table.assert_whole()


@pytest.mark.parametrize("kind", ["nessie"])
def test_a_row_that_is_deleted_during_a_compaction_on_nessie_stays_deleted(table, source):
    snapshot, row = next(iter(table.commits.items()))
    race = source.proxy.on(REST_COMMIT, first(lambda: table.load().delete(f"id = {row['id']}")))

    table.compact(exit_code=REFUSED)

    table.forget([snapshot])
    table.assert_whole()
    assert (race.hits, sum(file.endswith(".parquet") for file in table.files())) == (1, 3), "its output is gone"


@pytest.mark.parametrize("kind", ["nessie"])
def test_a_change_of_the_schema_that_loses_a_race_on_nessie_is_run_again(table, user, source):
    race = source.proxy.on(REST_COMMIT, first(table.append))

    user.json("evolve", table.id, "ADD COLUMN score int", *APPLY)

    assert (race.hits, table.load().schema().column_names[-1]) == (1, "score")


@pytest.mark.parametrize("kind", ["nessie"])
def test_nothing_is_claimed_about_the_past_that_nessie_hides(table, user, source):
    assert "created" not in user.run("history", table.id).stdout.lower()
    assert "keys of its own" in user.error("storage", table.id, exit_code=FAILED)["message"]

    user.configure(prod=source.settings | table.store.properties | {"ref": "main"})

    assert "own history and branches may need" in user.run("storage", table.id).stdout


@pytest.mark.parametrize("kind", ["rest"])
def test_a_server_reads_a_table_whose_metadata_lies_where_databricks_keeps_it(user, source):
    table = RemoteTable(user, source, **{"write.metadata.path": f"{source.store.root}/db/t/_iceberg/metadata"})
    table.append(2)
    assert "/_iceberg/metadata/" in table.load().metadata_location

    with user.dashboard() as dashboard:
        assert "note 1" in dashboard.page(f"/tables/{table.id}/rows")
