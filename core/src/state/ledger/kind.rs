//! What many entries have in common, so that a filter can pass over all of them at once.

use sqlx::{Row, sqlite::SqliteRow};

const SIEVE_BYTES: usize = 64;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    pub(super) action: String,
    pub(super) change: String,
    pub(super) event: String,
    /// In lower case.
    pub(super) operation: String,
    pub(super) words: Sieve,
    pub(super) who: Sieve,
}

/// A bit for each three neighbouring bytes of some texts. It covers the sieve of any part of them.
///
/// Each stretch of digits, hexadecimal ones too, counts as one byte. So entries that differ in their ids and counts
/// have the same sieve. Sieves are stored, so how they are made never changes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Sieve(pub(super) Vec<u8>);

impl Kind {
    pub(super) fn in_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            action: row.try_get("action")?,
            change: row.try_get("change")?,
            event: row.try_get("event")?,
            operation: row.try_get("operation")?,
            words: Sieve(row.try_get("words")?),
            who: Sieve(row.try_get("who")?),
        })
    }

    pub(super) fn with_any_text(&self) -> Self {
        let any = Sieve(vec![u8::MAX; SIEVE_BYTES]);
        Self { words: any.clone(), who: any, ..self.clone() }
    }

    /// Whether every filter that lets `other` pass lets this pass.
    pub(super) fn covers(&self, other: &Self) -> bool {
        (&self.action, &self.change, &self.event, &self.operation)
            == (&other.action, &other.change, &other.event, &other.operation)
            && self.words.covers(&other.words)
            && self.who.covers(&other.who)
    }
}

impl Sieve {
    pub(super) fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut bits = vec![0; SIEVE_BYTES];
        for text in texts {
            let is_numeric = |byte: u8| byte.is_ascii_hexdigit() || b",-".contains(&byte);
            let mut shape = Vec::from_iter(
                text.bytes().map(|byte| if is_numeric(byte) { b'0' } else { byte.to_ascii_lowercase() }),
            );
            shape.dedup_by(|one, other| (*one, *other) == (b'0', b'0'));
            for three in shape.windows(3) {
                let bit = u32::from_le_bytes([three[0], three[1], three[2], 0]).wrapping_mul(0x9E37_79B1) >> 23;
                bits[bit as usize / 8] |= 1 << (bit % 8);
            }
        }
        Self(bits)
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(own, theirs)| own & theirs == *theirs)
    }
}
