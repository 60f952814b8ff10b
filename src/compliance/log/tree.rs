//! The hashes of the log's Merkle tree. Each entry is stored with the hashes of the complete subtrees that end at it.

use std::cell::RefCell;
use std::collections::HashMap;

use tlog_tiles::{HashReader, split_stored_hash_index, stored_hash_index, stored_hashes_for_record_hash};

pub use tlog_tiles::{Error, Hash, record_hash as leaf_hash};

/// A subset of the tree's hashes. It records which requested hashes are missing, so that they can be fetched together.
#[derive(Default)]
pub struct Nodes {
    known: HashMap<u64, Hash>,
    missing: RefCell<Vec<u64>>,
}

impl HashReader for Nodes {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, Error> {
        self.missing.borrow_mut().extend(indexes.iter().filter(|index| !self.known.contains_key(index)));
        indexes.iter().map(|index| self.known.get(index).copied().ok_or(Error::IndexesNotInTree)).collect()
    }
}

impl Nodes {
    /// Returns the positions of the entries whose hashes were missing, and clears that list.
    pub fn take_missing(&mut self) -> Vec<u64> {
        let position = |(level, index): (u8, u64)| (index + 1) << level;
        self.missing.take().into_iter().map(split_stored_hash_index).map(position).collect()
    }

    /// Adds the hashes that are stored with the entry at `position`.
    pub fn load_hashes(&mut self, position: u64, stored: &[u8]) {
        let first = stored_hash_index(0, position - 1);
        self.known.extend((first..).zip(stored.as_chunks().0.iter().copied().map(Hash)));
    }

    pub fn root(&self, size: u64) -> Result<Hash, Error> {
        tlog_tiles::tree_hash(size, self)
    }

    pub fn leaf(&self, position: u64) -> Result<Hash, Error> {
        Ok(self.read_hashes(&[stored_hash_index(0, position - 1)])?[0])
    }

    /// Appends a leaf, and returns the hashes to store with its entry. Drops every hash that the next append does not
    /// need.
    pub fn append(&mut self, position: u64, leaf: Hash) -> Result<Vec<u8>, Error> {
        let hashes = stored_hashes_for_record_hash(position - 1, leaf, self)?;
        let stored: Vec<_> = hashes.iter().flat_map(|hash| hash.0).collect();
        self.load_hashes(position, &stored);
        let peaks = tlog_tiles::sub_tree_index(0, position, Vec::new());
        self.known.retain(|index, _| peaks.contains(index));
        Ok(stored)
    }

    /// Builds the proof that the tree of `size` entries includes the entry at `position`.
    pub fn inclusion(&self, position: u64, size: u64) -> Result<Vec<String>, Error> {
        tlog_tiles::prove_record(size, position - 1, self).map(encode_proof)
    }

    /// Builds the proof that the tree of `size` entries extends the tree of `earlier` entries.
    pub fn consistency(&self, earlier: u64, size: u64) -> Result<Vec<String>, Error> {
        tlog_tiles::prove_tree(size, earlier, self).map(encode_proof)
    }
}

fn encode_proof(proof: Vec<Hash>) -> Vec<String> {
    proof.iter().map(Hash::to_string).collect()
}

fn parse_proof(proof: &[String]) -> Result<Vec<Hash>, Error> {
    proof.iter().map(|hash| Hash::parse_hash(hash)).collect()
}

/// A tree's size and root.
pub type Head = (u64, Hash);

/// Checks an inclusion proof.
pub fn includes((size, root): Head, (position, leaf): (u64, Hash), proof: &[String]) -> bool {
    position > 0
        && parse_proof(proof).and_then(|proof| tlog_tiles::check_record(&proof, size, root, position - 1, leaf)).is_ok()
}

/// Checks a consistency proof.
pub fn extends((size, root): Head, (earlier, its_root): Head, proof: &[String]) -> bool {
    earlier == 0
        || parse_proof(proof).and_then(|proof| tlog_tiles::check_tree(&proof, size, root, earlier, its_root)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_is_that_of_rfc_6962_and_every_proof_holds_for_its_own_entry_alone() {
        let (mut growing, mut all, mut heads) = (Nodes::default(), Nodes::default(), Vec::new());
        let leaf = |position: u64| leaf_hash(&[b'a' + position as u8 - 1]);
        for position in 1..=21 {
            all.load_hashes(position, &growing.append(position, leaf(position)).unwrap());
            heads.push((position, growing.root(position).unwrap()));
        }
        assert_eq!(hex::encode(heads[2].1.0), "36642e73c2540ab121e3a6bf9545b0a24982cd830eb13d3cd19de3ce6c021ec1");
        for (head, position) in heads.iter().flat_map(|head| (1..=head.0).map(move |position| (*head, position))) {
            let proof = all.inclusion(position, head.0).unwrap();
            assert!(includes(head, (position, leaf(position)), &proof));
            assert!(!includes(head, (position, leaf(position + 1)), &proof));
            let proof = all.consistency(position, head.0).unwrap();
            assert!(extends(head, heads[position as usize - 1], &proof));
            assert!(!extends(head, (position, leaf(30)), &proof));
        }
    }
}
