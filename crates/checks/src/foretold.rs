//! Findings for the faults that a sample has shown, written while the rest of the launch is still to run.
//!
//! The user may see them at once. Only the launch's end decides what is reported, and it uses these drafts again.

use crate::findings::{Explainer, Key, draft_in_kernel, key_in_kernel, owner_in_kernel};
use emulator::{Fault, ThreadId};
use explain::LaunchContext;
use explain::draft::{Draft, Locator};
use report::Reporter;

#[derive(Default)]
pub(crate) struct Foretold(Vec<(Key, ThreadId, Draft)>);

impl Foretold {
    /// The draft of this very fault. One that has taken its place has other lines or another thread.
    pub fn draft(&self, key: &Key, fault: &Fault) -> Option<&Draft> {
        let is_same = |(own, thread, _): &&(Key, ThreadId, Draft)| own == key && *thread == fault.thread;
        self.0.iter().find(is_same).filter(|_| fault.spread.is_partial).map(|(.., draft)| draft)
    }
}

impl Explainer {
    pub fn foretell(&mut self, reporter: &Reporter, faults: &[Fault], context: &LaunchContext) {
        let locator = Locator { cache: &self.cache, settings: reporter.settings() };
        let before = self.foretold.0.len();
        for fault in faults.iter().filter(|fault| reporter.wants(owner_in_kernel(fault).1)) {
            let key = key_in_kernel(locator, &context.launch.kernel, fault);
            if !self.reported.contains_key(&key) && self.foretold.0.iter().all(|(own, ..)| *own != key) {
                let draft = draft_in_kernel(locator, fault, context);
                self.foretold.0.extend(draft.map(|draft| (key, fault.thread, draft)));
            }
        }
        if self.foretold.0.len() > before {
            let mut drafts: Vec<Draft> = Vec::new();
            for (.., draft) in &self.foretold.0 {
                match drafts.iter_mut().find(|earlier| earlier.has_same_mistake(draft)) {
                    Some(earlier) => earlier.absorb(locator, draft.clone()),
                    None => drafts.push(draft.clone()),
                }
            }
            reporter.foretell(drafts.into_iter().map(Draft::finish));
        }
    }

    /// Call it when the launch's faults have been reported.
    pub fn withdraw_foretold(&mut self, reporter: &Reporter) {
        if !std::mem::take(&mut self.foretold).0.is_empty() {
            reporter.provisional([]);
        }
    }
}
