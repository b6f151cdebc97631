//! The plans with files that were shown lately, so that their other pages and their download are of the same plan.
//!
//! Planning again would give another list: an age reaches further with each moment. Applying never uses these.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use lakeward_model::{Actor, Permission, Plan, PlanDetail, TableId};

const MOST_PLANS: usize = 64;
/// Over all plans. The newest is kept whatever its size.
const MOST_FILES: usize = 200_000;

/// Newest first.
#[derive(Clone, Default)]
pub(crate) struct ShownPlans(Arc<Mutex<VecDeque<Shown>>>);

struct Shown {
    plan: Arc<Plan>,
    /// A plan that tells of rows is shown again only to whoever made it.
    owner: Option<Actor>,
}

impl ShownPlans {
    pub(super) fn keep(&self, actor: &Actor, plan: Plan) -> Arc<Plan> {
        let plan = Arc::new(plan);
        if files(&plan) > 0 {
            let mut plans = self.lock();
            let owner = plan.preview.rows.is_some().then(|| actor.clone());
            plans.retain(|other| {
                other.plan.id != plan.id || other.plan.table.id != plan.table.id || other.owner != owner
            });
            plans.push_front(Shown { plan: plan.clone(), owner });
            let kept = how_many_fit(plans.iter().map(|shown| files(&shown.plan)));
            plans.truncate(kept);
        }
        plan
    }

    pub(crate) fn find(&self, actor: &Actor, table: &TableId, id: &str) -> Option<Arc<Plan>> {
        let is_allowed = |Shown { plan, owner }: &Shown| {
            let has_samples = plan.preview.rows.as_ref().is_some_and(|rows| rows.samples.is_some());
            actor.may(Permission::Operator, &plan.table)
                && owner.as_ref().is_none_or(|owner| owner == actor)
                && (!has_samples || actor.may(Permission::Rows, &plan.table))
        };
        let plans = self.lock();
        let found =
            plans.iter().find(|shown| shown.plan.id == id && shown.plan.table.id == *table && is_allowed(shown));
        found.map(|shown| shown.plan.clone())
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Shown>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn files(plan: &Plan) -> usize {
    if let PlanDetail::Change(detail) = &plan.preview.detail { detail.files.len() } else { 0 }
}

fn how_many_fit(sizes: impl Iterator<Item = usize>) -> usize {
    let mut total = 0;
    let fitting = sizes.take_while(|files| {
        total += files;
        total <= MOST_FILES
    });
    fitting.count().clamp(1, MOST_PLANS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_plan_stays_and_older_ones_only_within_the_budget() {
        assert_eq!(how_many_fit([MOST_FILES + 1, 1].into_iter()), 1);
        assert_eq!(how_many_fit([MOST_FILES - 1, 1, 1].into_iter()), 2);
        assert_eq!(how_many_fit([1; 100].into_iter()), MOST_PLANS);
    }
}
