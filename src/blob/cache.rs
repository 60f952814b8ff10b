//! A disk cache of the files that many runs read. Each file is named by its digest, and can be recreated.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::spool::private_folder;

#[derive(Clone)]
pub struct Cache(PathBuf);

impl Cache {
    const MAX_IDLE: Duration = Duration::from_secs(7 * 86_400);

    pub fn open(data_folder: &Path) -> io::Result<Self> {
        private_folder(data_folder.join("cache")).map(Self)
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    fn path_of(&self, digest: &str) -> PathBuf {
        self.0.join(digest.replace(':', "-"))
    }

    /// Returns the path of a cached file, and marks it as recently used.
    pub fn find(&self, digest: &str) -> Option<PathBuf> {
        Some(self.path_of(digest))
            .filter(|path| File::open(path).and_then(|file| file.set_modified(SystemTime::now())).is_ok())
    }

    /// Creates a cached file atomically: it appears complete or not at all.
    pub fn make(&self, digest: &str, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<PathBuf> {
        let (mut temporary, path) = (tempfile::NamedTempFile::new_in(&self.0)?, self.path_of(digest));
        write(temporary.as_file_mut())?;
        temporary.as_file().sync_all()?;
        temporary.persist(&path)?;
        Ok(path)
    }

    /// Adds `original` to the cache as a hard link, or as a copy if linking fails.
    pub fn add(&self, digest: &str, original: &Path) -> io::Result<PathBuf> {
        let linked = File::open(original)?.sync_all().and_then(|()| fs::hard_link(original, self.path_of(digest)));
        let copy = || self.make(digest, |file| io::copy(&mut File::open(original)?, file).map(drop));
        linked.ok().and_then(|()| self.find(digest)).map_or_else(copy, Ok)
    }

    /// Empties the cache, unless it was already emptied at this count of erasures.
    pub fn clear_if_stale(&self, erasures: i64) -> io::Result<()> {
        let marker = format!("after-erasure-{erasures}");
        if self.find(&marker).is_none() {
            self.delete_where(|_| true)?;
            File::create(self.path_of(&marker))?;
        }
        Ok(())
    }

    fn delete_where(&self, should_delete: impl Fn(&fs::DirEntry) -> bool) -> io::Result<()> {
        fs::read_dir(&self.0)?.flatten().filter(should_delete).try_for_each(|entry| {
            match fs::remove_file(entry.path()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                other => other,
            }
        })
    }

    /// Deletes the files that have not been used recently.
    pub fn sweep(&self) -> io::Result<()> {
        let is_old =
            |entry: &fs::DirEntry| Some(entry.metadata().ok()?.modified().ok()?.elapsed().ok()? > Self::MAX_IDLE);
        self.delete_where(|entry| is_old(entry) == Some(true))
    }
}
