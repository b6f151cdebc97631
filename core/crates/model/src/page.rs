//! Long lists, one page at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which page of a list to return. Pages count from 1; one past the end gives the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Paging {
    pub page: usize,
    pub size: usize,
}

impl Paging {
    pub const ALL: Self = Self { page: 1, size: usize::MAX };

    pub fn page(page: usize) -> Self {
        Self { page, ..Self::default() }
    }

    /// The page that holds this one's position in a list of `total` items, without its items.
    pub fn locate<T>(self, total: usize) -> Page<T> {
        let size = self.size.max(1);
        let pages = total.div_ceil(size).max(1);
        let page = self.page.clamp(1, pages);
        Page { items: Vec::new(), page, pages, offset: (page - 1) * size, total }
    }

    pub fn cut<T>(self, items: Vec<T>) -> Page<T> {
        let mut page = self.locate(items.len());
        page.items = items.into_iter().skip(page.offset).take(self.size.max(1)).collect();
        page
    }
}

impl Default for Paging {
    fn default() -> Self {
        Self { page: 1, size: 50 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PageOf{T}")]
pub struct Page<T> {
    pub items: Vec<T>,
    pub page: usize,
    pub pages: usize,
    /// How many items lie on earlier pages.
    pub offset: usize,
    pub total: usize,
}

impl<T> Page<T> {
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        let Self { items, page, pages, offset, total } = self;
        Page { items: items.into_iter().map(convert).collect(), page, pages, offset, total }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_outside_the_list_give_the_nearest_one() {
        let cut = |page| Paging { page, size: 2 }.cut(vec![1, 2, 3, 4, 5]).items;
        assert_eq!(cut(0), [1, 2]);
        assert_eq!(cut(2), [3, 4]);
        assert_eq!(cut(usize::MAX), [5]);
        assert_eq!(Paging::ALL.cut(vec![1, 2]).items, [1, 2]);
    }
}
