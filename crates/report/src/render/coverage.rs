//! What the summary says of the replays on a GPU.

use super::counted;
use crate::{Checks, Replayed};

impl Replayed {
    pub(super) fn wording(&self, checks: Checks) -> String {
        let names = Vec::from_iter(checks.replayed().map(|check| check.name())).join(", ");
        let mut text = format!("{names} covered {} in full", counted(self.whole_launches, "launch"));
        if self.sampled_launches > 0 {
            text += &format!(" and {} in part", self.sampled_launches);
        }
        if self.blocks < self.launched_blocks {
            text += &format!(", {} of {}", self.blocks, counted(self.launched_blocks, "block"));
        }
        if self.graph_launches > 0 {
            text += &format!(", and nothing in {}", counted(self.graph_launches, "graph launch"));
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Check;

    #[test]
    fn the_summary_says_what_was_left_out() {
        let checks = [Check::Memory, Check::Race].into_iter().collect();
        let whole = Replayed { whole_launches: 2, blocks: 8, launched_blocks: 8, ..Replayed::default() };
        assert_eq!(whole.wording(checks), "race covered 2 launches in full");
        let rest =
            Replayed { sampled_launches: 1, blocks: 48, launched_blocks: 5000, graph_launches: 3, whole_launches: 0 };
        assert_eq!(
            whole.plus(rest).wording(checks),
            "race covered 2 launches in full and 1 in part, 56 of 5,008 blocks, and nothing in 3 graph launches"
        );
    }
}
