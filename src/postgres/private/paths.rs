//! Chooses the paths of the private cluster, its socket and its log.

use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use sha2::{Digest, Sha256};

use super::programs::Account;

/// Where a cluster goes if PostgreSQL's user cannot enter the data folder, such as one under `/root`.
const FALLBACK_ROOT: &str = "/var/lib/sluice";
/// The file in the data folder that holds the path of a cluster under `FALLBACK_ROOT`.
const POINTER_FILE: &str = "postgres.location";
const CLUSTER_FOLDER: &str = "postgres";
/// A socket's whole path has to fit in about a hundred bytes.
const MAX_SOCKET_FOLDER_BYTES: usize = 85;

#[derive(Debug, Clone)]
pub struct ClusterPaths {
    pub cluster: PathBuf,
    pub sockets: PathBuf,
    pub log: PathBuf,
}

impl ClusterPaths {
    pub fn find(data_folder: &Path, account: Account) -> anyhow::Result<Self> {
        let data_folder = data_folder.canonicalize()?;
        let (usual, pointer) = (data_folder.join(CLUSTER_FOLDER), data_folder.join(POINTER_FILE));
        let cluster = if pointer.exists() {
            read_pointer(&pointer)?
        } else if account.can_enter(&data_folder) {
            usual.clone()
        } else {
            ensure!(
                !usual.exists(),
                "the `postgres` user can no longer enter {}; allow it, or move the folder",
                data_folder.display()
            );
            create_fallback_folder(&pointer)?
        };
        if cluster != usual {
            tracing::warn!(
                "the `postgres` user cannot enter {}, so the database is in {}; back up both",
                data_folder.display(),
                cluster.display()
            );
        }
        Ok(Self { sockets: socket_folder(&cluster, account)?, cluster, log: data_folder.join("postgres.log") })
    }

    /// The PostgreSQL major version of the cluster, or None if the cluster has not been created yet.
    pub fn major_version(&self) -> Option<String> {
        fs::read_to_string(self.cluster.join("PG_VERSION")).ok().map(|version| version.trim().to_owned())
    }
}

/// Returns the entry of the data folder that is its cluster or points to it, if it has one.
pub fn cluster_entry(data_folder: &Path) -> Option<&'static str> {
    [POINTER_FILE, CLUSTER_FOLDER].into_iter().find(|name| data_folder.join(name).exists())
}

/// Reads the cluster's path from the pointer file. A missing folder is an error, since starting with an empty database
/// would look as if every report had been lost.
fn read_pointer(pointer: &Path) -> anyhow::Result<PathBuf> {
    let cluster = PathBuf::from(fs::read_to_string(pointer)?.trim_end());
    ensure!(
        cluster.parent().is_some_and(Path::exists),
        "the database was in {}, which is gone; restore it, or delete {} to start empty",
        cluster.display(),
        pointer.display()
    );
    Ok(cluster)
}

/// Creates a folder under `FALLBACK_ROOT`, and writes the pointer file. The name is random and not derived from the
/// data folder, so that a moved data folder keeps its database and a recreated one starts empty.
fn create_fallback_folder(pointer: &Path) -> anyhow::Result<PathBuf> {
    let folder = Path::new(FALLBACK_ROOT).join(uuid::Uuid::now_v7().simple().to_string());
    let is_first = !Path::new(FALLBACK_ROOT).exists();
    fs::create_dir_all(&folder)
        .with_context(|| format!("cannot create {}; choose another --data-dir", folder.display()))?;
    for made in [folder.as_path()].into_iter().chain(is_first.then_some(Path::new(FALLBACK_ROOT))) {
        fs::set_permissions(made, Permissions::from_mode(0o755))?;
    }
    let cluster = folder.join("postgres");
    let temporary = pointer.with_extension("new");
    fs::write(&temporary, format!("{}\n", cluster.display()))?;
    fs::File::open(&temporary)?.sync_all()?;
    fs::rename(temporary, pointer)?;
    Ok(cluster)
}

/// Returns the folder for the socket: the cluster's own, or one in `/tmp` if that path is too long or unusual.
fn socket_folder(cluster: &Path, account: Account) -> anyhow::Result<PathBuf> {
    let path = cluster.as_os_str().as_bytes();
    // PostgreSQL parses the setting as a list, in which commas and quotes are special.
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-".contains(byte);
    if path.len() <= MAX_SOCKET_FOLDER_BYTES && path.iter().all(is_plain) {
        return Ok(cluster.to_owned());
    }
    let folder = PathBuf::from(format!("/tmp/sluice-{}", hex::encode(&Sha256::digest(path)[..8])));
    if !folder.exists() {
        account.create_private_folder(&folder)?;
    }
    // The server trusts anyone who can reach its socket, so the folder must be private.
    let found = fs::symlink_metadata(&folder)?;
    ensure!(
        found.is_dir() && found.uid() == account.uid() && found.mode() & 0o077 == 0,
        "{} belongs to someone else",
        folder.display()
    );
    Ok(folder)
}
