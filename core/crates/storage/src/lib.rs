//! The outside world as table formats see it: locations, files, time and progress.
//!
//! Every call blocks. Callers run on their own threads, never on an async runtime.

mod ahead;
mod allowed;
pub mod aws;
mod clock;
mod cloud;
mod copy;
mod delete;
mod download;
mod errors;
pub mod http;
mod lane;
mod link;
mod listing;
mod location;
mod monitor;
mod properties;
mod reads;
mod resolve;
mod runtime;
mod store;
mod upload;
mod workers;

pub use ahead::{Ahead, Take};
pub use clock::{Clock, ManualClock, SystemClock};
pub use cloud::{EntraTokens, GoogleTokens, Vended, Vendor};
pub use copy::Checksum;
pub use download::Download;
pub use errors::{ReadFailure, io_error};
pub use lane::Lane;
pub use listing::StoredEntry;
pub use location::Location;
pub use monitor::{Monitor, Unmonitored};
pub use properties::Properties;
pub use reads::{Stamp, Tail};
pub use resolve::Resolver;
pub use runtime::block_on;
pub use store::{Child, Creation, Store, can_open};
pub use upload::Upload;
pub use workers::{Workers, lock};
