//! Which candidates one request may use, and for how long.

use std::time::Duration;

use smallvec::SmallVec;

use crate::Chain;

/// Every index is into [`Chain::candidates`].
#[derive(Clone, Debug)]
pub struct AttemptPlan {
    /// The candidates in order of preference.
    pub candidate_order: SmallVec<usize, 4>,
    /// The candidate that holds the provider-side state which the request refers to, such as `previous_response_id`.
    pub state_owner: usize,
    /// The candidate that issued the reasoning signatures without a tag, and whose new ones get none.
    pub signature_owner: usize,
    /// Gives the first candidate a real attempt even if it is cooling.
    pub bypass_cooldown: bool,
    /// The deadline of the whole request, from its start.
    pub timeout: Duration,
}

impl AttemptPlan {
    /// A plan for a caller that named the first candidate of `candidate_order`.
    pub fn new(chain: &Chain, candidate_order: impl IntoIterator<Item = usize>) -> Self {
        let candidate_order: SmallVec<usize, 4> = candidate_order.into_iter().collect();
        let totals = candidate_order.iter().map(|&index| chain.candidates[index].timeouts.total);
        Self {
            state_owner: candidate_order.first().copied().unwrap_or_default(),
            // Tags in clients' histories are relative to the chain's head, whichever candidate a request names.
            signature_owner: 0,
            bypass_cooldown: false,
            timeout: totals.max().unwrap_or(crate::Timeouts::DEFAULT.total),
            candidate_order,
        }
    }

    pub fn is_first_choice(&self, candidate_index: usize) -> bool {
        self.candidate_order.first() == Some(&candidate_index)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        self.candidate_order.iter().copied()
    }

    pub(crate) fn is_preferred(&self, candidate_index: usize, other_index: usize) -> bool {
        self.iter().take_while(|&index| index != other_index).any(|index| index == candidate_index)
    }
}
