//! Where users and services are, and how alike two locations are.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use foldhash::{HashMap, HashMapExt};
use qoscast_core::{Error, Ids, Reader, Result, Run, Shape, Side, Training, Writer};

use crate::common::dot;
use crate::groups::{Groups, Level};

pub(super) struct Locations {
    /// Indexed by [`Side`], then by entity: points on the unit sphere, or zeros.
    positions: [Vec<[f32; 3]>; 2],
    /// The length of a word vector.
    dimensions: usize,
    /// For each place, its word vector at unit length, or zeros.
    vectors: Vec<f32>,
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// The cosine of two vectors of unit length, unless one is zero.
fn cosine(a: &[f32], b: &[f32]) -> Option<f32> {
    let known = |vector: &[f32]| vector.iter().any(|&x| x != 0.0);
    (known(a) && known(b)).then(|| dot(a, b))
}

impl Locations {
    pub fn new(data: &Training, places: &Ids, glove: Option<&Path>, run: &Run) -> Result<Self> {
        let positions = Side::BOTH.map(|side| {
            let entities = 0..data.shape.count(side) as u32;
            entities.map(|entity| data.features(side).position(entity).unwrap_or_default()).collect()
        });
        let Some(path) = glove else {
            return Ok(Self { positions, dimensions: 0, vectors: Vec::new() });
        };
        let (dimensions, found) = read_vectors(path, places.names().flat_map(words).collect(), run)?;
        let (mut vectors, mut covered) = (Vec::new(), 0);
        for name in places.names() {
            let known: Vec<_> = words(name).filter_map(|word| found.get(word)).collect();
            let sum: Vec<f64> =
                (0..dimensions).map(|i| known.iter().map(|vector| f64::from(vector[i])).sum()).collect();
            let length = sum.iter().map(|x| x * x).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
            vectors.extend(sum.iter().map(|x| (x / length) as f32));
            covered += usize::from(!known.is_empty());
        }
        if covered < places.len().max(1) {
            let (path, places) = (path.display(), places.len());
            run.notice(format!(
                "{path} has words for {covered} of {places} place names; the rest go by coordinates"
            ));
        }
        Ok(Self { positions, dimensions, vectors })
    }

    /// Latitude and longitude from 0 to 1; zeros where unknown.
    pub fn coordinates(&self, side: Side, entity: u32) -> [f32; 2] {
        use std::f32::consts::{PI, TAU};
        match self.positions[side as usize][entity as usize] {
            [0.0, 0.0, 0.0] => [0.0; 2],
            [x, y, z] => [0.5 + z.clamp(-1.0, 1.0).asin() / PI, 0.5 + y.atan2(x) / TAU],
        }
    }

    /// From 0 to 1: the cosine of the word vectors or else of the positions, or else whether the
    /// two places have one name.
    pub fn similarity(&self, groups: &Groups, user: u32, service: u32) -> f32 {
        let places =
            groups.key(Side::User, Level::Place, user).zip(groups.key(Side::Service, Level::Place, service));
        let vector =
            |place: u32| self.vectors.get(place as usize * self.dimensions..)?.get(..self.dimensions);
        let cosine = (places.and_then(|(a, b)| cosine(vector(a)?, vector(b)?)))
            .or_else(|| cosine(&self.positions[0][user as usize], &self.positions[1][service as usize]))
            .unwrap_or(if places.is_some_and(|(a, b)| a == b) { 1.0 } else { 0.0 });
        (0.5 + cosine / 2.0).clamp(0.0, 1.0)
    }

    pub fn save(&self, out: &mut Writer) {
        for side in Side::BOTH {
            out.put(side.noun(), self.positions[side as usize].as_flattened());
        }
        out.put_json("dimensions", &self.dimensions);
        out.put("vectors", &self.vectors);
    }

    pub fn load(saved: &Reader, shape: Shape) -> Result<Self> {
        let [users, services] = Side::BOTH.map(|side| saved.get_finite(side.noun(), &[shape.count(side), 3]));
        Ok(Self {
            positions: [users?, services?].map(|flat| flat.as_chunks().0.to_vec()),
            dimensions: saved.get_json::<u32>("dimensions")? as usize,
            vectors: saved.get("vectors")?,
        })
    }
}

/// The length of the vectors in a GloVe text file, and those of the `wanted` lower-case words.
fn read_vectors(path: &Path, wanted: Ids, run: &Run) -> Result<(usize, HashMap<String, Vec<f32>>)> {
    let file = File::open(path).map_err(Error::io("read", path))?;
    let wrong = |line: usize| {
        Error::data(format!(
            "{}, line {line}: expected a word and then as many numbers as on the other lines; \
             give an unpacked text file in GloVe's format",
            path.display()
        ))
    };
    let (mut dimensions, mut found) = (0, HashMap::new());
    for (number, line) in (1..).zip(BufReader::new(file).split(b'\n')) {
        run.check()?;
        let line = line.map_err(Error::io("read", path))?;
        let line = String::from_utf8_lossy(&line);
        let mut fields = line.trim_start_matches('\u{feff}').split_ascii_whitespace();
        let Some(word) = fields.next().map(str::to_lowercase) else { continue };
        let is_wanted = wanted.find(&word).is_some() && !found.contains_key(&word);
        if dimensions > 0 && !is_wanted {
            continue;
        }
        let vector: Option<Vec<f32>> =
            fields.map(|field| field.parse().ok().filter(|x: &f32| x.is_finite())).collect();
        let vector = vector.ok_or_else(|| wrong(number))?;
        // The same layout from word2vec begins with a line of two counts.
        if number == 1 && vector.len() == 1 {
            continue;
        }
        if vector.is_empty() || dimensions > 0 && vector.len() != dimensions {
            return Err(wrong(number));
        }
        dimensions = vector.len();
        if is_wanted {
            found.insert(word, vector);
        }
    }
    if dimensions == 0 { Err(wrong(1)) } else { Ok((dimensions, found)) }
}
