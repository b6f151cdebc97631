//! What happened to each sample table.

use arrow_array::RecordBatch;
use lakeward_iceberg::{Alteration, TableDefinition, Write};
use lakeward_model::{
    CompactRequest, RefKind, Request, Result, text,
    text::{DAY_MS, HOUR_MS},
};
use serde_json::{Value as Json, json};

use super::{Claims, Stage, Story, owned, owned_spec, rows::Rows, write};

pub(super) const MINUTE_MS: i64 = 60_000;
const BY_DAY_AND_REGION: &[[&str; 3]] = &[["ts", "day", "ts_day"], ["region", "identity", "region"]];
/// Scaled down with the data, so that the sample has right-sized files as well as small ones.
const SMALL_TARGET: (&str, &str) = ("write.target-file-size-bytes", "12288");
const TRINO: Claims<'static> = &[("engine-name", "trino"), ("engine-version", "476"), ("trino_user", "etl")];

pub(super) fn field(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"id": id, "name": name, "type": kind.into(), "required": id == 1})
}

pub(super) fn spark(app: &str) -> [(&str, &str); 3] {
    [("engine-name", "spark"), ("engine-version", "4.1.0"), ("app-name", app)]
}

/// Appends as a Flink job does.
fn checkpoint(story: &mut Story, at_ms: i64, rows: RecordBatch, job: &str) -> Result<()> {
    story.act(at_ms, |table| table.append(&flink(at_ms, rows, job)))
}

/// With a checkpoint in the commit.
fn flink(at_ms: i64, rows: RecordBatch, job: &str) -> Write {
    let (job_id, checkpoint_id) = (format!("{:0<32}", hex::encode(job)), (at_ms / MINUTE_MS % 100_000).to_string());
    let claims = [
        ("engine-name", "flink"),
        ("engine-version", "2.1.0"),
        ("app-name", job),
        ("flink.job-id", &job_id),
        ("flink.max-committed-checkpoint-id", &checkpoint_id),
    ];
    write(rows, &claims)
}

/// Evolves, is tagged, branched and rolled back, and then loses a region to a bad backfill.
pub(super) fn orders(stage: &Stage) -> Result<()> {
    let fields = |amount: &str| {
        let amount = field(5, amount, "decimal(12, 2)");
        json!([
            field(1, "order_id", "long"),
            field(2, "ts", "timestamptz"),
            field(3, "region", "string"),
            field(4, "customer_id", "long"),
            amount,
            field(6, "status", "string")
        ])
    };
    let ago = |ms: i64| stage.now_ms - ms;
    let first_day = (stage.now_ms / DAY_MS - 30) * DAY_MS;
    let by_month = [["ts", "month", "ts_month"], ["region", "identity", "region"]];
    let mut story = stage.create("sales/orders", first_day, fields("amount"), &by_month, &[SMALL_TARGET])?;
    let (mut rows, mut amount) = (Rows::new(1), "amount");
    let tag = Alteration::Ref { name: "month-end".to_owned(), kind: RefKind::Tag, at: "main".to_owned() };

    let mix = [("eu", 570), ("us", 480), ("apac", 240), ("latam", 130), ("mea", 80)];
    for day in 0..30 {
        let (start, end) = (first_day + day * DAY_MS, (first_day + (day + 1) * DAY_MS).min(ago(3 * HOUR_MS)));
        checkpoint(&mut story, end, rows.orders(start..end, &mix, amount)?, "orders-ingest")?;
        let later = end + 9 * HOUR_MS;
        match day {
            9 => story.alter(later, &Alteration::PartitionBy(owned_spec(BY_DAY_AND_REGION)))?,
            15 => story.alter(
                later,
                &Alteration::Property { key: "comment".to_owned(), value: "One row for each order".to_owned() },
            )?,
            20 => story.alter(later, &tag)?,
            23 => {
                let before = text::iso_time(end);
                let cleanup = Write { summary: owned(TRINO), ..Write::default() };
                story.act(later, |table| table.overwrite(&["region=mea"], &cleanup))?;
                story.maintain(later + 20 * MINUTE_MS, &Request::rollback(before))?;
            }
            25 => story.maintain(end + 2 * HOUR_MS, &Request::Compact(CompactRequest::default()))?,
            27 => {
                amount = "order_amount";
                story.alter(later, &Alteration::Schema(fields(amount)))?;
            }
            _ => {}
        }
    }

    let mut loaded_until = (first_day + 30 * DAY_MS).min(ago(3 * HOUR_MS));
    let mut trickle = |story: &mut Story, minutes_ago: i64| {
        let at_ms = ago(minutes_ago * MINUTE_MS);
        // The first catches up on the hours since the last daily load.
        let share = ((at_ms - loaded_until) as f64 / DAY_MS as f64).max(0.1);
        let mix = mix.map(|(region, daily)| (region, (daily as f64 * share) as usize));
        let orders = rows.orders(loaded_until..at_ms, &mix, amount)?;
        loaded_until = at_ms;
        checkpoint(story, at_ms, orders, "orders-ingest")
    };
    [139, 124, 109, 94, 79, 64].into_iter().try_for_each(|minutes_ago| trickle(&mut story, minutes_ago))?;
    let yesterday = ago(DAY_MS)..ago(DAY_MS - MINUTE_MS);
    let staged = write(Rows::new(2).orders(yesterday.clone(), &[("apac", 300)], amount)?, TRINO);
    story.act(ago(52 * MINUTE_MS), |table| table.append(&Write { branch: Some("staging".to_owned()), ..staged }))?;
    let backfill = write(Rows::new(3).orders(yesterday, &[("eu", 40)], amount)?, &spark("backfill_eu"));
    story.act(ago(31 * MINUTE_MS), |table| table.overwrite(&["region=eu"], &backfill))?;
    [19, 4].into_iter().try_for_each(|minutes_ago| trickle(&mut story, minutes_ago))
}

