//! Sample tables whose row counts stay plausible while their loads go wrong.

use lakeward_model::{
    Result, text,
    text::{DAY_MS, HOUR_MS},
};
use serde_json::json;

use super::{
    Stage,
    payments::spark as spark_commit,
    rows::Rows,
    stories::{MINUTE_MS, field, spark},
};

const DAYS: i64 = 34;
/// The load that goes wrong. Three good ones follow it.
const BAD_DAY: i64 = DAYS - 3;

/// The end of the day that a nightly job loads. The last was five hours ago, so the next is far from due.
fn end_of_day(stage: &Stage, day: i64) -> i64 {
    stage.now_ms - 5 * HOUR_MS - (DAYS - day) * DAY_MS
}

/// A carrier's feed changed for a night, and most parcels arrived without their weight.
pub(super) fn shipments(stage: &Stage) -> Result<()> {
    let fields = json!([
        field(1, "shipment_id", "long"),
        field(2, "ts", "timestamptz"),
        field(3, "region", "string"),
        field(4, "carrier", "string"),
        field(5, "weight_kg", "double")
    ]);
    let retention = (90 * DAY_MS).to_string();
    let properties = [("write.target-file-size-bytes", "8192"), ("history.expire.max-snapshot-age-ms", &retention)];
    let mut story = stage.create("logistics/shipments", end_of_day(stage, 0), fields, &[], &properties)?;
    let mut rows = Rows::new(12);
    for day in 1..=DAYS {
        let end = end_of_day(stage, day);
        let unweighed = if day == BAD_DAY { 0.62 } else { 0.01 };
        let parcels = rows.shipments(end - DAY_MS..end, &[("eu", 220), ("us", 180)], unweighed)?;
        story.append(end + rows.about(40) as i64 * MINUTE_MS, parcels, &spark("shipments_nightly"))?;
    }
    Ok(())
}

/// The scheduler ran a night's job again, though its first attempt had committed.
pub(super) fn invoices(stage: &Stage) -> Result<()> {
    let columns = [
        ("invoice_id", "long"),
        ("ts", "timestamp"),
        ("region", "string"),
        ("amount", "decimal(12,2)"),
        ("terms", "string"),
        ("batch_day", "date"),
    ];
    let created = spark_commit("CREATE TABLE", "invoices_setup", json!({"partitionBy": "[\"batch_day\"]"}));
    let (mut table, clock) =
        stage.create_delta("billing/invoices", end_of_day(stage, 0), &columns, &["batch_day"], created)?;
    let mut rows = Rows::new(13);
    for day in 1..=DAYS {
        let end = end_of_day(stage, day);
        let issued = rows.invoices(end - DAY_MS..end, &[("eu", 140), ("us", 110)])?;
        let time = text::iso_time(end);
        let attempts = if day == BAD_DAY { 2 } else { 1 };
        for attempt in 1..=attempts {
            clock.set(end + attempt * rows.about(25) as i64 * MINUTE_MS);
            let writer = spark_commit("WRITE", "invoices_nightly", json!({"mode": "Append"}));
            table = table.append(&[(&[("batch_day", &time[..10])], issued.clone())], writer)?;
        }
    }
    Ok(())
}

/// Loaded every hour, until its job stopped nine hours ago.
pub(super) fn cold_chain(stage: &Stage) -> Result<()> {
    const HOURS: i64 = 36;
    let fields = json!([
        field(1, "reading_id", "long"),
        field(2, "ts", "timestamptz"),
        field(3, "region", "string"),
        field(4, "truck", "long"),
        field(5, "celsius", "double")
    ]);
    let start = (stage.now_ms / HOUR_MS - 9 - HOURS) * HOUR_MS;
    let mut story =
        stage.create("logistics/cold_chain", start, fields, &[], &[("write.target-file-size-bytes", "4096")])?;
    let mut rows = Rows::new(14);
    for hour in 1..=HOURS {
        let end = start + hour * HOUR_MS;
        let readings = rows.readings(end - HOUR_MS..end, &[("eu", 90), ("us", 60)])?;
        story.append(end + rows.about(240) as i64 * 1000, readings, &spark("telemetry_hourly"))?;
    }
    Ok(())
}
