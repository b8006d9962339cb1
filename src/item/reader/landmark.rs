//! What lets a restart go on in the middle of a file on a server, without fetching what lies before.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// A place at which decoding can begin.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Landmark {
    /// Its offset in the file's bytes.
    pub stored: u64,
    /// Its offset in the decoded text.
    pub decoded: u64,
}

/// What a checkpoint keeps of a file on a server, beside its hash.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Trace {
    /// If the server still gives this, the file is the same.
    pub proof: Option<u64>,
    /// The offsets at which a restart went on unread. A hasher can't be stored, so at each the hash began anew, from
    /// the hash so far. Whoever checks the text against it has to do the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub joints: Vec<u64>,
}

impl Trace {
    pub fn is_empty(&self) -> bool {
        self.proof.is_none() && self.joints.is_empty()
    }

    pub fn is_proven_by(&self, proof: Option<u64>) -> bool {
        self.proof.is_some() && self.proof == proof
    }
}

/// Those in the text that is at hand, and the last before it.
#[derive(Default)]
pub(super) struct Landmarks(VecDeque<Landmark>);

impl Landmarks {
    pub fn add(&mut self, landmark: Landmark, consumed: u64) {
        while self.0.get(1).is_some_and(|next| next.decoded <= consumed) {
            self.0.pop_front();
        }
        self.0.push_back(landmark);
    }

    pub fn last_before(&self, offset: u64) -> Option<Landmark> {
        self.0.iter().rev().find(|landmark| landmark.decoded <= offset).copied()
    }
}
