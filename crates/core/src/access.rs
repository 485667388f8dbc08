//! Who may read the files that hold measurements.

#[cfg(not(unix))]
pub use other::*;
#[cfg(unix)]
pub use unix::*;

#[cfg(unix)]
mod unix {
    use std::fs::{File, Metadata, Permissions};
    use std::io::{ErrorKind, Result};
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
    use std::path::{Path, PathBuf};

    const OWNER: u32 = 0o700;
    const GROUP: u32 = 0o070;
    const READ: u32 = 0o444;
    const SEARCH: u32 = 0o111;

    /// The mode bits for a file of `group` that let in nobody who lacks `right` on `source`.
    fn allowed_by(source: &Metadata, right: u32, group: u32) -> u32 {
        let granted = source.mode() & right;
        match (granted & GROUP != 0, granted & 0o007 != 0) {
            (true, true) => 0o777,
            (true, false) if source.gid() == group => OWNER | GROUP,
            _ => OWNER,
        }
    }

    /// The same for a file, or for a folder and all that is in it.
    fn allowed_by_tree(path: &Path, group: u32) -> u32 {
        let Ok(found) = path.metadata() else { return OWNER };
        if !found.is_dir() {
            return allowed_by(&found, READ, group);
        }
        let entries = path.read_dir().into_iter().flatten().flatten();
        // Hidden files are not read, and a link to a folder may lead in a circle.
        let entries = entries.filter(|entry| {
            let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            !(hidden || entry.path().is_symlink() && entry.path().is_dir())
        });
        entries.fold(allowed_by(&found, SEARCH, group), |mode, entry| {
            mode & allowed_by_tree(&entry.path(), group)
        })
    }

    /// `None` where `source` is no file or folder, so that its readers are unknown.
    fn allowed_in(folder: &Path, source: &Path, group: u32) -> Option<u32> {
        let source = source.canonicalize().ok().filter(|path| path.is_file() || path.is_dir())?;
        // A folder above both files guards both.
        let above = source.ancestors().skip(1).take_while(|above| !folder.starts_with(above));
        Some(above.fold(allowed_by_tree(&source, group), |mode, above| {
            mode & above.metadata().map_or(OWNER, |found| allowed_by(&found, SEARCH, group))
        }))
    }

    /// Creates the file that is to take the place of `replaced`, with that file's mode and group.
    /// With `sources`, it is no more readable than they are.
    pub(crate) fn create(
        path: &Path,
        replaced: Option<&Metadata>,
        sources: Option<&[PathBuf]>,
    ) -> Result<File> {
        if replaced.is_none() && sources.is_none() {
            return File::create_new(path);
        }
        let folder = path.parent().unwrap_or(path).canonicalize()?;
        let mut mode = match replaced {
            Some(replaced) => replaced.mode(),
            // The umask can be read only from a new file.
            None => {
                let anyone = Permissions::from_mode(0o666);
                tempfile::Builder::new()
                    .permissions(anyone)
                    .tempfile_in(&folder)?
                    .as_file()
                    .metadata()?
                    .mode()
            }
        };
        let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        if replaced.is_some_and(|replaced| fchown(&file, None, Some(replaced.gid())).is_err()) {
            mode &= !GROUP | (mode & 0o007) << 3;
        }
        if let Some(sources) = sources {
            let group = file.metadata()?.gid();
            // Where the readers are unknown, only the owner's choice for the old file can let others in.
            let unknown = if replaced.is_some() { 0o777 } else { OWNER };
            let each = sources.iter().map(|source| allowed_in(&folder, source, group).unwrap_or(unknown));
            mode &= each.reduce(|all, one| all & one).unwrap_or(unknown);
        }
        set_mode(&file, mode)?;
        Ok(file)
    }

    fn set_mode(file: &File, mode: u32) -> Result<()> {
        match file.set_permissions(Permissions::from_mode(mode & 0o777)) {
            // The file is another user's, or its file system has no modes.
            Err(cause) if matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) => {
                Ok(())
            }
            done => done,
        }
    }

    /// Opens a file, or creates it, and leaves it to its owner alone.
    pub fn open_private(path: &Path) -> Result<File> {
        let file = File::options().append(true).create(true).mode(0o600).open(path)?;
        set_mode(&file, file.metadata()?.mode() & OWNER)?;
        Ok(file)
    }
}

/// Elsewhere a file takes its permissions from its folder.
#[cfg(not(unix))]
mod other {
    use std::fs::{File, Metadata};
    use std::io::Result;
    use std::path::{Path, PathBuf};

    pub(crate) fn create(path: &Path, _: Option<&Metadata>, _: Option<&[PathBuf]>) -> Result<File> {
        File::create_new(path)
    }

    pub fn open_private(path: &Path) -> Result<File> {
        File::options().append(true).create(true).open(path)
    }
}
