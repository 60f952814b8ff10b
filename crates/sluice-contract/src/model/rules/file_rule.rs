//! Rules about a batch's bytes.

use std::fmt;

#[derive(Debug, Clone)]
pub enum FileRule {
    Bytes(u64),
    /// The digest is in lower-case hexadecimal digits.
    Hash(HashAlgorithm, String),
}

#[derive(Debug, Clone, Copy)]
pub enum HashAlgorithm {
    Md5,
    Sha1,
    Sha256,
    Sha512,
}

impl HashAlgorithm {
    pub fn named(name: &str) -> Option<Self> {
        match &*name.to_lowercase().replace('-', "") {
            "md5" => Some(Self::Md5),
            "sha1" => Some(Self::Sha1),
            "sha256" => Some(Self::Sha256),
            "sha512" => Some(Self::Sha512),
            _ => None,
        }
    }
}

impl fmt::Display for FileRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(count) => write!(f, "the file has {count} bytes"),
            Self::Hash(algorithm, digest) => {
                write!(f, "the file's {} is {digest}", format!("{algorithm:?}").to_uppercase())
            }
        }
    }
}
