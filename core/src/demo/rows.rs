//! Synthetic rows for the sample tables. The same seed always gives the same values.

use std::{ops::Range, sync::Arc};

use arrow_array::{
    ArrayRef, Date32Array, Decimal128Array, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
    StructArray, TimestampMicrosecondArray, cast::AsArray, types::TimestampMicrosecondType,
};
use arrow_schema::ArrowError;
use lakeward_model::{Error, Result, text::DAY_MS};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

/// Each region with its number of rows.
pub(super) type Mix<'a> = &'a [(&'a str, usize)];

pub(super) struct Rows {
    random: SmallRng,
    next_id: i64,
}

impl Rows {
    pub(super) fn new(seed: u64) -> Self {
        Self { random: SmallRng::seed_from_u64(seed), next_id: 1 }
    }

    /// `usual`, give or take a tenth.
    pub(super) fn about(&mut self, usual: usize) -> usize {
        usual * self.random.random_range(90..=110) / 100
    }

    pub(super) fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    pub(super) fn orders(&mut self, span_ms: Range<i64>, mix: Mix<'_>, amount_column: &str) -> Result<RecordBatch> {
        let (count, mut columns) = self.events("order_id", span_ms, mix);
        let amounts = self.amounts(count)?;
        columns.extend([
            ("customer_id", self.numbers(count, 1..2000)),
            (amount_column, amounts),
            ("status", self.words(count, &["placed", "paid", "shipped", "returned"])),
        ]);
        batch(columns)
    }

    /// In the order of the table's columns.
    pub(super) fn payments(&mut self, span_ms: Range<i64>, mix: Mix<'_>) -> Result<RecordBatch> {
        let (count, mut columns) = self.events("payment_id", span_ms, mix);
        columns[1].1 = in_utc(&columns[1].1);
        columns
            .extend([("amount", self.amounts(count)?), ("method", self.words(count, &["card", "transfer", "wallet"]))]);
        batch(columns)
    }

    /// In the order of the table's columns.
    pub(super) fn invoices(&mut self, span_ms: Range<i64>, mix: Mix<'_>) -> Result<RecordBatch> {
        let day = (span_ms.end / DAY_MS) as i32;
        let (count, mut columns) = self.events("invoice_id", span_ms, mix);
        columns[1].1 = in_utc(&columns[1].1);
        columns.extend([
            ("amount", self.amounts(count)?),
            ("terms", self.words(count, &["net 14", "net 30", "prepaid"])),
            ("batch_day", Arc::new(Date32Array::from_value(day, count))),
        ]);
        batch(columns)
    }

    /// `unweighed` is the share of parcels without a weight.
    pub(super) fn shipments(&mut self, span_ms: Range<i64>, mix: Mix<'_>, unweighed: f64) -> Result<RecordBatch> {
        let (count, mut columns) = self.events("shipment_id", span_ms, mix);
        let weights: Float64Array =
            (0..count).map(|_| if self.chance(unweighed) { None } else { Some(self.tenths(2..300)) }).collect();
        columns.extend([("carrier", self.words(count, &["air", "courier", "post"])), ("weight_kg", Arc::new(weights))]);
        batch(columns)
    }

    /// Temperatures in refrigerated trucks.
    pub(super) fn readings(&mut self, span_ms: Range<i64>, mix: Mix<'_>) -> Result<RecordBatch> {
        let (count, mut columns) = self.events("reading_id", span_ms, mix);
        let celsius = Float64Array::from_iter_values((0..count).map(|_| self.tenths(20..70)));
        columns.extend([("truck", self.numbers(count, 101..140)), ("celsius", Arc::new(celsius))]);
        batch(columns)
    }

    pub(super) fn clicks(&mut self, span_ms: Range<i64>, mix: Mix<'_>) -> Result<RecordBatch> {
        let (count, mut columns) = self.events("click_id", span_ms, mix);
        columns.extend([
            ("visitor_id", self.numbers(count, 1..i64::MAX)),
            ("page", self.words(count, &["/", "/search", "/product", "/basket", "/checkout"])),
        ]);
        batch(columns)
    }

    /// `text_columns` are the optional text columns that the table has at the time.
    pub(super) fn customers(
        &mut self,
        count: usize,
        text_columns: &[&'static str],
        address_parts: &[&'static str],
    ) -> Result<RecordBatch> {
        let mut words = |name: &&'static str| {
            let choices: &[&str] = match *name {
                "city" => &["Lisbon", "Nairobi", "São Paulo", "東京", "Toronto"],
                "postcode" | "zip" => &["1100", "00100", "01310", "100-0001", "M5H"],
                "segment" => &["retail", "wholesale", "partner"],
                _ => &["web", "shop", "phone"],
            };
            (*name, self.words(count, choices))
        };
        let address = StructArray::from(batch(address_parts.iter().map(&mut words).collect())?);
        let mut columns: Vec<_> = text_columns.iter().map(words).collect();
        let points = Int32Array::from_iter_values((0..count).map(|_| self.random.random_range(0..5000)));
        columns.extend([
            ("customer_id", self.ids(count)),
            ("address", Arc::new(address)),
            ("points", Arc::new(points)),
        ]);
        batch(columns)
    }

    pub(super) fn rates(&mut self, at_ms: i64) -> Result<RecordBatch> {
        let usual = [("EUR", 0.92), ("GBP", 0.79), ("JPY", 151.0), ("BRL", 5.4), ("KES", 129.0), ("CAD", 1.38)];
        let rates = Float64Array::from_iter_values(usual.map(|(_, rate)| rate * self.random.random_range(0.98..1.02)));
        batch(vec![
            ("day", Arc::new(Date32Array::from_value((at_ms / DAY_MS) as i32, usual.len()))),
            ("currency", Arc::new(StringArray::from_iter_values(usual.map(|(currency, _)| currency)))),
            ("per_usd", Arc::new(rates)),
        ])
    }

    /// A fresh count of these articles.
    pub(super) fn stock(&mut self, skus: &[i64], at_ms: i64) -> Result<RecordBatch> {
        let depot = |sku: &i64| ["Leeds", "Lyon", "Lyon", "Porto", "Porto"][*sku as usize % 5];
        batch(vec![
            ("sku", Arc::new(Int64Array::from(skus.to_vec()))),
            ("depot", Arc::new(StringArray::from_iter_values(skus.iter().map(depot)))),
            ("on_hand", self.numbers(skus.len(), 0..400)),
            ("counted_at", Arc::new(TimestampMicrosecondArray::from_value(at_ms * 1000, skus.len()))),
        ])
    }

    /// An id, a time within the span, and a region.
    fn events<'a>(
        &mut self,
        id_column: &'a str,
        span_ms: Range<i64>,
        mix: Mix<'_>,
    ) -> (usize, Vec<(&'a str, ArrayRef)>) {
        let regions: Vec<&str> =
            mix.iter().flat_map(|(region, rows)| std::iter::repeat_n(*region, self.about(*rows))).collect();
        let count = regions.len();
        let times = TimestampMicrosecondArray::from_iter_values(
            (0..count).map(|_| self.random.random_range(span_ms.clone()) * 1000),
        );
        let regions = Arc::new(StringArray::from(regions));
        (count, vec![(id_column, self.ids(count)), ("ts", Arc::new(times)), ("region", regions)])
    }

    fn ids(&mut self, count: usize) -> ArrayRef {
        self.next_id += count as i64;
        Arc::new(Int64Array::from_iter_values(self.next_id - count as i64..self.next_id))
    }

    fn amounts(&mut self, count: usize) -> Result<ArrayRef> {
        let cents = Decimal128Array::from_iter_values((0..count).map(|_| self.random.random_range(500..90_000)));
        Ok(Arc::new(cents.with_precision_and_scale(12, 2).map_err(invalid)?))
    }

    fn numbers(&mut self, count: usize, range: Range<i64>) -> ArrayRef {
        Arc::new(Int64Array::from_iter_values((0..count).map(|_| self.random.random_range(range.clone()))))
    }

    fn tenths(&mut self, range: Range<i32>) -> f64 {
        f64::from(self.random.random_range(range)) / 10.0
    }

    fn words(&mut self, count: usize, choices: &[&str]) -> ArrayRef {
        Arc::new(StringArray::from_iter_values((0..count).map(|_| choices[self.random.random_range(0..choices.len())])))
    }
}

fn in_utc(times: &ArrayRef) -> ArrayRef {
    Arc::new(times.as_primitive::<TimestampMicrosecondType>().clone().with_timezone_utc())
}

fn batch(columns: Vec<(&str, ArrayRef)>) -> Result<RecordBatch> {
    RecordBatch::try_from_iter(columns).map_err(invalid)
}

fn invalid(cause: ArrowError) -> Error {
    Error::failed(format!("Cannot make the demo's rows: {cause}."))
}
