//! The kernel's way to a table's log. Its default engine decodes the files, but only local copies from the parent
//! process: left to itself, it would fetch any signed URL that the log names.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use delta_kernel::schema::SchemaRef;
use delta_kernel::{
    Engine, EngineData, EvaluationHandler, FileDataReadResultIterator, FileMeta, FileSize, FileSlice,
    FilteredEngineData, JsonHandler, KernelError, KernelResult, KernelResultIterator, KernelResultIteratorStatic,
    ParquetFooter, ParquetHandler, PredicateRef, StorageHandler,
};
use delta_kernel_default_engine::DefaultEngine;
use object_store::local::LocalFileSystem;
use url::Url;

use crate::tables::storage;

/// The kernel resolves the links in a `file:` root, which could take it out of the prefix that allows it.
const LOCAL_SCHEME: &str = "local";

#[derive(Clone)]
pub struct LogEngine {
    root: Url,
    uses_checkpoint_hint: bool,
    decoder: Arc<dyn Engine>,
}

fn with_scheme(url: &Url, from: &str, to: &str) -> Url {
    let replaced = (url.scheme() == from).then(|| Url::parse(&url.as_str().replacen(from, to, 1)).ok());
    replaced.flatten().unwrap_or_else(|| url.clone())
}

fn is_blank(file: &Path) -> io::Result<bool> {
    let mut bytes = BufReader::new(File::open(file)?).bytes();
    Ok(bytes.find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace)).transpose()?.is_none())
}

fn read_only<T>() -> KernelResult<T> {
    Err(KernelError::Unsupported("Sluice only reads tables".to_owned()))
}

impl LogEngine {
    pub fn new(root: &Url, uses_checkpoint_hint: bool) -> Self {
        let decoder = Arc::new(DefaultEngine::builder(Arc::new(LocalFileSystem::new())).build());
        Self { root: root.clone(), uses_checkpoint_hint, decoder }
    }

    /// Returns the table's root as the kernel is to see it.
    pub fn root(&self) -> Url {
        with_scheme(&self.root, "file", LOCAL_SCHEME)
    }

    fn copies<'a>(&self, urls: impl Iterator<Item = &'a Url>) -> KernelResult<Vec<FileMeta>> {
        let urls: Vec<_> = urls.map(|url| with_scheme(url, LOCAL_SCHEME, "file")).collect();
        let described = |(url, copy): (&Url, Option<PathBuf>)| {
            let name = storage::name_of(url, &self.root);
            let missing = || KernelError::FileNotFound(name.clone());
            let copy = copy.ok_or_else(missing)?;
            // The kernel would take a blank file for a commit that changes nothing.
            if name.ends_with(".json") && is_blank(&copy)? {
                return Err(KernelError::Generic(format!("{name:?} is empty")));
            }
            let size = copy.metadata()?.len();
            Ok(FileMeta { location: Url::from_file_path(copy).map_err(|()| missing())?, last_modified: 0, size })
        };
        urls.iter().zip(storage::fetch_all(urls.clone())?).map(described).collect()
    }

    fn copies_of(&self, files: &[FileMeta]) -> KernelResult<Vec<FileMeta>> {
        self.copies(files.iter().map(|file| &file.location))
    }
}

impl Engine for LogEngine {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        self.decoder.evaluation_handler()
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(self.clone())
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(self.clone())
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}

impl StorageHandler for LogEngine {
    /// Checksum files and compacted logs only repeat the commits, and may disagree with them, so they are left out.
    fn list_from(&self, path: &Url) -> KernelResult<KernelResultIteratorStatic<FileMeta>> {
        let (folder, after) = (path.join(".")?, path.path().rsplit('/').next().unwrap_or_default());
        let mut files = storage::list(&with_scheme(&folder, LOCAL_SCHEME, "file"), after)?;
        files.retain(|(name, _)| !name.ends_with(".crc") && !name.ends_with(".compacted.json"));
        files.sort();
        let described = move |(name, size): (String, u64)| {
            Ok(FileMeta { location: storage::join(&folder, [name.as_str()]), last_modified: 0, size })
        };
        Ok(Box::new(files.into_iter().map(described)))
    }

    fn read_files(&self, files: Vec<FileSlice>) -> KernelResult<KernelResultIteratorStatic<Bytes>> {
        let engine = self.clone();
        Ok(Box::new(files.into_iter().map(move |(url, range)| {
            if url.path().ends_with("/_last_checkpoint") && !engine.uses_checkpoint_hint {
                return Err(KernelError::FileNotFound(String::new()));
            }
            let copy = engine.copies([&url].into_iter())?.remove(0).location;
            engine.decoder.storage_handler().read_files(vec![(copy, range)])?.next().unwrap_or(Ok(Bytes::new()))
        })))
    }

    fn head(&self, path: &Url) -> KernelResult<FileMeta> {
        Ok(FileMeta { location: path.clone(), ..self.copies([path].into_iter())?.remove(0) })
    }

    fn copy_atomic(&self, _: &Url, _: &Url) -> KernelResult<()> {
        read_only()
    }

    fn put(&self, _: &Url, _: Bytes, _: bool) -> KernelResult<()> {
        read_only()
    }

    fn delete(&self, _: &Url) -> KernelResult<()> {
        read_only()
    }
}

impl JsonHandler for LogEngine {
    fn parse_json(&self, texts: Box<dyn EngineData>, schema: SchemaRef) -> KernelResult<Box<dyn EngineData>> {
        self.decoder.json_handler().parse_json(texts, schema)
    }

    fn read_json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        predicate: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        self.decoder.json_handler().read_json_files(&self.copies_of(files)?, schema, predicate)
    }

    fn write_json_file(
        &self,
        _: &Url,
        _: KernelResultIterator<'_, FilteredEngineData>,
        _: bool,
    ) -> KernelResult<FileSize> {
        read_only()
    }
}

impl ParquetHandler for LogEngine {
    /// The predicate would skip row groups by their statistics, which are never trusted.
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        self.decoder.parquet_handler().read_parquet_files(&self.copies_of(files)?, schema, None)
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> KernelResult<ParquetFooter> {
        self.decoder.parquet_handler().read_parquet_footer(&self.copies([&file.location].into_iter())?.remove(0))
    }

    fn write_parquet_file(&self, _: Url, _: KernelResultIteratorStatic<Box<dyn EngineData>>) -> KernelResult<FileSize> {
        read_only()
    }
}
