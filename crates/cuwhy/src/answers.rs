//! Gathers what the processes of a run have to say to `--why`.

use report::{Answer, Question};

/// Each question with the answers of each process that has ended, in turn.
#[derive(Default)]
pub struct Answers(Vec<(Question, Vec<Answer>)>);

impl Answers {
    pub fn add(&mut self, question: Question, answers: Vec<Answer>) {
        self.0.push((question, answers));
    }

    /// Those of all processes that know the buffer. If none does, one refusal.
    pub fn to(&self, question: &Question) -> Vec<Answer> {
        let mut all: Vec<Answer> = Vec::new();
        for answer in self.0.iter().filter(|(own, _)| own == question).flat_map(|(_, answers)| answers) {
            all.extend(Some(answer).filter(|answer| !all.contains(answer)).cloned());
        }
        if all.iter().any(|answer| answer.answered) {
            all.retain(|answer| answer.answered);
        } else if all.is_empty() {
            let message = format!("cannot answer for {question}: no process that used CUDA came to a normal exit");
            all.push(Answer::refusal(question, message, None));
        } else {
            all.truncate(1);
        }
        all
    }
}
