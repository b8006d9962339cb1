//! RSA-OAEP with SHA-1 (RFC 8017), in which a password goes to a server that has no TLS. ring only signs with RSA.

use num_bigint::BigUint;
use ring::{
    digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest},
    rand::{SecureRandom, SystemRandom},
};
use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};

use super::bytes::{Fields, malformed};
use crate::domain::{Error, Result};

/// Bounds the work that a server can ask for.
const LONGEST_KEY: usize = 2048;

pub(super) fn sha1(parts: &[&[u8]]) -> Vec<u8> {
    digest(&SHA1_FOR_LEGACY_USE_ONLY, &parts.concat()).as_ref().into()
}

/// The mask is repeated as needed.
pub(super) fn masked(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}

pub(super) fn encrypt(message: &[u8], public_key_pem: &[u8]) -> Result<Vec<u8>> {
    let key = SubjectPublicKeyInfoDer::from_pem_slice(public_key_pem).map_err(|_| malformed())?;
    let (modulus, exponent) = numbers_of(&key)?;
    let length = modulus.bits().div_ceil(8) as usize;
    let Some(zeros) = length.checked_sub(message.len() + 2 * SHA1_OUTPUT_LEN + 2) else {
        return Err(Error::fatal("the password is too long for the server's key").hint("connect with TLS"));
    };
    let mut seed = [0; SHA1_OUTPUT_LEN];
    SystemRandom::new().fill(&mut seed).map_err(|_| Error::fatal("the system gives no random numbers"))?;
    let block = [&sha1(&[]), &vec![0; zeros], &[1][..], message].concat();
    let block = masked(&block, &stretched(&seed, block.len()));
    let padded = [masked(&seed, &stretched(&block, seed.len())), block].concat();
    let cipher = BigUint::from_bytes_be(&padded).modpow(&exponent, &modulus).to_bytes_be();
    Ok([vec![0; length - cipher.len()], cipher].concat())
}

/// MGF1: at least so many bytes from a seed.
fn stretched(seed: &[u8], length: usize) -> Vec<u8> {
    (0..length.div_ceil(SHA1_OUTPUT_LEN) as u32).flat_map(|counter| sha1(&[seed, &counter.to_be_bytes()])).collect()
}

/// The modulus and the exponent in a SubjectPublicKeyInfo.
fn numbers_of(key: &[u8]) -> Result<(BigUint, BigUint)> {
    let mut info = element(&mut Fields(key))?;
    let _algorithm = element(&mut info)?;
    let mut bits = element(&mut info)?;
    let _unused_bits = bits.take(1)?;
    let mut numbers = element(&mut bits)?;
    Ok((BigUint::from_bytes_be(element(&mut numbers)?.0), BigUint::from_bytes_be(element(&mut numbers)?.0)))
}

/// The content of the next DER element.
fn element<'a>(der: &mut Fields<'a>) -> Result<Fields<'a>> {
    let length = match der.take(2)?[1] {
        short @ ..=0x7f => short.into(),
        long @ (0x81 | 0x82) => {
            der.take((long - 0x80).into())?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte))
        }
        _ => return Err(malformed()),
    };
    if length > LONGEST_KEY { Err(malformed()) } else { der.take(length).map(Fields) }
}
