//! Checks of a batch's size in bytes and of its hash.

use md5::{Digest, Md5};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512};
use sluice_contract::model::rules::file_rule::{FileRule, HashAlgorithm};
use sluice_contract::report::Outcome;

use crate::input::{Contents, Layer, Part, Scratch, Stop};

/// Checks the file as sent and, if that fails, its decompressed content, since it may have been compressed only for
/// transport.
pub fn outcome(rule: &FileRule, contents: &Contents, scratch: &Scratch) -> Result<Outcome, Stop> {
    let wanted = match rule {
        FileRule::Bytes(count) => count.to_string(),
        FileRule::Hash(_, digest) => digest.clone(),
    };
    let as_sent = measure(rule, contents.sent, Layer::AsSent, scratch)?;
    let is_met = as_sent == wanted || measure(rule, &contents.parts, Layer::Decompressed, scratch)? == wanted;
    Ok(Outcome::of_table((!is_met).then(|| format!("it is {as_sent}"))))
}

fn measure(rule: &FileRule, parts: &[Part], layer: Layer, scratch: &Scratch) -> Result<String, Stop> {
    let read = |take: &mut dyn FnMut(&[u8])| parts.iter().try_for_each(|part| part.read_bytes(layer, scratch, take));
    let algorithm = match rule {
        FileRule::Bytes(_) => {
            let mut count = 0;
            read(&mut |bytes| count += bytes.len() as u64)?;
            return Ok(count.to_string());
        }
        FileRule::Hash(HashAlgorithm::Md5, _) => {
            let mut hasher = Md5::new();
            read(&mut |bytes| hasher.update(bytes))?;
            return Ok(hex::encode(hasher.finalize()));
        }
        FileRule::Hash(HashAlgorithm::Sha1, _) => &SHA1_FOR_LEGACY_USE_ONLY,
        FileRule::Hash(HashAlgorithm::Sha256, _) => &SHA256,
        FileRule::Hash(HashAlgorithm::Sha512, _) => &SHA512,
    };
    let mut hasher = Context::new(algorithm);
    read(&mut |bytes| hasher.update(bytes))?;
    Ok(hex::encode(hasher.finish()))
}
