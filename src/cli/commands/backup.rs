//! `sluice backup` and `sluice restore`.

use std::path::PathBuf;

use clap::Args;

use crate::blob::backup::{BadArchive, Installation, WrongStore};
use crate::blob::batches::BatchStore;
use crate::cli::print;
use crate::cli::settings::{StorageArgs, unless_empty};
use crate::exit::{Exit, Failure, Outcome};
use crate::postgres::private::cluster_entry;

#[derive(Args)]
pub struct BackupArgs {
    /// The archive
    file: PathBuf,
    #[command(flatten)]
    storage: StorageArgs,
}

impl BackupArgs {
    fn has_cluster(&self) -> Result<bool, Failure> {
        if unless_empty(self.storage.database_url.as_ref()).is_some() {
            return Err(Failure::usage_error(
                "this command is for the private PostgreSQL, and DATABASE_URL names another; use that server's own tools",
            ));
        }
        Ok(cluster_entry(&self.storage.data_dir).is_some())
    }

    fn installation(&self) -> anyhow::Result<Installation<'_>> {
        let StorageArgs { data_dir, postgres_bin, store_url, .. } = &self.storage;
        let store =
            BatchStore::open(data_dir, unless_empty(store_url.as_ref()).as_deref(), self.storage.credentials())?;
        Ok(Installation { data_folder: data_dir, postgres_programs: postgres_bin.as_deref(), store })
    }
}

pub async fn back_up(arguments: BackupArgs) -> Outcome {
    if !arguments.has_cluster()? {
        let folder = arguments.storage.data_dir.display();
        return Err(Failure::usage_error(format!("{folder} has no database; name the server's --data-dir")));
    }

    let has_own_key = std::env::var_os("SLUICE_AUDIT_KEY").is_some_and(|key| !key.is_empty());
    let backed_up = match arguments.installation()?.back_up(&arguments.file, has_own_key).await {
        Err(error) if error.is::<WrongStore>() => return Err(Failure::usage_error(error.to_string())),
        backed_up => backed_up?,
    };
    for name in &backed_up.missing {
        anstream::eprintln!("warning: {name} is not in the batch store, and so not in the backup");
    }
    print(&format!("backed up {} to {}\n", contents(backed_up.files), arguments.file.display()))?;
    Ok(Exit::Success)
}

pub async fn restore(arguments: BackupArgs) -> Outcome {
    let folder = arguments.storage.data_dir.display();
    if arguments.has_cluster()? {
        return Err(Failure::usage_error(format!("{folder} already has a database; restore into a new --data-dir")));
    }
    std::fs::File::open(&arguments.file).map_err(|error| Failure::cannot_read(&arguments.file, &error))?;
    std::fs::create_dir_all(&arguments.storage.data_dir)?;
    let files = match arguments.installation()?.restore(&arguments.file).await {
        Err(error) if error.is::<BadArchive>() => return Err(Failure::usage_error(error.to_string())),
        restored => restored?,
    };
    print(&format!("restored {} into {folder}\n", contents(files)))?;
    Ok(Exit::Success)
}

/// Small batches are stored in the database, so a complete backup may have no files.
fn contents(files: usize) -> String {
    match files {
        0 => "the database".to_owned(),
        1 => "the database and 1 stored file".to_owned(),
        _ => format!("the database and {files} stored files"),
    }
}
