//! The middle and the spread of some figures, in ways that a few odd ones do not move.

/// Makes the median deviation of normally distributed figures their standard deviation.
const NORMAL_DEVIATIONS: f64 = 1.4826;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Usual {
    pub(super) count: usize,
    pub(super) least: f64,
    pub(super) median: f64,
    pub(super) most: f64,
    pub(super) spread: f64,
}

impl Usual {
    pub(super) fn of(figures: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut figures: Vec<f64> = figures.into_iter().collect();
        let median = median_of(&mut figures)?;
        let (count, least, most) = (figures.len(), *figures.first()?, *figures.last()?);
        figures.iter_mut().for_each(|figure| *figure = (*figure - median).abs());
        Some(Self { count, least, median, most, spread: median_of(&mut figures)? * NORMAL_DEVIATIONS })
    }

    pub(super) fn of_at_least(fewest: usize, figures: impl IntoIterator<Item = f64>) -> Option<Self> {
        Self::of(figures).filter(|usual| usual.count >= fewest)
    }
}

/// Sorts them.
fn median_of(figures: &mut [f64]) -> Option<f64> {
    figures.sort_unstable_by(f64::total_cmp);
    let upper = *figures.get(figures.len() / 2)?;
    Some(f64::midpoint(figures[(figures.len() - 1) / 2], upper))
}

/// The share of neighbouring pairs for which something holds. Zero if there is no pair.
pub(super) fn share_of_steps<T>(figures: &[T], holds: impl Fn(&T, &T) -> bool) -> f64 {
    let holding = figures.windows(2).filter(|pair| holds(&pair[0], &pair[1])).count();
    holding as f64 / figures.len().saturating_sub(1).max(1) as f64
}
