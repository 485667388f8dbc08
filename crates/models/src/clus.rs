//! CLUS: means over k-means clusters of slices, users and services.

use qoscast_core::settings::within;
use qoscast_core::{
    Cell, Error, Estimator, Input, Predictor, Reader, Result, Rng, Row, Run, Settings, Shape, Side, Training,
    Writer,
};
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{Slices, check_memory, mean_value};
use crate::means::{by_entity, by_group};

const MOST_ROUNDS: usize = 50;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clus {
    /// Of slices, of users and of services.
    pub clusters: usize,
}

impl Default for Clus {
    fn default() -> Self {
        Self { clusters: 10 }
    }
}

impl Settings for Clus {
    const NAME: &'static str = "clus";
    const SUMMARY: &'static str = "Means over clusters of slices, users and services";

    fn check(&self) -> Result<()> {
        within("clusters", self.clusters, 1..=200)
    }
}

/// The mean of each of `count` groups; `empty` stands in for a group without rows.
fn means(
    rows: &[Row],
    count: usize,
    group: impl Fn(&Row) -> usize,
    empty: impl Fn(usize) -> f32,
) -> Vec<f32> {
    (0..)
        .zip(by_group(rows, count, group))
        .map(|(group, mean)| mean.unwrap_or_else(|| empty(group)))
        .collect()
}

/// The cluster of each point, by Lloyd's algorithm from a k-means++ start.
pub(crate) fn k_means(
    points: &[f32],
    dimensions: usize,
    clusters: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Vec<u32>> {
    let distance = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>();
    let points: Vec<&[f32]> = points.chunks(dimensions).collect();
    let (mut centres, mut gaps) = (Vec::new(), vec![1e30; points.len()]);
    // The draw fails once every point is a centre.
    while let (true, Ok(draw)) = (centres.len() < clusters, WeightedIndex::new(&gaps)) {
        run.check()?;
        let centre = points[draw.sample(rng)];
        gaps.iter_mut().zip(&points).for_each(|(gap, point)| *gap = distance(point, centre).min(*gap));
        centres.push(centre.to_vec());
    }
    let mut members: Vec<u32> = Vec::new();
    let task = run.task("clustering", MOST_ROUNDS as u64);
    for _ in 0..MOST_ROUNDS {
        task.advance(1)?;
        let nearest = points.par_iter().map(|point| {
            let distances = (0..).zip(&centres).map(|(cluster, centre)| (cluster, distance(point, centre)));
            distances.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(cluster, _)| cluster)
        });
        if std::mem::replace(&mut members, nearest.collect()) == members {
            break;
        }
        let mut counts = vec![0.0; centres.len()];
        for (point, &cluster) in points.iter().zip(&members) {
            let (centre, count) = (&mut centres[cluster as usize], &mut counts[cluster as usize]);
            *count += 1.0;
            centre.iter_mut().zip(*point).for_each(|(mean, value)| *mean += (value - *mean) / *count);
        }
    }
    Ok(members)
}

pub struct Clusters {
    count: usize,
    slices: Slices,
    /// The cluster of each user, each service and each slice.
    members: [Vec<u32>; 3],
    /// The mean of each triple of clusters.
    cube: Vec<f32>,
    /// Rising: each pair and cluster of slices that has rows.
    keys: Vec<u64>,
    /// The mean for each of `keys`.
    own: Vec<f32>,
}

impl Clusters {
    fn period(&self, time: u32) -> usize {
        self.members[2][self.slices.of(time)] as usize
    }

    fn key(&self, cell: Cell) -> u64 {
        let pair = u64::from(cell.user) * self.members[1].len() as u64 + u64::from(cell.service);
        pair * self.count as u64 + self.period(cell.time) as u64
    }

    fn place(&self, cell: Cell) -> usize {
        let [user, service] =
            Side::BOTH.map(|side| self.members[side as usize][cell.entity(side) as usize] as usize);
        (user * self.count + service) * self.count + self.period(cell.time)
    }
}

