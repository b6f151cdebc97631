//! Prints answers as JSON or as text. Text from tables never reaches the terminal as control codes.

use std::{
    cell::RefCell,
    io::{BufWriter, ErrorKind, Write},
    process::ExitCode,
};

use comfy_table::{CellAlignment, presets::NOTHING};
use lakeward_model::{Error, Figure, Paging, Result};
use serde::{
    Serialize, Serializer,
    ser::{Error as _, SerializeMap, SerializeSeq},
};

/// Of a list that is printed a page at a time.
pub(super) const PAGE: Paging = Paging { page: 1, size: 5000 };

/// A table's row, from cells of any types that can be displayed.
macro_rules! cells {
    ($($cell:expr),+ $(,)?) => { [$($cell.to_string()),+] };
}

pub(super) use cells;

pub(super) struct Output {
    pub(super) json: bool,
}

/// An answer for people, built line by line.
#[derive(Default)]
pub(super) struct Text(String);

/// An answer with one list that may be too long to hold.
pub(super) struct LongAnswer {
    /// An object, in which the list takes the place of the field of this name.
    pub(super) json: serde_json::Value,
    pub(super) list: &'static str,
    pub(super) opening: Text,
    pub(super) closing: Text,
}

/// The items of its pages, as one array.
struct Streamed<P>(RefCell<P>);

impl<T: Serialize, P: Iterator<Item = Result<Vec<T>>>> Serialize for Streamed<P> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut array = out.serialize_seq(None)?;
        for page in &mut *self.0.borrow_mut() {
            page.map_err(S::Error::custom)?.iter().try_for_each(|item| array.serialize_element(item))?;
        }
        array.end()
    }
}

impl Output {
    /// It asks for no further page once nobody reads on.
    pub(super) fn answer_in_pages<T: Serialize>(
        &self,
        answer: LongAnswer,
        pages: impl Iterator<Item = Result<Vec<T>>>,
        mut describe: impl FnMut(&mut Text, &[T]),
    ) -> Result<()> {
        if self.json {
            let (list, mut out) = (Streamed(RefCell::new(pages)), BufWriter::new(std::io::stdout()));
            let mut json = serde_json::Serializer::pretty(&mut out);
            let written = json.serialize_map(None).and_then(|mut object| {
                for (key, value) in answer.json.as_object().into_iter().flatten() {
                    if key == answer.list {
                        object.serialize_entry(key, &list)?
                    } else {
                        object.serialize_entry(key, value)?
                    }
                }
                SerializeMap::end(object)
            });
            return match written {
                Err(cause) if !cause.is_io() => Err(Error::failed(cause.to_string())),
                _ => printed(written.map_err(Into::into).and_then(|()| writeln!(out)).and_then(|()| out.flush())),
            };
        }
        let mut text = answer.opening;
        for page in pages {
            describe(&mut text, &page?);
            if let failure @ Err(_) = std::io::stdout().write_all(std::mem::take(&mut text.0).as_bytes()) {
                return printed(failure);
            }
        }
        print((text.0 + &answer.closing.0).as_bytes())
    }

    pub(super) fn answer(&self, value: &impl Serialize, describe: impl FnOnce(&mut Text)) -> Result<()> {
        let mut text = Text::default();
        if self.json {
            text.0 = serde_json::to_string_pretty(value).map_err(|cause| Error::failed(cause.to_string()))? + "\n";
        } else {
            describe(&mut text);
        }
        print(text.0.as_bytes())
    }

    /// Goes to standard error, so that it never mixes with the answer.
    pub(super) fn note(&self, message: &str) {
        let _ = writeln!(std::io::stderr(), "{}", printable(message));
    }

    /// It goes to standard error too, so that a bare count stays bare.
    pub(super) fn caveat(&self, caveat: Option<&str>) {
        if let Some(caveat) = caveat {
            self.note(&format!("note: {caveat}"));
        }
    }

    pub(super) fn error(&self, error: &Error) {
        self.note(&format!("error: {error}"));
        let _ = self.answer(&serde_json::json!({"error": error}), |_| {});
    }
}

/// For a command whose answer was printed, and may itself tell of a failure.
pub(super) fn exit_status(has_succeeded: bool) -> ExitCode {
    if has_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub(super) fn print(answer: &[u8]) -> Result<()> {
    printed(std::io::stdout().write_all(answer))
}

fn printed(outcome: std::io::Result<()>) -> Result<()> {
    match outcome {
        // A reader such as `head` has seen enough.
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("Cannot print the answer: {cause}.")))
        }
        _ => Ok(()),
    }
}

impl Text {
    pub(super) fn line(&mut self, line: impl AsRef<str>) {
        self.0 += printable(line.as_ref()).trim_end();
        self.0.push('\n');
    }

    /// Starts a paragraph.
    pub(super) fn heading(&mut self, heading: impl AsRef<str>) {
        self.line("");
        self.line(heading);
    }

    pub(super) fn paragraph(&mut self, heading: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        for (index, line) in lines.into_iter().enumerate() {
            if index == 0 {
                self.heading(heading);
            }
            self.line(format!("  {}", line.as_ref()));
        }
    }

    pub(super) fn figures(&mut self, figures: &[Figure]) {
        if !figures.is_empty() {
            self.line("");
            self.table(["", "", ""], figures.iter().map(|figure| cells![figure.label, figure.value, figure.note]));
        }
    }

    /// A header that starts with `>` is a number's, and its column is aligned right. Headers may all be empty.
    pub(super) fn table<const N: usize>(&mut self, headers: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
        let columns = headers.map(|header| (header.trim_start_matches('>'), header.starts_with('>')));
        self.grid(&columns, rows.into_iter().map(Vec::from));
    }

    /// Each column as its header, and whether it is aligned right.
    pub(super) fn grid(&mut self, columns: &[(&str, bool)], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut table = comfy_table::Table::new();
        table.load_style(NOTHING);
        if columns.iter().any(|(header, _)| !header.is_empty()) {
            table.set_header(columns.iter().map(|(header, _)| printable(header)));
        }
        table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
        for (column, (_, is_number)) in table.column_iter_mut().zip(columns) {
            column.set_padding((2, 0));
            column.set_cell_alignment(if *is_number { CellAlignment::Right } else { CellAlignment::Left });
        }
        table.lines().for_each(|line| self.line(line));
    }
}

fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_move_the_cursor_or_forge_a_line() {
        let mut text = Text::default();
        text.line("日本語\u{1b}[2J\nforged");
        assert_eq!(text.0, "日本語\\u{1b}[2J\\nforged\n");
    }
}
