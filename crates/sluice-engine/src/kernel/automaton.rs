//! Compiles a regular expression to one DFA transition table for ASCII text. On short cells that is several times as
//! fast as a regex search, which spends most of its time on setup.

use indexmap::IndexSet;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::{Anchored, util::start};

const MAX_STATES: usize = 256;
/// The first two states are terminal: no byte leads out of them.
const NOT_ASCII: usize = 0;
const MATCHED: usize = 1;
const FIXED_STATES: usize = 2;
const START: usize = FIXED_STATES;

pub struct Automaton {
    /// The transition table. It is indexed by `state * 256 + byte` and holds the next state times 256.
    next: Box<[u16; 1 << 16]>,
    matches_at_end: [bool; MAX_STATES],
}

impl Automaton {
    /// Builds the automaton. Returns `None` if the pattern needs too many states.
    pub fn of(pattern: &str) -> Option<Self> {
        // The lazy DFA's state ids stay valid only as long as its cache is never cleared.
        let config = DFA::config().unicode_word_boundary(true).minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder().configure(config).build(pattern).ok()?;
        let mut cache = dfa.create_cache();
        let mut states =
            IndexSet::from([dfa.start_state(&mut cache, &start::Config::new().anchored(Anchored::No)).ok()?]);

        let mut automaton = Self { next: vec![0; 1 << 16].try_into().ok()?, matches_at_end: [false; MAX_STATES] };
        automaton.next[MATCHED << 8..][..256].fill((MATCHED << 8) as u16);
        automaton.matches_at_end[MATCHED] = true;
        for state in START.. {
            let Some(&from) = states.get_index(state - FIXED_STATES) else { break };
            *automaton.matches_at_end.get_mut(state)? = dfa.next_eoi_state(&mut cache, from).ok()?.is_match();
            for byte in 0..0x80 {
                let to = dfa.next_state(&mut cache, from, byte).ok()?;
                let to = if to.is_match() { MATCHED } else { FIXED_STATES + states.insert_full(to).0 };
                automaton.next[state << 8 | usize::from(byte)] = u16::try_from(to << 8).ok()?;
            }
        }
        Some(automaton)
    }

    #[inline]
    fn step(&self, state: u16, byte: u8) -> u16 {
        self.next[usize::from(state | u16::from(byte))]
    }

    /// Returns whether the pattern is found in each text, or `None` for a text that is not ASCII. The texts are
    /// interleaved because, within one text, each step has to wait for the one before.
    #[inline]
    pub fn finds<const N: usize>(&self, texts: [&[u8]; N]) -> [Option<bool>; N] {
        let shortest = texts.iter().map(|text| text.len()).min().unwrap_or(0);
        let (mut heads, mut states, mut found) = (texts, [(START << 8) as u16; N], [None; N]);
        for head in &mut heads {
            *head = &head[..shortest];
        }
        for at in 0..shortest {
            for (state, head) in states.iter_mut().zip(&heads) {
                *state = self.step(*state, head[at]);
            }
        }
        // When lengths differ only a little, running idle steps is cheaper than a mispredicted branch at each text's
        // end.
        let longest = texts.iter().map(|text| text.len()).max().unwrap_or(0);
        let together = if shortest > 0 { longest.min(shortest + 16) } else { 0 };
        for at in shortest..together {
            for (state, text) in states.iter_mut().zip(&texts) {
                let next = self.step(*state, text.get(at.min(text.len() - 1)).copied().unwrap_or(0));
                *state = std::hint::select_unpredictable(at < text.len(), next, *state);
            }
        }
        for ((found, state), text) in found.iter_mut().zip(states).zip(&texts) {
            let rest = text.get(together..).unwrap_or_default();
            let end = usize::from(rest.iter().fold(state, |state, byte| self.step(state, *byte)) >> 8);
            *found = (end != NOT_ASCII).then_some(self.matches_at_end[end]);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_search_on_random_patterns_and_texts() {
        let pieces = [
            "a", "b", r"\d", r"\w", ".", "[^a]", "é", "^", "$", r"\b", r"\B", "(?m:^)", "(?m:$)", "(a|b1)", "(?i:B)",
            "|",
        ];
        let (mut random, mut compared) = (fastrand::Rng::with_seed(11), 0);
        for _ in 0..150 {
            let piece = |_| {
                format!("{}{}", random.choice(pieces).unwrap(), random.choice(["", "", "", "*", "+?", "{2}"]).unwrap())
            };
            let pattern: String = (0..3).map(piece).collect();
            let Some((regex, automaton)) = regex::Regex::new(&pattern).ok().zip(Automaton::of(&pattern)) else {
                continue;
            };
            for _ in 0..40 {
                let texts = [(); 2].map(|()| {
                    (0..random.usize(..5))
                        .map(|_| random.choice(['a', 'b', 'B', '1', ' ', '\n', 'é']).unwrap())
                        .collect::<String>()
                });
                for (text, found) in texts.iter().zip(automaton.finds(texts.each_ref().map(|text| text.as_bytes()))) {
                    assert!(
                        found.map_or(!text.is_ascii(), |found| found == regex.is_match(text)),
                        "{pattern:?} in {text:?}"
                    );
                    compared += 1;
                }
            }
        }
        assert!(compared > 5000);
    }

    #[test]
    fn a_pattern_with_too_many_states_has_no_automaton() {
        assert!(Automaton::of("a.{12}$").is_none());
    }
}
