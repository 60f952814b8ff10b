//! Writes the row files that `--valid-out` and `--invalid-out` ask for, and local dead letters.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::Args;
use sluice_engine::output::{DeadLetterMetadata, Export, RowFormat, RowKind, Selection};
use tempfile::TempPath;

use crate::exit::Failure;

#[derive(Debug, Args)]
pub struct RowArgs {
    /// Write the valid rows to this .csv, .ndjson or .parquet file
    #[arg(long, value_name = "FILE")]
    valid_out: Option<PathBuf>,
    /// Write the invalid rows to this file, with their row numbers and reasons
    #[arg(long, value_name = "FILE")]
    pub invalid_out: Option<PathBuf>,
    /// Put an apostrophe before CSV cells that a spreadsheet would run [default: in invalid rows only]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    escape_formulas: Option<bool>,
}

/// Output files that are written under temporary names, so that nobody reads a partial file.
#[derive(Default)]
pub struct PendingFiles {
    pub exports: Vec<Export>,
    moves: Vec<(TempPath, PathBuf)>,
}

impl RowArgs {
    pub fn of_valid(valid_out: Option<PathBuf>) -> Self {
        Self { valid_out, invalid_out: None, escape_formulas: None }
    }

    /// Creates the temporary files. Fails if an output would overwrite another output or one of the `inputs`.
    pub fn prepare<'a>(
        &self,
        inputs: impl Iterator<Item = &'a Path>,
        dead_letters: Option<(PathBuf, DeadLetterMetadata)>,
    ) -> Result<PendingFiles, Failure> {
        let mut taken: Vec<_> = inputs.filter_map(|input| input.canonicalize().ok()).collect();
        let mut pending = PendingFiles::default();
        let (dead_letters_path, metadata) = dead_letters.unzip();
        for (kind, path, metadata) in [
            (RowKind::Valid, &self.valid_out, None),
            (RowKind::Invalid, &self.invalid_out, None),
            (RowKind::Invalid, &dead_letters_path, metadata),
        ] {
            let Some(path) = path else { continue };
            let refuse = |cause: &dyn std::fmt::Display| Failure::cannot_write(path, cause);
            let format = metadata
                .as_ref()
                .map(|_| RowFormat::Ndjson)
                .or(RowFormat::of_file(path))
                .ok_or_else(|| refuse(&"its name must end in .csv, .ndjson or .parquet"))?;
            let folder = std::path::absolute(path.with_file_name("."))
                .and_then(|folder| folder.canonicalize())
                .map_err(|error| refuse(&error))?;
            let target = path.canonicalize().unwrap_or_else(|_| folder.join(path.file_name().unwrap_or_default()));
            if taken.contains(&target) || target.exists() && !target.is_file() {
                return Err(refuse(&"it is an input, the other output, or not a regular file"));
            }
            let mut builder = tempfile::Builder::new();
            let temporary = builder
                .permissions(PermissionsExt::from_mode(0o666))
                .tempfile_in(target.with_file_name("."))
                .map_err(|error| refuse(&error))?;
            let selection = Selection { kind, format, check: None, escape_formulas: self.escape_formulas };
            pending.exports.push(Export { path: temporary.path().to_owned(), selection, metadata });
            taken.push(target.clone());
            pending.moves.push((temporary.into_temp_path(), target));
        }
        Ok(pending)
    }
}

impl PendingFiles {
    /// Moves the files to their final names.
    pub fn publish(self) -> std::io::Result<()> {
        self.moves.into_iter().try_for_each(|(temporary, target)| Ok(temporary.persist(target)?))
    }
}
