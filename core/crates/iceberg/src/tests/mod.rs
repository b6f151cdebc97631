//! Scenarios on real tables in temporary folders. They live inside the crate because many need
//! a shape that only another writer would make.

mod append;
mod backlog;
mod catalogs;
mod check;
mod commits;
mod compaction;
mod compaction_deletes;
mod compaction_order;
mod compaction_races;
mod damage;
mod deletes;
mod expiry;
mod faults;
mod file_list;
mod formats;
mod history;
mod lake;
mod looks;
mod orphans;
mod projection;
mod pruning;
mod pruning_property;
mod quarantine;
mod random_histories;
mod refs;
mod restore;
mod retention;
mod revert;
mod rewrites;
mod rollback;
mod row_changes;
mod row_figures;
mod rows;
mod upkeep;
mod world;
