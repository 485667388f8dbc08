//! Statistics of the measured values, by user, by service and by their groups.

use foldhash::HashMap;
use qoscast_core::stats::quantile;
use qoscast_core::{Cell, Error, Reader, Result, Row, Shape, Side, Writer};

use crate::groups::{Groups, Level};

/// A group's mean is drawn toward a wider one, which counts as this many rows.
const PRIOR_ROWS: f32 = 0.5;

/// The groups of users and of services over whose pairs a mean is kept.
const CROSSINGS: [[Level; 2]; 6] = [
    [Level::Own, Level::Place],
    [Level::Own, Level::Network],
    [Level::Own, Level::Provider],
    [Level::All, Level::Provider],
    [Level::Place, Level::Provider],
    [Level::Network, Level::Provider],
];

pub(super) struct Statistics {
    /// Indexed by [`Side`], then by entity: the mean, the median and the 85th percentile.
    own: [Vec<[f32; 3]>; 2],
    /// For each of [`CROSSINGS`], the sum and the count of each pair of groups.
    crossed: Vec<HashMap<u64, [f32; 2]>>,
}

fn summary(values: &mut [f32]) -> [f32; 3] {
    let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len().max(1) as f64;
    [mean as f32, quantile(values, 0.5), quantile(values, 0.85)]
}

impl Statistics {
    pub fn new(rows: &[Row], groups: &Groups) -> Self {
        let overall = summary(&mut rows.iter().map(|row| row.value).collect::<Vec<_>>());
        let own = Side::BOTH.map(|side| {
            let mut values = vec![Vec::new(); groups.entities(side)];
            rows.iter().for_each(|row| values[row.entity(side) as usize].push(row.value));
            values
                .iter_mut()
                .map(|values| if values.is_empty() { overall } else { summary(values) })
                .collect()
        });
        let crossed = CROSSINGS.map(|levels| {
            let mut table: HashMap<u64, [f32; 2]> = HashMap::default();
            for row in rows {
                if let Some(key) = groups.crossing(levels, row.cell()) {
                    let [sum, count] = table.entry(key).or_default();
                    (*sum, *count) = (*sum + row.value, *count + 1.0);
                }
            }
            table
        });
        Self { own, crossed: crossed.into() }
    }

    /// Six values for the user and six for the service: its own three, and three means over ever
    /// narrower groups.
    pub fn of(&self, groups: &Groups, cell: Cell) -> [[f32; 6]; 2] {
        Side::BOTH.map(|side| {
            let [mean, median, high] = self.own[side as usize][cell.entity(side) as usize];
            let mut wider = mean;
            let [a, b, c] = [0, 1, 2].map(|step| {
                let index = 3 * side as usize + step;
                let found =
                    groups.crossing(CROSSINGS[index], cell).and_then(|key| self.crossed[index].get(&key));
                wider = found.map_or(wider, |[sum, count]| (sum + PRIOR_ROWS * wider) / (count + PRIOR_ROWS));
                wider
            });
            [mean, median, high, a, b, c]
        })
    }

    pub fn save(&self, out: &mut Writer) {
        for side in Side::BOTH {
            out.put(side.noun(), self.own[side as usize].as_flattened());
        }
        for (index, table) in self.crossed.iter().enumerate() {
            let mut keys: Vec<u64> = table.keys().copied().collect();
            keys.sort_unstable();
            let mut out = out.scope(index);
            out.put("totals", &keys.iter().flat_map(|key| table[key]).collect::<Vec<_>>());
            out.put("keys", &keys);
        }
    }

    pub fn load(saved: &Reader, shape: Shape) -> Result<Self> {
        let [users, services] = Side::BOTH.map(|side| saved.get_finite(side.noun(), &[shape.count(side), 3]));
        let crossed = (0..CROSSINGS.len()).map(|index| {
            let saved = saved.scope(index);
            let keys: Vec<u64> = saved.get("keys")?;
            let totals = saved.get_finite("totals", &[keys.len(), 2])?;
            match totals.iter().all(|&total| total >= 0.0) {
                true => Ok(keys.into_iter().zip(totals.as_chunks().0.iter().copied()).collect()),
                false => Err(Error::damaged("a total is negative")),
            }
        });
        Ok(Self {
            own: [users?, services?].map(|flat| flat.as_chunks().0.to_vec()),
            crossed: crossed.collect::<Result<_>>()?,
        })
    }
}
