//! The checks. Each is a folder with its rule, its wording and a manual page for each of its kinds.
//!
//! A fault comes from one of three places. The emulator finds those that it cannot run past, such as a bad address. The
//! runtime finds those in API calls. Any other check watches a launch through an [`Observer`] of its own.

mod api;
mod findings;
mod footprint;
mod foretold;
mod gaps;
mod inner;
mod leak;
mod memory;
mod numeric;
mod options;
pub mod race;
mod reach;
mod rehearsal;
mod suspects;
mod sync;
mod trials;
mod uninit;

pub use explain::chain::Lend;
pub use explain::host::is_user_file;
pub use explain::scratch::without_unused_scratch;
pub use explain::why::{History, Inquiry};
pub use explain::words::kernel_name;
pub use explain::{LaunchContext, Process};
pub use findings::{Explainer, Held, Told};
pub use gaps::{BlindSpot, hidden_faults, leftover, skipped_graph, skipped_launch, undecided_race};
pub use inner::Preview;
pub use options::{Checked, Footprinted, Options, Touched};
pub use race::{Attempts, run};

use emulator::{Fault, Launch, Observer};
use explain::call::Call;
use explain::draft::Draft;
use explain::scene::Scene;
use model::HostFault;
use report::Kind;

const ALL: &[&dyn Rules] =
    &[&memory::Memory, &api::Api, &leak::Leak, &uninit::Uninit, &race::Races, &sync::Sync, &numeric::Numeric];

/// What a check tells the rest of cuwhy. It leaves out what does not concern it.
trait Rules: Sync {
    /// What watches a launch on one core.
    fn observer<'a>(&self, _launch: &'a Launch, _options: Options) -> Option<Box<dyn Observer + 'a>> {
        None
    }

    /// The kind of a kernel's fault, if it is this check's.
    fn kind_in_kernel(&self, _fault: &Fault) -> Option<Kind> {
        None
    }

    /// Words the scene's fault, which is this check's.
    fn explain_in_kernel<'a>(&self, _scene: &'a Scene<'a>, _draft: &mut Draft) {}

    /// The kind of a fault on the host's side, if it is this check's.
    fn kind_on_host(&self, _fault: &HostFault) -> Option<Kind> {
        None
    }

    fn explain_on_host(&self, _call: &Call, _fault: &HostFault, _draft: &mut Draft) {}
}
