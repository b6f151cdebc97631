"""Commits that meet another writer, or whose reply never comes."""

import pytest

from harness.cli import APPLY, FAILED, REFUSED
from harness.remote.catalogs import GLUE_COMMIT, HIVE_COMMIT, REST_COMMIT, SQL_COMMIT, glue_error
from harness.remote.http_proxy import ALWAYS, answer, first, lose_reply
from harness.remote.scripted_rest import rest_error
from harness.remote.stores import DELETES
from harness.remote.table import REGION, reachable, read
from harness.remote.user import UNKNOWN
from harness.samples import events
from harness.values import multiset
from harness.warehouse import append

HTTP_COMMIT = {"rest": REST_COMMIT, "glue": GLUE_COMMIT}
TCP_COMMIT = {"postgres": SQL_COMMIT, "hive": HIVE_COMMIT}
SERVICES = [*HTTP_COMMIT, *TCP_COMMIT]


@pytest.fixture
def before_commit(kind, source):
    """Calls back at the last moment at which another writer can commit."""
    if kind in HTTP_COMMIT:
        return lambda callback: source.proxy.on(HTTP_COMMIT[kind], first(callback))
    return lambda callback: source.proxy.on(rb"^.{8}lock" if kind == "hive" else TCP_COMMIT[kind], callback)


def failure(kind, status):
    if status:
        return rest_error(status) if kind == "rest" else glue_error("InternalServiceException", status)
    return None


def assert_compacted_once(table):
    assert table.rewrites() == 1
    assert table.store.proxy.seen(DELETES) == []
    table.assert_whole()


@pytest.mark.parametrize("kind", SERVICES)
def test_an_append_just_before_a_compaction_commits_survives(table, before_commit):
    rival = before_commit(table.append)

    table.compact()

    assert (rival.hits, table.rewrites(), len(table.load().scan().plan_files())) == (1, 1, 2)
    table.assert_whole()


@pytest.mark.parametrize("kind", SERVICES)
def test_a_rollback_does_not_drop_a_commit_that_it_has_not_seen(table, before_commit):
    rival = before_commit(table.append)

    table.apply("rollback", "--to", next(iter(table.commits)), exit_code=REFUSED)

    assert rival.hits == 1
    table.assert_whole()


@pytest.mark.parametrize("kind", ["rest", "glue", "postgres"])
def test_a_table_that_is_replaced_just_before_the_commit_is_left_alone(table, source, before_commit):
    def replace():
        schema = table.load().schema()
        source.catalog.drop_table(table.name)
        source.catalog.create_table(table.name, schema, table.location + "-new")

    rival = before_commit(replace)

    table.apply("evolve", "SET TBLPROPERTIES ('team' = 'data')", exit_code=REFUSED)

    assert (rival.hits, table.load().location()) == (1, table.location + "-new")
    assert "team" not in table.load().properties


@pytest.mark.parametrize(
    ("kind", "status"), [*(("rest", each) for each in (None, 500, 502, 503, 504)), ("glue", None), ("glue", 500)]
)
def test_a_commit_whose_reply_is_lost_is_found(table, source, kind, status):
    loss = source.proxy.on(HTTP_COMMIT[kind], lose_reply(failure(kind, status)))

    table.compact()

    assert loss.hits == 1
    assert_compacted_once(table)


@pytest.mark.parametrize("kind", TCP_COMMIT)
def test_a_commit_whose_connection_breaks_is_found(table, source, kind):
    loss = source.proxy.on(TCP_COMMIT[kind], lose_reply=True)

    table.compact()

    assert loss.hits == 1
    assert_compacted_once(table)
    # No lock is left behind.
    table.append()
    table.assert_whole()


@pytest.mark.parametrize("kind", HTTP_COMMIT)
@pytest.mark.parametrize("overtaken", [False, True], ids=["newest", "overtaken"])
def test_a_conflict_with_itself_is_a_success(table, source, kind, overtaken):
    def send_twice(request, upstream):
        """As a gateway that retries does."""
        assert upstream(request).status == 200
        table.append(int(overtaken))
        conflict = upstream(request)
        assert conflict.status in (400, 409)
        return conflict

    resend = source.proxy.on(HTTP_COMMIT[kind], send_twice)

    table.compact()

    assert resend.hits == 1
    assert_compacted_once(table)


@pytest.mark.parametrize("kind", HTTP_COMMIT)
def test_a_commit_that_lands_after_lakeward_has_left_finds_its_files(table, source, kind):
    source.proxy.on(HTTP_COMMIT[kind], answer(failure(kind, 504)), ALWAYS)

    table.compact(exit_code=UNKNOWN)

    assert table.rewrites() == 0
    assert source.proxy.upstream(source.proxy.seen(HTTP_COMMIT[kind])[0]).status == 200
    assert_compacted_once(table)


@pytest.mark.parametrize("kind", HTTP_COMMIT)
@pytest.mark.parametrize("lands", ["meanwhile", "afterwards"])
def test_a_commit_that_lands_after_its_conflict_finds_its_files(table, source, kind, lands):
    """A gateway's second try conflicts with its first, which is still under way."""
    commit, proxy = HTTP_COMMIT[kind], source.proxy
    conflict = rest_error(409, "CommitFailedException")
    conflict = conflict if kind == "rest" else glue_error("ConcurrentModificationException")

    def land():
        assert proxy.upstream(proxy.seen(commit)[0]).status == 200

    if lands == "meanwhile":
        proxy.on(commit, answer(conflict))
        proxy.on(commit, first(land))
        table.compact()
    else:
        proxy.on(commit, answer(conflict), ALWAYS)
        table.compact(exit_code=UNKNOWN)
        land()

    assert_compacted_once(table)


