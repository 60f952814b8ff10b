//! Signed statements of the log's size and root, as C2SP checkpoints in signed notes.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use signed_note::{Note, StandardSigner, StandardVerifier, Verifier, VerifierList};
use tlog_tiles::Checkpoint;

use super::tree::Head;

const ORIGIN: &str = "sluice";

pub struct Signer {
    signer: StandardSigner,
    pub public_key: String,
}

impl Signer {
    /// Derives a signing key from a secret. The Ed25519 seed is the secret's SHA-256, so any random text will do.
    pub fn of(secret: &str) -> Self {
        const ED25519: u8 = 1;
        let seed: [u8; 32] = Sha256::digest(secret.trim()).into();
        let public = ed25519_dalek::SigningKey::from_bytes(&seed).verifying_key();
        let public_key = signed_note::new_ed25519_verifier_key(ORIGIN, &public);
        let id = public_key.split('+').nth(1).unwrap_or_default();
        let private = format!("PRIVATE+KEY+{ORIGIN}+{id}+{}", BASE64_STANDARD.encode([&[ED25519], &seed[..]].concat()));
        Self { signer: StandardSigner::new(&private).expect("the key was just made in that form"), public_key }
    }

    pub fn sign(&self, (size, root): Head) -> String {
        let mut note =
            Note::new(format!("{ORIGIN}\n{size}\n{root}\n").as_bytes(), &[]).expect("the text is well formed");
        note.add_sigs(&[&self.signer]).expect("Ed25519 signs any text");
        String::from_utf8_lossy(&note.to_bytes()).into_owned()
    }
}

/// The public keys whose checkpoints are trusted.
pub struct Trust(Vec<StandardVerifier>);

impl Trust {
    pub fn of(keys: &[String]) -> Result<Self, String> {
        let unfit = |key| format!("{key:?} is no public key; one looks like {ORIGIN}+1a2b3c4d+AQ…");
        keys.iter()
            .map(|key| StandardVerifier::new(key.trim()).map_err(|_| unfit(key)))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Verifies a checkpoint's signature, and returns its size and root. The error says what is wrong with it.
    pub fn open(&self, checkpoint: &str) -> Result<Head, &'static str> {
        let (note, head) = read(checkpoint).ok_or("is malformed")?;
        let keys = VerifierList::new(self.0.iter().map(|key| Box::new(key.clone()) as Box<dyn Verifier>).collect());
        note.verify(&keys).or(Err("bears no valid signature of a trusted key"))?;
        Ok(head)
    }
}

/// Returns a checkpoint's size and root without verifying its signature.
pub fn head_of(checkpoint: &str) -> Option<Head> {
    read(checkpoint).map(|(_, head)| head)
}

/// Parses a checkpoint. It tolerates a BOM, CRLF and surrounding space, which a mail program or an editor may add.
fn read(text: &str) -> Option<(Note, Head)> {
    let text = text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n") + "\n";
    let note = Note::from_bytes(text.as_bytes()).ok()?;
    let checkpoint = Checkpoint::from_bytes(note.text()).ok().filter(|checkpoint| checkpoint.size() < 1 << 62)?;
    Some((note, (checkpoint.size(), *checkpoint.hash())))
}
