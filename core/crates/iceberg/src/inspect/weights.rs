//! The weights of many files, in four bytes for each that has nothing but a modest size.

use crate::ops::compact::Weight;

#[derive(Default)]
pub(super) struct Weights {
    sizes: Vec<u32>,
    /// With their places, at which `sizes` has a zero.
    others: Vec<(usize, Weight)>,
}

impl Weights {
    pub(super) fn push(&mut self, weight: Weight) {
        let size = u32::try_from(weight.bytes).ok().filter(|_| weight == Weight::plain(weight.bytes));
        if size.is_none() {
            self.others.push((self.sizes.len(), weight));
        }
        self.sizes.push(size.unwrap_or(0));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Weight> {
        let mut others = self.others.iter().peekable();
        self.sizes.iter().enumerate().map(move |(place, size)| {
            others.next_if(|other| other.0 == place).map_or(Weight::plain(u64::from(*size)), |other| other.1)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_and_small_sizes_come_back_in_order() {
        let sizes = [1 << 32, 0, 7, u64::from(u32::MAX), u64::MAX, 1];
        let mut all = Weights::default();
        sizes.into_iter().for_each(|size| all.push(Weight::plain(size)));
        assert_eq!(all.iter().map(|weight| weight.bytes).collect::<Vec<_>>(), sizes);
    }
}