impl Estimator for Clus {
    type Fitted = Clusters;
    const COSTLY_REFIT: bool = true;
    const INPUT: Input = Input::Cells;

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        let bytes = 28.0 * rows as f64 + 20.0 * (shape.users.max(shape.services) * self.clusters) as f64;
        check_memory(Self::NAME, bytes, format_args!("{rows} values in {} clusters", self.clusters))
    }

    fn fit(&self, data: &Training, run: &Run) -> Result<Clusters> {
        let (count, rows, slices, mut rng) = (self.clusters, data.rows, Slices::new(data), run.rng(0));
        let overall = mean_value(rows);
        let periods = k_means(
            &means(rows, slices.len(), |row| slices.of(row.time), |_| overall),
            1,
            count,
            &mut rng,
            run,
        )?;
        let [users, services] = Side::BOTH.map(|side| {
            let usual = by_entity(rows, data.shape, side);
            let group = |row: &Row| row.entity(side) as usize * count + periods[slices.of(row.time)] as usize;
            let profiles =
                means(rows, usual.len() * count, group, |group| usual[group / count].unwrap_or(overall));
            k_means(&profiles, count, count, &mut rng, run)
        });
        let members = [users?, services?, periods];
        let mut model =
            Clusters { count, slices, members, cube: Vec::new(), keys: Vec::new(), own: Vec::new() };

        let of_service_cluster =
            means(rows, count, |row| model.members[1][row.service as usize] as usize, |_| overall);
        model.cube = means(
            rows,
            count.pow(3),
            |row| model.place(row.cell()),
            |place| of_service_cluster[place / count % count],
        );
        for pair in rows.chunk_by(|a, b| (a.user, a.service) == (b.user, b.service)) {
            run.check()?;
            let mut pair = pair.to_vec();
            pair.sort_by_key(|row| model.period(row.time));
            let periods = pair.chunk_by(|a, b| model.period(a.time) == model.period(b.time));
            let (keys, own): (Vec<_>, Vec<_>) =
                periods.map(|rows| (model.key(rows[0].cell()), mean_value(rows))).unzip();
            model.keys.extend(keys);
            model.own.extend(own);
        }
        Ok(model)
    }

    fn refit(&self, _: Clusters, all: &Training, run: &Run) -> Result<Clusters> {
        self.fit(all, run)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Clusters> {
        let (count, slices, keys) = (self.clusters, Slices::load(saved, shape)?, saved.get::<u64>("keys")?);
        let [users, services, periods] =
            [0, 1, 2].map(|mode| saved.scope(mode).get_indices("members", count));
        let members = [users?, services?, periods?];
        if members.each_ref().map(Vec::len) != [shape.users, shape.services, slices.len()] {
            return Err(Error::damaged("its clusters are incomplete"));
        }
        let (cube, own) = (saved.get_finite("cube", &[count; 3])?, saved.get_finite("own", &[keys.len()])?);
        Ok(Clusters { count, slices, members, cube, keys, own })
    }
}

impl Predictor for Clusters {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        for (&cell, out) in cells.iter().zip(out) {
            *out = self
                .keys
                .binary_search(&self.key(cell))
                .map_or_else(|_| self.cube[self.place(cell)], |at| self.own[at]);
        }
    }

    fn save(&self, out: &mut Writer) {
        for (mode, members) in self.members.iter().enumerate() {
            out.scope(mode).put("members", members);
        }
        self.slices.save(out);
        out.put("cube", &self.cube);
        out.put("keys", &self.keys);
        out.put("own", &self.own);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Sample;

    #[test]
    fn a_pair_gives_its_mean_in_like_slices_and_else_its_clusters_does() {
        // Odd slices are busy, the first two users and services are fast, and pair (0, 0) stands out.
        let sample = Sample::from_fn([4, 4, 4], |u, s, t| match (u, s, t) {
            (0, 0, 3) | (1, 1, 1 | 3) => None,
            (0, 0, 1) => Some(106.0),
            _ => Some((1 + 40 * (u / 2) + 60 * (s / 2) + 100 * (t % 2)) as f32),
        });
        let model = sample.fit(&Clus { clusters: 2 });
        assert_eq!(Sample::ask(&model, 0, 0, 3), 106.0);
        assert_eq!(Sample::ask(&model, 1, 1, 3), (106.0 + 4.0 * 101.0) / 5.0);
    }
}
