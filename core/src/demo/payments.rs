//! A sample Delta Lake table: a stream of small files, and then a delete that took a whole region.

use lakeward_model::{
    Result,
    text::{DAY_MS, HOUR_MS},
};
use serde_json::{Value as Json, json};

use super::{Stage, rows::Rows};

const COLUMNS: [(&str, &str); 5] = [
    ("payment_id", "long"),
    ("ts", "timestamp"),
    ("region", "string"),
    ("amount", "decimal(12,2)"),
    ("method", "string"),
];
const REGIONS: [([(&str, &str); 1], usize); 3] =
    [([("region", "eu")], 160), ([("region", "us")], 180), ([("region", "apac")], 60)];
const BATCHES: i64 = 16;

pub(super) fn payments(stage: &Stage) -> Result<()> {
    let start = stage.now_ms - 4 * DAY_MS - 2 * HOUR_MS;
    let mut rows = Rows::new(11);
    let created = spark("CREATE TABLE", "payments_setup", json!({"partitionBy": "[\"region\"]"}));
    let (mut table, clock) = stage.create_delta("finance/payments", start, &COLUMNS, &["region"], created)?;
    for batch in 1..=BATCHES {
        let end = start + batch * 6 * HOUR_MS;
        clock.set(end);
        let files = REGIONS.iter().map(|(partition, usual)| {
            Ok((&partition[..], rows.payments(end - 6 * HOUR_MS..end, &[(partition[0].1, *usual)])?))
        });
        let writer = spark("WRITE", "payments_ingest", json!({"mode": "Append"}));
        table = table.append(&files.collect::<Result<Vec<_>>>()?, writer)?;
    }
    clock.set(stage.now_ms - HOUR_MS);
    let writer = spark("DELETE", "purge_test_payments", json!({"predicate": "[\"(region = eu)\"]"}));
    table.delete_partition(&REGIONS[0].0, writer).map(drop)
}

pub(super) fn spark(operation: &str, job: &str, parameters: Json) -> Json {
    json!({"operation": operation, "operationParameters": parameters, "job": {"jobName": job}, "engineInfo": "Apache-Spark/4.1.0 Delta-Lake/4.1.0"})
}