/// Committed daily at first. Then the checkpoints came ever more often, and nobody compacted.
pub(super) fn clicks(stage: &Stage) -> Result<()> {
    let fields = json!([
        field(1, "click_id", "long"),
        field(2, "ts", "timestamptz"),
        field(3, "region", "string"),
        field(4, "visitor_id", "long"),
        field(5, "page", "string")
    ]);
    let first_day = (stage.now_ms / DAY_MS - 29) * DAY_MS;
    let mut story = stage.create("web/clicks", first_day, fields, BY_DAY_AND_REGION, &[SMALL_TARGET])?;
    let mut rows = Rows::new(4);
    for day in 0..30 {
        let commits = match day {
            24.. => 14,
            21..24 => 6,
            _ => 1,
        };
        let start = first_day + day * DAY_MS;
        let step_ms = (stage.now_ms - start - 1).min(DAY_MS - 1) / commits;
        for end in (1..=commits).map(|commit| start + commit * step_ms).filter(|_| step_ms > 0) {
            // Quiet regions have nothing to write at many checkpoints.
            let busy = [("us", 1.0), ("apac", 1.0), ("eu", 0.6), ("latam", 0.45), ("mea", 0.2)];
            let active = busy.into_iter().filter(|(_, share)| commits == 1 || rows.chance(*share));
            let weights: Vec<_> = active.map(|(region, share)| (region, 1.0 + share)).collect();
            // A day has as many clicks however often they are committed.
            let per_weight = 2430.0 / commits as f64 / weights.iter().map(|(_, weight)| weight).sum::<f64>();
            let mix: Vec<_> =
                weights.iter().map(|(region, weight)| (*region, (weight * per_weight) as usize)).collect();
            checkpoint(&mut story, end, rows.clicks(end - step_ms..end, &mix)?, "clicks-stream")?;
        }
    }
    Ok(())
}

