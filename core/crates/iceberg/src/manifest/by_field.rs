//! A column metric by field id. A manifest has six for each file, so each takes one allocation.

/// In the order of the ids, each once.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ByField<T>(Vec<(i32, T)>);

impl<T> ByField<T> {
    pub(crate) fn get(&self, id: &i32) -> Option<&T> {
        self.place_of(*id).ok().map(|place| &self.0[place].1)
    }

    pub(crate) fn contains_key(&self, id: &i32) -> bool {
        self.place_of(*id).is_ok()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(i32, T)> {
        self.0.iter()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &i32> {
        self.0.iter().map(|(id, _)| id)
    }

    pub(crate) fn insert(&mut self, id: i32, value: T) {
        match self.place_of(id) {
            Ok(place) => self.0[place].1 = value,
            Err(place) => self.0.insert(place, (id, value)),
        }
    }

    fn place_of(&self, id: i32) -> Result<usize, usize> {
        // Most tables number their columns from 1, without gaps.
        let usual = (id as usize).wrapping_sub(1);
        match self.0.get(usual) {
            Some((own, _)) if *own == id => Ok(usual),
            _ => self.0.binary_search_by_key(&id, |(own, _)| *own),
        }
    }
}

/// Of two values for one id, the later counts.
impl<T> From<Vec<(i32, T)>> for ByField<T> {
    fn from(mut pairs: Vec<(i32, T)>) -> Self {
        if !pairs.is_sorted_by(|(one, _), (next, _)| one < next) {
            pairs.reverse();
            pairs.sort_by_key(|(id, _)| *id);
            pairs.dedup_by_key(|(id, _)| *id);
        }
        Self(pairs)
    }
}

impl<T> Extend<(i32, T)> for ByField<T> {
    fn extend<I: IntoIterator<Item = (i32, T)>>(&mut self, pairs: I) {
        pairs.into_iter().for_each(|(id, value)| self.insert(id, value));
    }
}

#[cfg(test)]
impl<T> std::ops::Index<&i32> for ByField<T> {
    type Output = T;

    fn index(&self, id: &i32) -> &T {
        self.get(id).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_in_any_order_are_found_and_the_later_of_two_values_counts() {
        let metric = ByField::from(vec![(7, 'a'), (2, 'b'), (-1, 'c'), (7, 'd'), (3, 'e')]);
        assert_eq!(
            [-1, 0, 1, 2, 3, 4, 7].map(|id| metric.get(&id).copied().unwrap_or('-')),
            ['c', '-', '-', 'b', 'e', '-', 'd']
        );
    }
}
