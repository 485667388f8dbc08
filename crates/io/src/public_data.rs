//! The public WS-DREAM data sets, and where they are kept.

use std::path::{Path, PathBuf};

use qoscast_core::{Action, Error, Result};

use crate::wsdream::{LISTS, MATRICES, SERIES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PublicData {
    WsDream1,
    WsDream2,
}

impl PublicData {
    pub const ALL: [Self; 2] = [Self::WsDream1, Self::WsDream2];

    pub fn name(self) -> &'static str {
        ["wsdream1", "wsdream2"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|data| data.name() == name)
    }

    pub fn url(self) -> String {
        format!("https://zenodo.org/records/1133476/files/wsdream_dataset{}.zip", self as usize + 1)
    }

    pub fn credit(self) -> &'static str {
        match self {
            Self::WsDream1 => {
                "WS-DREAM data set 1, by Zibin Zheng, Yilei Zhang and Michael R. Lyu. Please cite \"Investigating \
                 QoS of Real-World Web Services\", IEEE Transactions on Services Computing 7(1), 2014."
            }
            Self::WsDream2 => {
                "WS-DREAM data set 2, by Yilei Zhang, Zibin Zheng and Michael R. Lyu. Please cite \"WSPred: A \
                 Time-Aware Personalized QoS Prediction Framework for Web Services\", ISSRE 2011."
            }
        }
    }

    /// Users, services and time slices.
    pub fn shape(self) -> [usize; 3] {
        [[339, 5825, 0], [142, 4500, 64]][self as usize]
    }

    /// The files of measurements, and the other files that are kept.
    pub(crate) fn files(self) -> ([&'static str; 2], &'static [&'static str]) {
        match self {
            Self::WsDream1 => (MATRICES, &[LISTS[0], LISTS[1], "readme.txt"]),
            Self::WsDream2 => (SERIES, &["readme.txt"]),
        }
    }

    /// Its folder in the user's cache.
    pub fn cache_folder(self) -> Result<PathBuf> {
        let cache = dirs::cache_dir()
            .ok_or_else(|| Error::usage("there is no cache folder; name a folder with -o"))?;
        Ok(cache.join("qoscast").join(self.name()))
    }

    pub(crate) fn is_in(self, folder: &Path) -> bool {
        folder.join(self.files().0[0]).is_file()
    }

    pub(crate) fn fetched_folder(self) -> Result<PathBuf> {
        let folder = self.cache_folder().ok().filter(|folder| self.is_in(folder));
        folder.ok_or_else(|| {
            Error::data(format!("{} is not here yet", self.name())).advise(Action::Fetch(self.name().into()))
        })
    }
}
