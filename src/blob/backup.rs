//! Backs up the private cluster and the stored files into one archive, and restores them from it.
//!
//! The archive is a tar file in zstd. It holds the dump, the audit secret, and each file as `KIND/ID`.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use tempfile::{NamedTempFile, TempDir};
use uuid::Uuid;

use super::batches::{AUDIT_SECRET, BatchStore, LostFile};
use super::spool::{Spool, Spooled};
use super::store::backups::begin_backup;
use super::store::loose_files::BlobKind;
use crate::postgres::private::dump::Cluster;
use crate::postgres::private::{self, cluster_entry};

const DUMP: &str = "database.dump";

/// A data folder with a private cluster, and its batch store.
pub struct Installation<'a> {
    pub data_folder: &'a Path,
    pub postgres_programs: Option<&'a Path>,
    pub store: BatchStore,
}

/// What a backup holds beside the database.
pub struct BackedUp {
    pub files: usize,
    /// The files that a record refers to, and that the store does not have.
    pub missing: Vec<String>,
}

/// The archive is damaged, or is not a backup.
#[derive(Debug, thiserror::Error)]
#[error("the file is not a complete backup of Sluice: {0}")]
pub struct BadArchive(String);

/// The batch store is not the one that the server uses.
#[derive(Debug, thiserror::Error)]
#[error(
    "the batch store does not have {0}; give the server's SLUICE_STORE_URL, and its SLUICE_AUDIT_KEY if it has one"
)]
pub struct WrongStore(&'static str);

fn bad_archive(cause: impl ToString) -> BadArchive {
    BadArchive(cause.to_string())
}

impl Installation<'_> {
    /// Writes the archive, which appears whole or not at all, and which only its owner may read. With
    /// `has_own_key`, the audit log is signed with a key from the settings, and not with the store's.
    pub async fn back_up(&self, archive_path: &Path, has_own_key: bool) -> anyhow::Result<BackedUp> {
        let folder = archive_path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let temporary =
            NamedTempFile::new_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
        let mut compressed = zstd::Encoder::new(temporary, 1)?;
        compressed.include_checksum(true)?;
        let mut archive = tar::Builder::new(compressed);
        archive.sparse(false);

        let (cluster, spool) =
            (Cluster::open(self.data_folder, self.postgres_programs).await?, Spool::open(self.data_folder)?);
        let mut connection = cluster.connect().await?;
        let snapshot = begin_backup(&mut connection).await?;
        let has_secret = self.store.has_audit_secret().await?;
        ensure!(has_secret || has_own_key || !snapshot.is_signed, WrongStore("the key that signs the audit log"));
        let mut dump = tempfile::tempfile_in(spool.folder())?;
        cluster.dump(&snapshot.name, dump.try_clone()?)?;
        dump.rewind()?;
        archive.append_file(DUMP, &mut dump)?;

        if has_secret {
            let secret = self.store.audit_secret(String::new()).await?;
            let mut header = tar::Header::new_gnu();
            header.set_size(secret.len() as u64);
            header.set_mode(0o600);
            archive.append_data(&mut header, AUDIT_SECRET, secret.as_bytes())?;
        }

        let mut missing = Vec::new();
        for (kind, id) in &snapshot.files {
            let name = format!("{kind}/{id}");
            match self.store.substore(*kind)?.fetch_unchecked(*id, &spool).await {
                Ok(file) => archive.append_file(name, &mut File::open(file.path())?)?,
                Err(error) if error.is::<LostFile>() => missing.push(name),
                Err(error) => return Err(error),
            }
        }
        if !missing.is_empty() && missing.len() == snapshot.files.len() && !has_secret {
            bail!(WrongStore("any of the files that the database names"));
        }
        let written = archive.into_inner()?.finish()?;
        written.as_file().sync_all()?;
        written.persist(archive_path)?;
        File::open(folder)?.sync_all()?;
        Ok(BackedUp { files: snapshot.files.len() - missing.len(), missing })
    }

    /// Restores into a data folder that has no cluster, and returns the number of files.
    pub async fn restore(&self, archive_path: &Path) -> anyhow::Result<usize> {
        let _lock = private::lock(self.data_folder)?;
        // The checksum is at the archive's end, so it is read once before anything is written.
        io::copy(&mut zstd::Decoder::new(File::open(archive_path)?)?, &mut io::sink()).map_err(bad_archive)?;

        // The cluster is built apart and moved in last, so that Sluice never starts on half of a restore.
        let staging = TempDir::with_prefix_in("restoring-", self.data_folder)?;
        fs::set_permissions(&staging, fs::Permissions::from_mode(0o755))?;
        let spool = Spool::open(self.data_folder)?;
        let (mut archive, mut files) = (tar::Archive::new(zstd::Decoder::new(File::open(archive_path)?)?), 0);
        for entry in archive.entries().map_err(bad_archive)? {
            let mut entry = entry.map_err(bad_archive)?;
            let name = entry.path().map_err(bad_archive)?.to_string_lossy().into_owned();
            let mut file = NamedTempFile::new_in(spool.folder())?;
            io::copy(&mut entry, &mut file)?;
            match &*name {
                DUMP => Cluster::open(staging.path(), self.postgres_programs).await?.restore(file.reopen()?)?,
                AUDIT_SECRET => self.restore_secret(file.reopen()?).await?,
                _ => {
                    let (kind, id) =
                        stored_file_named(&name).ok_or_else(|| bad_archive(format!("it holds {name:?}")))?;
                    self.store.substore(kind)?.keep(id, Spooled::of(file)?).await?;
                    files += 1;
                }
            }
        }
        let Some(cluster) = cluster_entry(staging.path()) else { bail!(bad_archive("it holds no database")) };
        fs::rename(staging.path().join(cluster), self.data_folder.join(cluster))?;
        File::open(self.data_folder)?.sync_all()?;
        Ok(files)
    }

    async fn restore_secret(&self, mut file: File) -> anyhow::Result<()> {
        let mut secret = String::new();
        file.read_to_string(&mut secret).map_err(bad_archive)?;
        let in_use = self.store.audit_secret(secret.clone()).await?;
        ensure!(
            in_use == secret,
            "the batch store has the `{AUDIT_SECRET}` of another Sluice; restore into an empty one"
        );
        Ok(())
    }
}

fn stored_file_named(name: &str) -> Option<(BlobKind, Uuid)> {
    let (kind, id) = name.split_once('/')?;
    BlobKind::ALL.into_iter().find(|known| known.to_string() == kind).zip(id.parse().ok())
}
