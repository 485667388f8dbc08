//! Tables of what to probe: a service, a URL and any attributes in each row.

use std::path::Path;

use qoscast_core::{Entities, Error, Result, Side};

use crate::attributes::{named_id_column, open};
use crate::cell::{attribute, checked_id, listed, quoted};
use crate::names;

/// Reads the services' attributes, and shows `each` the service, its number and the URL of every
/// row. A service may have several rows. An error of `each` gets the file and the line.
pub fn read_targets(path: &Path, mut each: impl FnMut(&str, u32, &str) -> Result<()>) -> Result<Entities> {
    let mut table = open(path, Some("url"))?;
    let (name, header) = (table.name().to_owned(), table.header.clone());
    let lacks = |column: &str| {
        Error::data(format!(
            "{name} has no {column} column, only {}; begin it with the header service,url",
            listed(&header)
        ))
    };
    let url = table.column("url").or(table.column("service_url")).ok_or_else(|| lacks("url"))?;
    // Elsewhere a URL may be the id.
    table.header[url].clear();
    let id = named_id_column(&table, Side::Service, None)?
        .or(table.column("name"))
        .ok_or_else(|| lacks("service"))?;
    // Row numbers describe nothing.
    let describes =
        |column: usize| !["", "id", "indexlevel0"].contains(&&*names::letters(&table.header[column]));
    let described = Vec::from_iter((0..header.len()).filter(|&column| column != id && describes(column)));
    let mut services = Entities::default();
    table.visit(&mut |record| {
        let is_comment = id.min(url) == 0 && record.get(0).starts_with('#');
        if record.is_filler() || record.repeats(&header) || is_comment {
            return Ok(());
        }
        record.check_width(header.len())?;
        let service = checked_id(record.get(id))?;
        if service.is_empty() {
            return Err(Error::data("the row has no service; name it"));
        }
        let number = services.ids.intern(&service);
        for &column in &described {
            let Some(text) = attribute(&header[column], record.get(column)) else { continue };
            let values = services.column_mut(&header[column]);
            if let Some(earlier) = values.get(number).filter(|earlier| *earlier != text) {
                return Err(Error::data(format!(
                    "the {} of {} is {}, but {} in an earlier row; make them agree",
                    header[column],
                    quoted(&service),
                    quoted(&text),
                    quoted(earlier)
                )));
            }
            values.set(number, &text);
        }
        each(&service, number, record.get(url))
    })?;
    match services.is_empty() {
        true => Err(Error::data(format!("{name} lists no target; give one row for each"))),
        false => Ok(services),
    }
}
