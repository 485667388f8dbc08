//! Downloads the public WS-DREAM data.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use qoscast_core::{
    AtomicFile, Entities, Error, ErrorKind, Parameter, Result, Run, TemporaryFolder, message, overwrite,
};
use zip::ZipArchive;

use crate::wsdream::LISTS;
use crate::{PublicData, ReadOptions, http, limits, read_dataset};

fn copy(
    from: impl Read,
    to: &mut impl Write,
    mut advance: impl FnMut(u64) -> Result<()>,
    name: &str,
) -> Result<()> {
    let mut from = from.take(limits::DOWNLOAD_BYTES);
    let failed = |source| Error::Io { context: message!["cannot fetch {name}"], source };
    while let count @ 1.. = io::copy(&mut from.by_ref().take(1 << 20), to).map_err(failed)? {
        advance(count)?;
    }
    if from.limit() == 0 {
        return Err(too_large(name));
    }
    Ok(())
}

fn too_large(name: &str) -> Error {
    Error::limit(format!(
        "{name} is larger than the limit of {} GiB; check the address",
        limits::DOWNLOAD_BYTES >> 30
    ))
}

fn download(url: &str, folder: &Path, run: &Run) -> Result<File> {
    let name = http::public_name(url);
    let failed = |cause: &dyn std::fmt::Display| {
        Error::data(format!("cannot download {name} ({cause})"))
            .advise("try again")
            .advise(message!["name a mirror with ", Parameter::Url])
    };
    let response = http::agent(url).get(url).call().map_err(|cause| failed(&cause))?;
    if !response.status().is_success() {
        return Err(failed(&response.status()));
    }
    let size = response.body().content_length();
    if size.is_some_and(|size| size >= limits::DOWNLOAD_BYTES) {
        return Err(too_large(&name));
    }
    let task = size.map(|size| run.task("downloading", size));
    let mut file = tempfile::tempfile_in(folder).map_err(Error::io("write in", folder))?;
    let advance = |count| task.as_ref().map_or_else(|| run.check(), |task| task.advance(count));
    copy(response.into_body().into_reader(), &mut file, advance, &name)?;
    Ok(file)
}

impl PublicData {
    fn check_shape(self, folder: &Path, run: &Run) -> Result<()> {
        for (file, quantity) in self.files().0.into_iter().zip(["response_time", "throughput"]) {
            if quantity == "throughput" && !folder.join(file).exists() {
                continue;
            }
            let options = ReadOptions { value_column: Some(quantity.into()), ..ReadOptions::default() };
            let (data, _) = read_dataset(&[folder.to_string_lossy().into()], &options, run)?;
            // An id may be absent from the series if it has no value at all.
            let extent = |side: &Entities| {
                side.ids.names().map(|id| id.parse::<u32>().map_or(usize::MAX, |id| id as usize + 1)).max()
            };
            let found = [
                extent(&data.users).unwrap_or(0),
                extent(&data.services).unwrap_or(0),
                data.slices() as usize,
            ];
            if found != self.shape() {
                return Err(Error::data(format!(
                    "{file} has {found:?} users, services and time slices, where {} has {:?}; check the address",
                    self.name(),
                    self.shape()
                )));
            }
        }
        Ok(())
    }

    /// Only the expected files are taken, under their bare names, so an archive cannot write elsewhere.
    fn unpack(self, archive: File, name: &str, folder: &Path, run: &Run) -> Result<Vec<&'static str>> {
        let damaged =
            |cause| Error::data(format!("{name} is not a sound zip archive ({cause}); check the address"));
        let mut archive = ZipArchive::new(archive).map_err(damaged)?;
        let (measurements, others) = self.files();
        let mut found = Vec::new();
        for &file in measurements.iter().chain(others) {
            let is_file = |path: &str| {
                path.rsplit(['/', '\\']).next().is_some_and(|last| last.eq_ignore_ascii_case(file))
            };
            let Some(index) = archive.file_names().position(|path| path.is_ok_and(|path| is_file(&path)))
            else {
                if file == measurements[0] || LISTS.contains(&file) {
                    return Err(Error::data(format!(
                        "{name} holds no {file}, so it is not {}; check the address",
                        self.name()
                    )));
                }
                continue;
            };
            let member = archive.by_index(index).map_err(damaged)?;
            if member.size() >= limits::DOWNLOAD_BYTES {
                return Err(too_large(file));
            }
            let mut out = AtomicFile::create(&folder.join(file))?;
            copy(member, &mut out, |_| run.check(), file)?;
            out.commit()?;
            found.push(file);
        }
        Ok(found)
    }

    /// Downloads, unpacks and checks the data, unless `folder` has it already. Returns whether it
    /// was downloaded.
    pub fn fetch(self, url: &str, folder: &Path, run: &Run) -> Result<bool> {
        if !http::is_url(url) {
            return Err(Error::usage(message![Parameter::Url, " must begin with https:// or http://"]));
        }
        if self.is_in(folder) {
            return self.check_shape(folder, run).map(|()| false).map_err(|error| match error.kind() {
                ErrorKind::Data => {
                    error.within(format!("remove the damaged copy in {} and fetch again", folder.display()))
                }
                _ => error,
            });
        }
        let (measurements, others) = self.files();
        for file in measurements.iter().chain(others) {
            overwrite::check_new(&folder.join(file), "fetch into another folder, or remove it")?;
        }
        fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
        let fetch = || {
            let unchecked = TemporaryFolder::create_in(folder)?;
            let staging = unchecked.path();
            let files = self.unpack(download(url, staging, run)?, &http::public_name(url), staging, run)?;
            self.check_shape(staging, run)?;
            // The file that marks the data as present arrives last.
            let mut files = files.iter().rev();
            files
                .try_for_each(|file| fs::rename(staging.join(file), folder.join(file)))
                .map_err(Error::io("write in", folder))
        };
        let outcome = fetch();
        if outcome.is_err() {
            let _ = fs::remove_dir(folder);
        }
        outcome.map(|()| true)
    }
}
