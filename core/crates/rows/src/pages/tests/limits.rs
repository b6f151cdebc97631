//! What the joining of pages may hold in memory, and what it must not refuse.

use std::sync::Arc;

use arrow_array::{BooleanArray, ListArray, cast::AsArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};

use super::*;
use crate::pages::JoinedGroup;

fn table(column: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([("a", column)]).unwrap()
}

#[test]
fn pages_that_wait_for_the_choice_of_a_dictionary_let_go_of_their_file() {
    let file = encoded(&table(Arc::new(Int64Array::from(vec![1, 2]))), WriterProperties::default());
    let footer = reader(&file).metadata().clone();
    let (chunk, columns) = (footer.row_group(0).column(0), footer.file_metadata().schema_descr());
    let (start, length) = chunk.byte_range();
    let own = Bytes::from(file.to_vec());
    let mut group = JoinedGroup::new(columns, &Arc::default(), 1 << 30).ok().unwrap();
    assert!(group.add(0, (chunk, own.slice(start as usize..(start + length) as usize)), 0..2, 2, false).is_ok());
    assert!(!own.is_unique());
    assert!(group.join().is_ok());
    assert!(own.is_unique());
}

#[test]
fn dictionaries_that_do_not_fit_into_one_are_not_unfolded_without_end() {
    let (folder, mut random) = (Folder::new(), StdRng::seed_from_u64(1));
    let inputs = Vec::from_iter((0..3).map(|_| {
        let words = Vec::from_iter((0..900).map(|_| format!("{:01000}", random.random::<u64>())));
        table(Arc::new(StringArray::from_iter_values((0..10_000).map(|row| &words[row % 900]))))
    }));
    let properties = WriterProperties::default();
    let written = folder.write((&inputs[0].schema(), &properties, 4 << 20), |writer| {
        inputs.iter().try_for_each(|rows| {
            let input = folder.open(&encoded(rows, properties.clone()), true)?;
            writer.copy(&input, 0..input.rows(), Matching::ByName).map(|copied| assert!(copied))
        })
    });
    assert_eq!(written.unwrap_err().cause, Some(Cause::Damaged));
}

#[test]
fn a_wide_table_takes_a_row_with_more_values_than_an_inputs_page_may_have() {
    let (folder, count) = (Folder::new(), 17_000_000);
    let (item, flags) = (Field::new("item", DataType::Boolean, true), BooleanArray::from(vec![true; count]));
    let list = ListArray::new(Arc::new(item), OffsetBuffer::from_lengths([count]), Arc::new(flags), None);
    let rows = table(Arc::new(list));
    let file =
        folder.write((&rows.schema(), &WriterProperties::default(), 1 << 20), |writer| writer.write(rows.clone()));
    let read = rows_of(reader(&file.unwrap()));
    assert_eq!(read.column(0).as_list::<i32>().values().as_boolean().true_count(), count);
}
