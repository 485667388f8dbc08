use std::fs::File;
use std::io::{BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::{TempDir, TempPath};

use crate::{Error, Result, access, overwrite};

static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every [`AtomicFile`] and [`TemporaryFolder`] that is still being written, for a process about to exit without
/// unwinding. No other can be started while the returned guard lives.
pub fn discard_unfinished_files() -> impl Drop {
    let paths = unfinished();
    for path in paths.iter() {
        let _ = std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path));
    }
    paths
}

struct Temporary(TempPath);

impl Drop for Temporary {
    fn drop(&mut self) {
        unfinished().retain(|path| *path != *self.0);
    }
}

/// A hidden folder that is removed when it is dropped, or when the process is told to stop.
pub struct TemporaryFolder(TempDir);

impl TemporaryFolder {
    pub fn create_in(parent: &Path) -> Result<Self> {
        let mut paths = unfinished();
        let folder = tempfile::Builder::new().prefix(".qoscast-").tempdir_in(parent);
        let folder = folder.map_err(Error::io("write in", parent))?;
        paths.push(folder.path().to_owned());
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        unfinished().retain(|path| path != self.path());
    }
}

/// A file that appears under its name whole, on [`AtomicFile::commit`], or not at all.
pub struct AtomicFile {
    file: BufWriter<File>,
    /// `None` for a device or pipe, which is written in place.
    temporary: Option<Temporary>,
    target: PathBuf,
}

impl AtomicFile {
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path, None).map_err(Error::io("write", path))
    }

    /// A file for measurements, which is no more readable than the files or folders that they came
    /// from. If there are none, or one is something else, a new file is for its owner alone.
    pub fn create_from(path: &Path, sources: &[PathBuf]) -> Result<Self> {
        Self::open(path, Some(sources)).map_err(Error::io("write", path))
    }

    /// Like [`Self::create_from`], for a model, which replaces only a model.
    pub fn create_model(path: &Path, sources: &[PathBuf]) -> Result<Self> {
        overwrite::check_model(path)?;
        let file = Self::create_from(path, sources)?;
        match file.is_terminal() {
            true => Err(Error::usage(format!("{} is a terminal; write the model to a file", path.display()))),
            false => Ok(file),
        }
    }

    pub fn is_terminal(&self) -> bool {
        self.file.get_ref().is_terminal()
    }

    fn open(path: &Path, sources: Option<&[PathBuf]>) -> std::io::Result<Self> {
        let existing = path.metadata().ok();
        // Following a link replaces the file that it points to, not the link.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (file, temporary) = if existing.as_ref().is_some_and(|found| !found.is_file()) {
            (File::create(path)?, None)
        } else {
            let folder = target.parent().filter(|p| !p.as_os_str().is_empty());
            let mut paths = unfinished();
            let (file, temporary) = tempfile::Builder::new()
                .prefix(".qoscast-")
                .make_in(folder.unwrap_or(Path::new(".")), |name| {
                    access::create(name, existing.as_ref(), sources)
                })?
                .into_parts();
            paths.push(temporary.to_path_buf());
            (file, Some(Temporary(temporary)))
        };
        Ok(Self { file: BufWriter::with_capacity(1 << 16, file), temporary, target })
    }

    pub fn commit(mut self) -> Result<()> {
        let done = self.file.flush().and_then(|()| match &self.temporary {
            Some(temporary) => {
                self.file.get_ref().sync_all()?;
                std::fs::rename(&temporary.0, &self.target)
            }
            None => Ok(()),
        });
        done.map_err(Error::io("write", &self.target))
    }

    pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
        let mut file = Self::create(path)?;
        file.write_all(bytes).map_err(Error::io("write", path))?;
        file.commit()
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_uncommitted_file_leaves_the_old_one_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        AtomicFile::write_whole(&path, b"old").unwrap();
        AtomicFile::create(&path).unwrap().write_all(b"new").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