@pytest.mark.parametrize("kind", HTTP_COMMIT)
def test_an_expiry_of_unknown_outcome_deletes_nothing(table, source, kind):
    table.compact()
    source.proxy.on(HTTP_COMMIT[kind], answer(None), ALWAYS)

    table.expire(exit_code=UNKNOWN)

    assert len(table.load().snapshots()) == 4
    assert_compacted_once(table)


@pytest.mark.parametrize("kind", HTTP_COMMIT)
def test_a_commit_without_permission_is_not_repeated(table, source, kind):
    denial = rest_error(403, "ForbiddenException") if kind == "rest" else glue_error("AccessDeniedException")
    commits = source.proxy.on(HTTP_COMMIT[kind], answer(denial), ALWAYS)

    result = table.user.run("compact", table.id, "--rewrite-all", *APPLY)

    assert result.returncode not in (0, UNKNOWN)
    assert (commits.hits, table.rewrites()) == (1, 0)
    table.assert_whole()


@pytest.mark.parametrize("kind", SERVICES)
def test_expiry_spares_the_snapshot_that_main_has_just_returned_to(table, before_commit):
    oldest, *later = table.commits
    rival = before_commit(lambda: table.load().manage_snapshots().rollback_to_snapshot(oldest).commit())

    result = table.user.run("expire", table.id, "--older-than", "0s", *APPLY)

    assert result.returncode in (0, REFUSED), result.stderr
    assert (rival.hits, table.load().refs()["main"].snapshot_id) == (1, oldest)
    table.forget(later)
    table.assert_whole()


@pytest.mark.parametrize("kind", SERVICES)
def test_expiry_spares_the_files_of_a_snapshot_that_has_just_been_tagged(table, kind, before_commit):
    oldest = next(iter(table.commits))
    table.compact()
    before = table.load()
    rival = before_commit(lambda: table.load().manage_snapshots().create_tag(oldest, "precious").commit())

    result = table.user.run("expire", table.id, "--older-than", "0s", *APPLY)

    assert rival.hits == 1
    assert read(before, oldest) == multiset([table.commits[oldest]])
    assert reachable(table.load()) <= table.files()
    table.assert_whole()
    if "precious" not in table.load().refs():
        # No requirement can rule out a new ref, and the server drops one that is left dangling.
        assert kind == "rest"
        assert "precious" in result.stdout + result.stderr


@pytest.mark.parametrize("kind", SERVICES)
@pytest.mark.parametrize("staged", [False, True], ids=["branch", "staged"])
def test_a_snapshot_that_has_just_expired_is_not_cherry_picked(table, before_commit, staged):
    before = reachable(table.load())
    table.load().manage_snapshots().create_branch(next(iter(table.commits)), "side").commit()
    side = append(table.load(), events([99]), "side")
    its_files = reachable(table.load()) - before

    def remove_branch():
        table.load().manage_snapshots().remove_branch("side").commit()

    def expire():
        if not staged:
            remove_branch()
        table.load().maintenance.expire_snapshots().by_id(side).commit()
        for file in its_files:
            table.store.io.delete(file)

    if staged:
        remove_branch()
    rival = before_commit(expire)

    result = table.user.run("cherry-pick", table.id, side, *APPLY)

    assert (rival.hits, result.returncode in (FAILED, REFUSED)) == (1, True), result.stdout + result.stderr
    table.assert_whole()


@pytest.fixture(params=["copy-on-write", "merge-on-read"])
def revert_rows(table, request):
    """Reverts a load that a compaction has mixed with the table's other rows."""
    modes = {f"write.{command}.mode": request.param for command in ("delete", "update", "merge")}
    table.load().transaction().set_properties(modes).commit_transaction()
    mistake = append(table.load(), events([99], REGION))
    table.compact()
    return lambda exit_code=0: table.apply("revert", mistake, exit_code=exit_code)


@pytest.mark.parametrize("kind", HTTP_COMMIT)
def test_a_revert_of_rows_whose_reply_is_lost_lands_once(table, source, kind, revert_rows):
    loss = source.proxy.on(HTTP_COMMIT[kind], lose_reply(failure(kind, 502)))

    revert_rows()

    assert (loss.hits, table.rewrites()) == (1, 2)
    table.assert_whole()


@pytest.mark.parametrize("kind", ["rest"])
def test_a_revert_of_rows_that_lands_after_lakeward_has_left_finds_its_files(table, source, revert_rows):
    source.proxy.on(REST_COMMIT, answer(rest_error(504)), ALWAYS)

    revert_rows(UNKNOWN)

    assert source.proxy.upstream(source.proxy.seen(REST_COMMIT)[-1]).status == 200
    table.assert_whole()


@pytest.mark.parametrize("kind", ["rest", "postgres"])
def test_a_row_that_is_deleted_just_before_a_revert_of_its_neighbour_stays_deleted(table, revert_rows, before_commit):
    snapshot, row = next(iter(table.commits.items()))
    rival = before_commit(lambda: table.load().delete(f"id = {row['id']}"))

    revert_rows()

    assert rival.hits == 1
    table.forget([snapshot])
    table.assert_whole()
