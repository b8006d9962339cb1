//! Encrypts the secrets inside stored values. It is deterministic, so a sealed name stays the same name: the nonce is a
//! keyed hash of the text, which also shows whether a text was opened with the right key (the SIV construction).

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const NONCE_BYTES: usize = 16;
const FOR_NONCE: u8 = 0;
const FOR_PAD: u8 = 1;

/// The default is a new random key.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SealingKey(pub [u8; 32]);

impl Default for SealingKey {
    fn default() -> Self {
        let random = [0; 3].map(|_| uuid::Uuid::new_v4().into_bytes());
        Self(Sha256::digest(random.as_flattened()).into())
    }
}

impl SealingKey {
    /// In hexadecimal.
    pub(super) fn encrypt(&self, text: &str) -> String {
        let nonce = self.nonce(text.as_bytes());
        [nonce.clone(), self.apply_pad(&nonce, text.as_bytes())]
            .concat()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }

    /// None if another key encrypted it.
    pub(super) fn decrypt(&self, hex: &str) -> Option<String> {
        let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
        let bytes: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect::<Option<_>>()?;
        let (nonce, encrypted) = bytes.split_at_checked(NONCE_BYTES)?;
        let text = self.apply_pad(nonce, encrypted);
        String::from_utf8(text).ok().filter(|text| self.nonce(text.as_bytes()) == nonce)
    }

    fn hash(&self, purpose: u8, bytes: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(self.0).chain_update([purpose]).chain_update(bytes).finalize().into()
    }

    fn nonce(&self, text: &[u8]) -> Vec<u8> {
        self.hash(FOR_NONCE, text)[..NONCE_BYTES].to_vec()
    }

    fn apply_pad(&self, nonce: &[u8], bytes: &[u8]) -> Vec<u8> {
        let pad = (0_u64..).flat_map(|block| self.hash(FOR_PAD, &[nonce, &block.to_be_bytes()].concat()));
        bytes.iter().zip(pad).map(|(byte, pad)| byte ^ pad).collect()
    }
}
