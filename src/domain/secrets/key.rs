//! Encrypts the secrets inside stored values, with ChaCha20-Poly1305. A sealed name has to stay the same name, so the
//! nonce is an HMAC of the text: it repeats only when the text does.

#![expect(clippy::expect_used, reason = "lengths are fixed here, and without the system's randomness nothing runs")]

use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hmac::{self, HMAC_SHA256},
    rand::{SystemRandom, generate},
};
use serde::{Deserialize, Serialize};

use crate::domain::text::hex;

/// The default is a new random key.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SealingKey(pub [u8; 32]);

impl Default for SealingKey {
    fn default() -> Self {
        Self(generate(&SystemRandom::new()).expect("the system gives random bytes").expose())
    }
}

impl SealingKey {
    /// The nonce and the encrypted text with its tag, in hexadecimal.
    pub(super) fn encrypt(&self, text: &str) -> String {
        let (nonce, mut bytes) = (self.nonce_for(text), text.as_bytes().to_vec());
        self.cipher()
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .expect("a text is shorter than 256 GB");
        hex(&nonce) + &hex(&bytes)
    }

    /// None if another key encrypted it, or if it was altered.
    pub(super) fn decrypt(&self, digits: &str) -> Option<String> {
        let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
        let mut bytes: Vec<u8> = (0..digits.len()).step_by(2).map(byte).collect::<Option<_>>()?;
        let (nonce, encrypted) = bytes.split_first_chunk_mut()?;
        let text = self.cipher().open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), encrypted).ok()?;
        String::from_utf8(text.to_vec()).ok()
    }

    fn subkey(&self, purpose: &str) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(HMAC_SHA256, &self.0), purpose.as_bytes())
    }

    fn cipher(&self) -> LessSafeKey {
        let key = UnboundKey::new(&CHACHA20_POLY1305, self.subkey("cipher").as_ref());
        LessSafeKey::new(key.expect("a subkey has 32 bytes"))
    }

    fn nonce_for(&self, text: &str) -> [u8; NONCE_LEN] {
        let tag = hmac::sign(&hmac::Key::new(HMAC_SHA256, self.subkey("nonce").as_ref()), text.as_bytes());
        std::array::from_fn(|at| tag.as_ref()[at])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored seals must always open. The expected text is from Python's `hmac` and `cryptography`.
    #[test]
    fn a_text_is_always_encrypted_alike() {
        let (key, encrypted) =
            (SealingKey([7; 32]), "c17051aaf7964c5ee9891e0800a7c319b661e7d33e2eca308114107fdf5b90de97");
        assert_eq!(key.encrypt("tulip"), encrypted);
        assert_eq!(key.decrypt(encrypted).as_deref(), Some("tulip"));
    }

    #[test]
    fn what_was_cut_or_altered_does_not_open() {
        let key = SealingKey::default();
        let encrypted = key.encrypt("tulip");
        for at in 0..encrypted.len() {
            let mut altered = encrypted.clone();
            altered.replace_range(at..=at, if &encrypted[at..=at] == "0" { "1" } else { "0" });
            assert_eq!((key.decrypt(&altered), key.decrypt(&encrypted[..at])), (None, None), "{at}");
        }
    }
}
