//! Checks that the levels of a nested column's leaves describe one and the same rows.
//!
//! Damage to them leaves each page readable alone. Readers then fail on the whole row group.

use parquet::{basic::Repetition, schema::types::Type};

use super::input::InputPage;

/// Odd, so that multiplying by it loses nothing.
const SCATTER: u64 = 0x9E37_79B9_7F4A_7C15;

/// What one leaf has shown of the lists and structs around it.
#[derive(Default)]
pub(super) struct Nesting {
    /// For each list around it, the outermost first: the definition level at which it has an element.
    lists: Vec<u8>,
    /// Of what it shares with the leaf before it, and with the leaf after it.
    shared: [Shared; 2],
}

/// The innermost group around two leaves.
#[derive(Clone, Copy, Default, PartialEq)]
struct Shared {
    definition: u8,
    repetition: u8,
    /// Of a leaf's levels, as far as they concern that group.
    digest: u64,
}

impl Nesting {
    /// For each leaf below the root.
    pub(super) fn of_leaves(root: &Type) -> Vec<Self> {
        let mut leaves = Vec::new();
        add_leaves(root, 0, &[], &mut leaves);
        leaves
    }

    /// `None` if an entry goes on with a list that has no element.
    pub(super) fn add(&mut self, page: &InputPage) -> Option<()> {
        for entry in page.wanted.clone().filter(|_| !self.lists.is_empty()) {
            if let Some(list) = usize::from(page.repetitions[entry]).checked_sub(1)
                && page.definitions[entry].min(page.definitions[entry - 1]) < self.lists[list]
            {
                return None;
            }
        }
        for shared in self.shared.iter_mut().filter(|shared| shared.definition > 0) {
            for entry in page.wanted.clone() {
                let repetition = page.repetitions.get(entry).copied().unwrap_or(0);
                if repetition <= shared.repetition {
                    let levels = u16::from_le_bytes([repetition, page.definitions[entry].min(shared.definition)]);
                    shared.digest = (shared.digest.rotate_left(23) ^ (u64::from(levels) + 1)).wrapping_mul(SCATTER);
                }
            }
        }
        Some(())
    }

    pub(super) fn agrees_with_next(&self, next: &Self) -> bool {
        self.shared[1] == next.shared[0]
    }
}

fn add_leaves(node: &Type, definition: u8, lists: &[u8], leaves: &mut Vec<Nesting>) {
    if node.is_primitive() {
        return leaves.push(Nesting { lists: lists.to_vec(), ..Nesting::default() });
    }
    let first = leaves.len();
    for child in node.get_fields() {
        let (own, repetition) = (leaves.len(), child.get_basic_info().repetition());
        let inner = definition.saturating_add(u8::from(repetition != Repetition::REQUIRED));
        let within = Vec::from_iter(lists.iter().copied().chain((repetition == Repetition::REPEATED).then_some(inner)));
        add_leaves(child, inner, &within, leaves);
        if first < own && own < leaves.len() {
            let shared = Shared { definition, repetition: lists.len() as u8, digest: 0 };
            (leaves[own - 1].shared[1], leaves[own].shared[0]) = (shared, shared);
        }
    }
}
