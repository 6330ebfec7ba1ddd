//! Keeps the history that `--why` and the debugger look into. A run that asks for neither keeps none.

use crate::Runtime;
use crate::findings::Records;
use crate::races::RangeAccess;
use checks::Inquiry;
use emulator::{Launch, Object, Outcome};
use model::{HostCall, HostStack, NamedTensor, OperationKind};
use report::Event;
use std::cell::RefCell;
use std::sync::Arc;

impl Runtime {
    fn keeps_history(&self) -> bool {
        let settings = self.findings.reporter.settings();
        !settings.questions.is_empty() || settings.is_debugged || self.host.expects_questions()
    }

    pub(crate) fn record_launch(&mut self, launch: &Launch, call: &HostCall) {
        if self.keeps_history() {
            self.history.before_launch(launch, call, &self.memory);
            self.record_variables();
        }
    }

    pub(crate) fn record_outcome(&mut self, outcome: &Outcome) {
        self.history.after_launch(outcome.written.iter().map(|(object, _)| object.id()));
    }

    /// Those of one piece of work other than a kernel.
    pub(crate) fn record_accesses(&mut self, accesses: &[RangeAccess]) {
        use OperationKind::{Copy, Memset, Operator, Routine};
        if !self.keeps_history() {
            return;
        }
        let source = accesses.iter().find(|own| !own.operation.writes && matches!(own.operation.what, Copy));
        for RangeAccess { object, ranges, operation, .. } in accesses {
            if operation.writes && matches!(operation.what, Copy | Memset | Operator | Routine) {
                let source = source.map(|source| (source.object.clone(), source.ranges.to_vec()));
                self.history.note_write((object, ranges.to_vec()), operation.clone(), source);
            }
        }
        self.record_variables();
    }

    pub(crate) fn record_free(&mut self, object: &Arc<Object>, call: &HostCall) {
        if !self.findings.reporter.settings().questions.is_empty() {
            self.history.before_free(object, matches!(call.stack, HostStack::Script(_)), &self.memory);
        }
    }

    /// Notes what the script's variables hold that the questions name, since they may be gone by its end.
    pub fn record_variables(&mut self) {
        for question in &self.findings.reporter.settings().questions {
            if let Some(tensor) = self.host.array_named(&question.name) {
                self.history.note_variable(&question.name, tensor);
            }
        }
    }

    pub(crate) fn inquire<T>(&mut self, ask: impl FnOnce(Inquiry) -> T) -> T {
        self.introduce_sources();
        let (reporter, records) = (&self.findings.reporter, &self.allocations.records);
        let process = &Records {
            allocations: &self.allocations,
            modules: &self.modules,
            regions: &self.regions,
            reporter,
            host: self.host,
        };
        let allocations = &|| {
            let mut all: Vec<_> = records.values().collect();
            all.sort_by_key(|record| std::cmp::Reverse(record.object.id()));
            all.into_iter().map(|record| record.allocation.clone()).collect()
        };
        let (locator, memory) = (self.findings.explainer.locator(reporter), &RefCell::new(&mut self.memory));
        ask(Inquiry { locator, process, history: &self.history, memory, allocations })
    }

    pub(crate) fn answer_questions(&mut self) {
        let reporter = self.findings.reporter.clone();
        for question in &reporter.settings().questions {
            let answers = self.inquire(|inquiry| inquiry.answer(question));
            reporter.send(Event::Answers(question.clone(), answers));
        }
    }

    /// For a failed test, whose report takes it from [`Event::Recap`]. Says whether a kernel had a hand in the tensor.
    pub fn answer_for_test(&mut self, asked: &NamedTensor, index: Vec<i64>, notes: Vec<String>) -> bool {
        let answer = self.inquire(|inquiry| inquiry.answer_for_tensor(asked.name, &asked.tensor, index));
        let Some(mut answer) = answer else { return false };
        answer.notes.splice(0..0, notes);
        self.findings.reporter.answer_for_test(answer);
        true
    }
}
