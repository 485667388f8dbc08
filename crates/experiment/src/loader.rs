//! An experiment's data sets, each read once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use qoscast_core::split::sorted;
use qoscast_core::{Better, Dataset, Error, Result, Run};

use super::data::{Cut, Measurements, Source, with_test_rows};
use super::study::Study;
use super::suite::Suite;

/// One data set as a study uses it. Its rows are in order of time, but those of a test file come last.
#[derive(Clone)]
pub(super) struct Loaded {
    pub name: String,
    pub cut: Option<Cut>,
    /// How many rows came from a test file.
    pub test_rows: Option<usize>,
    /// Whether it is one of the public sets, so that published figures may apply.
    pub public: bool,
    pub simulated: bool,
    pub credit: String,
    pub better: Option<Better>,
    pub fingerprint: String,
    pub data: Arc<Dataset>,
}

pub(super) struct Loader<'a> {
    suite: &'a Suite,
    folders: &'a [PathBuf],
    /// Those in memory, until they are first used.
    tables: BTreeMap<String, Measurements>,
    loaded: Vec<Arc<Loaded>>,
    tests: BTreeMap<String, Dataset>,
    /// Optional data that was not found.
    pub absent: BTreeSet<String>,
}

impl<'a> Loader<'a> {
    pub fn new(suite: &'a Suite, folders: &'a [PathBuf], tables: BTreeMap<String, Measurements>) -> Self {
        let (loaded, tests, absent) = Default::default();
        Self { suite, folders, tables, loaded, tests, absent }
    }

    /// `None` where data is not found that is optional, or not `needed`.
    pub fn load(
        &mut self,
        name: &str,
        study: &Study,
        needed: bool,
        run: &Run,
    ) -> Result<Option<Arc<Loaded>>> {
        let Some(whole) = self.whole(name, needed, run)? else { return Ok(None) };
        let refuse = |fault: &str| Err(Error::usage(format!("the study {:?}: {fault}", study.name)));
        let test = match (study.takes_test_file(self.tests.contains_key(name)), self.tests.get(name)) {
            (false, _) => None,
            (true, None) => return refuse(&format!("{name} has no test file; give its source a `test`")),
            (true, _) if study.cut.is_some() => return refuse("a test file cannot be cut; leave out `cut`"),
            (true, test) => test,
        };
        let test_rows = test.map(|test| test.rows.len());
        if let Some(known) = self.find(name, study.cut, test_rows) {
            return Ok(Some(known));
        }
        let data = match (study.cut, test) {
            (Some(cut), _) => cut.apply(&whole.data),
            (None, Some(test)) => with_test_rows(&whole.data, test)?,
            (None, None) => return Ok(Some(whole)),
        };
        let (fingerprint, data) = (data.fingerprint(), Arc::new(data));
        let part =
            Loaded { cut: study.cut, test_rows, public: false, fingerprint, data, ..Loaded::clone(&whole) };
        self.loaded.push(Arc::new(part));
        Ok(self.loaded.last().cloned())
    }

    fn find(&self, name: &str, cut: Option<Cut>, test_rows: Option<usize>) -> Option<Arc<Loaded>> {
        self.loaded
            .iter()
            .find(|data| (&*data.name, data.cut, data.test_rows) == (name, cut, test_rows))
            .cloned()
    }

    fn whole(&mut self, name: &str, needed: bool, run: &Run) -> Result<Option<Arc<Loaded>>> {
        let known = self.find(name, None, None);
        if known.is_some() || self.absent.contains(name) {
            return Ok(known);
        }
        let (source, public) = self.source(name)?;
        let roots =
            Vec::from_iter((!public).then_some(&self.suite.folder).into_iter().chain(self.folders).cloned());
        let found = match self.tables.remove(name) {
            None => source.read(name, &roots, run)?,
            table => table,
        };
        let Some(Measurements { data, test }) = found else {
            if needed && !source.optional {
                return Err(source.not_found(name));
            }
            if needed {
                self.absent.insert(name.into());
                run.notice(source.not_found(name).within("left out").message());
            }
            return Ok(None);
        };
        self.tests.extend(test.map(|test| (name.into(), test)));
        let data = sorted(&data, data.rows.clone());
        self.loaded.push(Arc::new(Loaded {
            name: name.into(),
            cut: None,
            test_rows: None,
            public,
            simulated: source.is_simulated(),
            better: source.better.or(Better::from_name(&data.names.value)),
            credit: source.credit,
            fingerprint: data.fingerprint(),
            data: Arc::new(data),
        }));
        Ok(self.loaded.last().cloned())
    }

    /// What a name in `data` stands for, and whether that is a public set.
    fn source(&self, name: &str) -> Result<(Source, bool)> {
        if self.tables.contains_key(name) {
            return Ok((Source::default(), false));
        }
        let public = Source::public();
        match (self.suite.sources.get(name), public.get(name)) {
            (Some(own), _) => Ok((own.clone(), false)),
            (None, Some(source)) => Ok((source.clone(), true)),
            (None, None) => Err(Error::usage(format!(
                "there is no data {name:?}; describe it in a [source.NAME] table, or use one of {}",
                self.suite.sources.keys().chain(public.keys()).cloned().collect::<Vec<_>>().join(", ")
            ))),
        }
    }
}
