//! Finds the duplicate rows of a table, and which of each stays.

use std::sync::Mutex;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use lakeward_model::{Asked, DedupeRequest, Error, Result, Warning, text::counted};
use lakeward_rows::{Column, Filter, Order, RowCodec, SortTerm, Sorter};
use lakeward_storage::lock;

use super::{
    Change, Merged, Source,
    keys::Identity,
    outcome::{Outcome, Place},
    parts::{self, count, repeated, scan, select},
    row::{Row, RowEncoder},
    share_of,
    summaries::Hasher,
};

pub const DEDUPE_TITLE: &str = "Remove duplicate rows";
pub const NO_DUPLICATES: &str = "There are no duplicate rows.";
/// After a record's key and its order: its file, counted from the oldest, and its position.
const PLACE_BYTES: usize = 16;

pub fn dedupe<S: Source>(source: &S, request: &DedupeRequest) -> Result<Merged<S::File>> {
    let (columns, fields) = (source.columns(), source.columns().own_fields());
    let typed = request.key.as_deref().filter(|key| !key.trim().is_empty());
    let identity = if typed.is_some() { Identity::given(columns, typed)? } else { None }.unwrap_or(Identity::Values);
    let (key, order) = (identity.columns(columns), order(request.keep.as_deref(), &fields)?);
    let filter = Filter::parse(request.filter.as_deref().unwrap_or_default(), &fields)?;

    let mut parts = parts::files(source, source.head(), &filter)?;
    parts.reverse();
    if !filter.conditions().is_empty() {
        let roots = columns.roots(filter.conditions().into_iter().map(|condition| &condition.column));
        parts = select(source, &parts, &roots, |rows| filter.matches(rows))?;
    }
    let mut twins = repeated(source, &parts, &key)?;
    let repeating = count(&twins);
    if identity != Identity::Values {
        twins = select(source, &twins, &columns.roots(&key), |rows| have_values(&key, rows))?;
    }

    let (sorter, keys, encoder) = (
        Mutex::new(Sorter::new(share_of(source.context().memory_bytes))),
        Hasher::new(&key)?,
        RowEncoder::new(columns)?,
    );
    let codec = RowCodec::ordered(order.iter().map(|term| (term.column.field().data_type().clone(), term.options)))?;
    let ordered_by: Vec<Column> = order.into_iter().map(|term| term.column).collect();
    scan(source, &twins, &Vec::from_iter(0..columns.schema.fields().len()), |file, rows, positions| {
        let ranks = (!ordered_by.is_empty()).then(|| codec.encode_keys(&ordered_by, rows)).transpose()?;
        let (encoded, mut sorter) = (encoder.encode(rows)?, lock(&sorter));
        keys.each(rows, |row, key| {
            let rank = ranks.as_ref().map_or(&[][..], |ranks| ranks.row(row).data());
            let payload = [&key.len().to_le_bytes(), encoded[row].bytes()].concat();
            sorter.push(&[key, rank, &(file as u64).to_be_bytes(), &positions[row].to_be_bytes()], &payload)
        })
    })?;

    let (mut outcome, mut undecided) = (Outcome::new(columns)?, 0);
    // The key and the rank of the row that stays, that row, and whether another has tied with it.
    let mut first: Option<(Vec<u8>, Row, bool)> = None;
    let sorter = std::mem::replace(&mut *lock(&sorter), Sorter::new(0));
    sorter.drain(|sorted_by, payload| {
        let (ranked, place) = sorted_by.split_at(sorted_by.len() - PLACE_BYTES);
        let key = &ranked[..usize::from_le_bytes(std::array::from_fn(|byte| payload[byte]))];
        let row = Row::from_bytes(&payload[size_of::<usize>()..]);
        let Some((best, kept, is_tied)) = first.as_mut().filter(|(best, ..)| best.starts_with(key)) else {
            first = Some((ranked.to_vec(), row, false));
            return Ok(());
        };
        if best == ranked && kept.value() != row.value() && !std::mem::replace(is_tied, true) {
            undecided += 1;
        }
        let [file, position] = [0, 8].map(|at| u64::from_be_bytes(std::array::from_fn(|byte| place[at + byte])));
        outcome.remove(Place { file: file as usize, position }, &row)
    })?;
    if undecided > 0 {
        let tie = if ordered_by.is_empty() { "" } else { ", and tie in the order that was given" };
        let keys = counted(undecided, "key");
        let message = format!("It is not clear which row should stay: the rows of {keys} differ{tie}.");
        return Ok(Merged::asking(Change::new(source, key, Vec::new(), &[]), message, Asked::Keep));
    }
    outcome.effect.matched_by = identity.names();
    let leaving = outcome.finish(&twins);
    let mut merged = Merged::of(Change::new(source, key, leaving, &[&twins]), outcome);
    if repeating > count(&twins) {
        let title = format!("Rows with a null in their key stay: {}.", counted(repeating - count(&twins), "row"));
        merged
            .warnings
            .push(Warning::new(title, "Nothing shows that they are the same row. Without a key, equal ones go."));
    }
    Ok(merged)
}

fn order(keep: Option<&str>, fields: &arrow_schema::Fields) -> Result<Vec<SortTerm>> {
    match keep.filter(|keep| !keep.trim().is_empty()).map(|keep| Order::parse(keep, fields)).transpose()? {
        None => Ok(Vec::new()),
        Some(Order::Linear(terms)) if terms.iter().all(|term| term.transform.is_none()) => Ok(terms),
        Some(_) => Err(Error::invalid("The row that stays is chosen by plain columns, like updated_at DESC, id.")),
    }
}

fn have_values(key: &[Column], rows: &RecordBatch) -> Result<BooleanBuffer> {
    let mut all = BooleanBuffer::new_set(rows.num_rows());
    for column in key {
        if let Some(nulls) = column.values(rows)?.logical_nulls() {
            all = &all & nulls.inner();
        }
    }
    Ok(all)
}

impl<F> Merged<F> {
    /// Of a removal of duplicates, like `one row for each id`.
    pub fn what_stays(&self) -> String {
        match self.effect.matched_by.as_slice() {
            _ if self.question.is_some() => "one row for each key".to_owned(),
            [] => "each row once".to_owned(),
            key => format!("one row for each {}", key.join(" and ")),
        }
    }
}
