"""One Spark session for the whole tier."""

import os
from uuid import uuid4

import pytest

from harness.spark import Spark, SparkTable
from harness.trino import trino


@pytest.fixture(scope="session")
def spark(tmp_path_factory, offline):
    jars = os.environ.get("LAKEWARD_SPARK_JARS")
    if not jars:
        pytest.exit("LAKEWARD_SPARK_JARS is not set. Run scripts/test spark, which fetches the jars.", returncode=2)
    spark = Spark(tmp_path_factory.mktemp("spark"), jars)
    yield spark
    spark.session.stop()


@pytest.fixture(scope="module")
def trino_address(spark, tmp_path_factory):
    with trino(tmp_path_factory.mktemp("trino"), spark.shared) as address:
        yield address


@pytest.fixture(scope="session")
def create(spark):
    """Creates a table in Spark, by default with the columns of `samples.events`."""

    def create(
        catalog="hadoop", version=2, columns="id bigint, region string, note string", by="region", properties=None
    ):
        writer = SparkTable(spark, catalog, f"t{uuid4().hex[:8]}")
        settings = {"format-version": version, **(properties or {})}
        listed = ", ".join(f"'{key}' = '{value}'" for key, value in settings.items())
        partitioning = f"PARTITIONED BY ({by})" if by else ""
        writer.sql(f"CREATE TABLE {{t}} ({columns}) USING iceberg {partitioning} TBLPROPERTIES ({listed})")
        return writer

    return create
