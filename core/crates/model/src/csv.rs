//! Text as cells of CSV, marked where a spreadsheet would run it as a formula.

/// Writes the text cells of one file, and counts those that it marks.
#[derive(Debug)]
pub struct CsvCells {
    is_exact: bool,
    marked: u64,
}

impl CsvCells {
    /// With `is_exact`, no cell is marked.
    pub fn new(is_exact: bool) -> Self {
        Self { is_exact, marked: 0 }
    }

    /// Always quoted, so that an empty string differs from null. The mark is a leading apostrophe.
    pub fn cell(&mut self, text: &str) -> String {
        let is_marked = !self.is_exact && is_formula(text);
        self.marked += u64::from(is_marked);
        format!("\"{}{}\"", if is_marked { "'" } else { "" }, text.replace('"', "\"\""))
    }

    pub fn marked(&self) -> u64 {
        self.marked
    }
}

/// Some spreadsheets trim a cell first, and some take the full-width signs too.
fn is_formula(text: &str) -> bool {
    let text = text.trim();
    if let Some(rest) = text.strip_prefix(['+', '-']) {
        return !is_number(rest) && !rest.bytes().all(|byte| byte == b'-');
    }
    text.strip_prefix(['=', '@', '＝', '＋', '－', '＠']).is_some_and(|rest| !rest.is_empty())
}

/// Like `5`, `1,200.50`, `12%` or `1.5e-3`.
fn is_number(text: &str) -> bool {
    let text = text.strip_suffix('%').unwrap_or(text).replace(',', "");
    text.starts_with(|first: char| first.is_ascii_digit() || first == '.') && text.parse::<f64>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_spreadsheet_would_run_is_marked_and_counted() {
        let mut cells = CsvCells::new(false);
        for plain in ["-5", "+1.5e-3", "-1,200.50", "-12%", "'t Hart", "-", "---", "=", "\tx", "a=b", ""] {
            assert_eq!(cells.cell(plain), format!("\"{plain}\""));
        }
        let formulas =
            ["=1+1", "-5+3", "-inf", "+A1", "--1", "@SUM(A1)", " =1", "\t=1", "\r\n-x", "＝1", "-2+cmd|' /C a'!A0"];
        for formula in formulas {
            assert_eq!(cells.cell(formula), format!("\"'{formula}\""));
            assert_eq!(CsvCells::new(true).cell(formula), format!("\"{formula}\""));
        }
        assert_eq!(cells.marked(), formulas.len() as u64);
    }
}