/// Every kind of schema change, a dropped and re-added name among them.
pub(super) fn customers(stage: &Stage) -> Result<()> {
    let schema = |texts: &[(i32, &str)], address: &[(i32, &str)], points: &str| {
        let strings =
            |fields: &[(i32, &str)]| fields.iter().map(|(id, name)| field(*id, name, "string")).collect::<Vec<_>>();
        let fixed = [
            field(1, "customer_id", "long"),
            field(2, "address", json!({"type": "struct", "fields": strings(address)})),
            field(3, "points", points),
        ];
        Json::from_iter(fixed.into_iter().chain(strings(texts)))
    };
    type Version = (&'static [(i32, &'static str)], &'static [(i32, &'static str)], &'static str);
    let versions: [Version; 5] = [
        (&[(4, "segment")], &[(5, "city")], "int"),
        (&[(4, "segment"), (6, "channel")], &[(5, "city"), (7, "zip")], "int"),
        (&[(4, "segment"), (6, "channel")], &[(5, "city"), (7, "postcode")], "long"),
        (&[(6, "channel")], &[(5, "city"), (7, "postcode")], "long"),
        (&[(6, "channel"), (8, "segment")], &[(5, "city"), (7, "postcode")], "long"),
    ];
    let start = stage.now_ms - 30 * DAY_MS;
    let first = schema(versions[0].0, versions[0].1, versions[0].2);
    let mut story =
        stage.create("sales/customers", start, first, &[["customer_id", "bucket[2]", "customer_bucket"]], &[])?;
    let mut rows = Rows::new(5);
    for (version, (texts, address, points)) in (0..).zip(versions) {
        let since = start + version * 6 * DAY_MS;
        if version > 0 {
            story.alter(since, &Alteration::Schema(schema(texts, address, points)))?;
        }
        let names = |fields: &[(i32, &'static str)]| fields.iter().map(|(_, name)| *name).collect::<Vec<_>>();
        for day in [1, 5] {
            let count = rows.about(200);
            story.append(
                since + day * DAY_MS,
                rows.customers(count, &names(texts), &names(address))?,
                &spark("crm_sync"),
            )?;
        }
    }
    Ok(())
}

/// Healthy: compacted every ten days, and with a retention that its history fits into.
pub(super) fn fx_rates(stage: &Stage) -> Result<()> {
    let fields = json!([field(1, "day", "date"), field(2, "currency", "string"), field(3, "per_usd", "double")]);
    let start = stage.now_ms - 30 * DAY_MS;
    let retention = (90 * DAY_MS).to_string();
    let mut story =
        stage.create("finance/fx_rates", start, fields, &[], &[("history.expire.max-snapshot-age-ms", &retention)])?;
    let mut rows = Rows::new(6);
    for day in 1..=30 {
        let at_ms = start + day * DAY_MS - 3 * HOUR_MS;
        story.append(at_ms, rows.rates(at_ms)?, &spark("fx_daily"))?;
        if day % 10 == 8 {
            story.maintain(at_ms + HOUR_MS, &Request::Compact(CompactRequest::default()))?;
        }
    }
    Ok(())
}

/// Upserts pile up equality deletes, and a purge with too wide a filter adds deletion vectors.
pub(super) fn stock(stage: &Stage) -> Result<()> {
    let start = stage.now_ms - 12 * DAY_MS;
    let definition = TableDefinition {
        format_version: 3,
        fields: json!([
            field(1, "sku", "long"),
            field(2, "depot", "string"),
            field(3, "on_hand", "long"),
            field(4, "counted_at", "timestamptz")
        ]),
        identifier_field_ids: vec![1],
        partition_by: Vec::new(),
        properties: owned(&[]),
    };
    let mut story = stage.define("supply/stock", start, &definition)?;
    let mut rows = Rows::new(7);
    let skus: Vec<i64> = (1001..=2500).collect();
    story.append(start, rows.stock(&skus, start)?, &spark("stock_load"))?;
    let mut recount = |story: &mut Story, at_ms: i64| {
        let counted: Vec<i64> = skus.iter().copied().filter(|_| rows.chance(0.02)).collect();
        let write = flink(at_ms, rows.stock(&counted, at_ms)?, "stock-sync");
        story.act(at_ms, |table| table.upsert(&write))
    };
    (1..12).try_for_each(|day| recount(&mut story, start + day * DAY_MS))?;
    let purge = Write { summary: owned(&spark("purge_sold_out")), ..Write::default() };
    story.act(stage.now_ms - 5 * HOUR_MS, |table| table.delete_where("on_hand = 0 OR depot = 'Leeds'", &purge))?;
    recount(&mut story, stage.now_ms - 2 * HOUR_MS)
}
