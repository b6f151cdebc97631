//! The outside world as table formats see it: locations, files, deletion, time and progress.
//!
//! Every call blocks. Callers run on their own threads, never on an async runtime.

mod allowed;
pub mod aws;
mod clock;
mod cloud;
mod copy;
mod deleter;
mod download;
pub mod http;
mod listing;
mod location;
mod monitor;
mod passing;
mod properties;
mod resolve;
mod runtime;
mod store;
mod upload;

pub use allowed::is_not_allowed;
pub use clock::{Clock, ManualClock, SystemClock};
pub use cloud::{Vended, Vendor};
pub use copy::Checksum;
pub use deleter::Deleter;
pub use download::Download;
pub use listing::StoredEntry;
pub use location::Location;
pub use monitor::{Monitor, Unmonitored};
pub use passing::{as_far_as_shown, is_out_of_reach, may_pass, unless_damaged};
pub use properties::Properties;
pub use resolve::Resolver;
pub use runtime::block_on;
pub use store::{Child, Creation, Stamp, Store, can_open};
pub use upload::Upload;
