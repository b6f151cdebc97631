//! Numbers and times as people read them, the same on pages and in a terminal.

use chrono::{DateTime, Utc};

const MINUTE_MS: i64 = 60_000;
pub const HOUR_MS: i64 = 60 * MINUTE_MS;
pub const DAY_MS: i64 = 24 * HOUR_MS;

/// `1,604,220`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut grouped = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `1 file`, `1,200 files`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `+4,120`, `−702`, `0`.
pub fn signed(number: i64) -> String {
    let sign = match number.signum() {
        1 => "+",
        -1 => "−",
        _ => "",
    };
    format!("{sign}{}", count(number.unsigned_abs()))
}

/// `−1,204.5`, `0.0003`, `2.00e21`: the whole part, and as many decimals as make up `digits` significant ones.
pub fn number(value: f64, digits: i32) -> String {
    let (sign, size) = (if value < 0.0 { "−" } else { "" }, value.abs());
    if size == 0.0 {
        return "0".to_owned();
    }
    if !(1e-6..1e15).contains(&size) {
        return format!("{sign}{size:.2e}");
    }
    let decimals = (digits - 1 - size.log10().floor() as i32).max(0) as usize;
    let written = format!("{size:.decimals$}");
    let (whole, fraction) = written.split_once('.').unwrap_or((&written, ""));
    let grouped = format!("{sign}{}.{fraction}", count(whole.parse().unwrap_or_default()));
    grouped.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// `1,842 → 2,528`.
pub fn transition(before: u64, after: u64) -> String {
    format!("{} → {}", count(before), count(after))
}

/// `2.61 M`; exact under a million.
pub fn rounded(number: u64) -> String {
    let unit = [(1e12, "T"), (1e9, "B"), (1e6, "M")].into_iter().find(|(size, _)| number as f64 >= *size);
    unit.map_or_else(|| count(number), |(size, name)| format!("{:.2} {name}", number as f64 / size))
}

/// `812 B`, `3.2 GiB`, `128 MiB`.
pub fn bytes(size: u64) -> String {
    let mut value = size as f64;
    let mut unit = "B";
    for larger in ["KiB", "MiB", "GiB", "TiB", "PiB"] {
        if value < 1023.5 {
            break;
        }
        value /= 1024.0;
        unit = larger;
    }
    let digits = if value < 100.0 { format!("{value:.1}") } else { format!("{value:.0}") };
    format!("{} {unit}", digits.trim_end_matches(".0"))
}

/// A span in its largest whole unit: `12 s`, `4 min`, `36 h`, `6 d`.
pub fn duration(span_ms: i64) -> String {
    match span_ms.max(0) {
        span if span < MINUTE_MS => format!("{} s", span / 1000),
        span if span < HOUR_MS => format!("{} min", span / MINUTE_MS),
        span if span < 2 * DAY_MS => format!("{} h", span / HOUR_MS),
        span => format!("{} d", count((span / DAY_MS).unsigned_abs())),
    }
}

/// `25 Dec 2026, 02:41:07 UTC`.
pub fn time(at_ms: i64) -> String {
    format_time(at_ms, "%-d %b %Y, %H:%M:%S UTC")
}

/// `25 Dec`, in UTC.
pub fn day(at_ms: i64) -> String {
    format_time(at_ms, "%-d %b")
}

/// `2026-12-25T02:41:07.000Z`, which [`crate::input::time`] reads back exactly.
pub fn iso_time(at_ms: i64) -> String {
    format_time(at_ms, "%Y-%m-%dT%H:%M:%S%.3fZ")
}

/// Formats with a `strftime` pattern, in UTC. A time outside the calendar stays a number.
pub fn format_time(at_ms: i64, pattern: &str) -> String {
    DateTime::<Utc>::from_timestamp_millis(at_ms)
        .map_or_else(|| format!("{at_ms} ms"), |at| at.format(pattern).to_string())
}

/// The last segment of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// One word for a POSIX shell, quoted only if it has to be.
pub fn shell_word(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:=@%+,".contains(c));
    if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// For an element's content or an attribute in double quotes.
pub fn html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_naturally() {
        assert_eq!([count(0), count(999), count(1_604_220)], ["0", "999", "1,604,220"]);
        assert_eq!([signed(4120), signed(-702), signed(0)], ["+4,120", "−702", "0"]);
        assert_eq!([number(-1204.5, 6), number(0.000_312, 1), number(100.0, 2)], ["−1,204.5", "0.0003", "100"]);
        assert_eq!([rounded(41_200), rounded(2_612_408)], ["41,200", "2.61 M"]);
        assert_eq!(
            [bytes(812), bytes(1_048_575), bytes(128 << 20), bytes(3_435_973_837)],
            ["812 B", "1 MiB", "128 MiB", "3.2 GiB"]
        );
    }

    #[test]
    fn times_carry_their_zone_and_survive_nonsense() {
        assert_eq!(time(1_798_166_467_000), "25 Dec 2026, 02:41:07 UTC");
        assert_eq!(time(i64::MAX), "9223372036854775807 ms");
        assert_eq!([duration(-5), duration(36 * HOUR_MS), duration(6 * DAY_MS)], ["0 s", "36 h", "6 d"]);
    }

    #[test]
    fn shell_words_cannot_run_anything() {
        assert_eq!(shell_word("/data/sales.orders"), "/data/sales.orders");
        assert_eq!(shell_word("it's $(x)"), r"'it'\''s $(x)'");
    }
}
