//! The set of sites that is worth the most, where each user takes its best site of the set.

use qoscast_core::{Result, Run};
use rayon::prelude::*;

/// The exact search gives up after looking at about so many cells.
const EXACT_EFFORT: usize = 300_000_000;
/// Trying a site takes as long as so many cells, beside its own.
const CELLS_PER_TRY: usize = 100;
const MOST_SWAP_ROUNDS: usize = 10;
/// Smaller gains than this are rounding.
const NEGLIGIBLE: f64 = 1e-7;

/// What each site is worth to each user, a site at a time. None is negative, and a set is worth about 1 at most.
pub(super) struct Utilities {
    pub users: usize,
    pub cells: Vec<f32>,
}

pub(super) struct Selection {
    /// The kept sites come first.
    pub sites: Vec<usize>,
    /// Whether no other set is worth more.
    pub exact: bool,
}

impl Utilities {
    fn sites(&self) -> usize {
        self.cells.len() / self.users
    }

    fn of_site(&self, site: usize) -> &[f32] {
        &self.cells[site * self.users..][..self.users]
    }

    /// Raises each user's `best` to what `site` offers.
    pub fn add(&self, site: usize, best: &mut [f32]) {
        best.iter_mut().zip(self.of_site(site)).for_each(|(best, &utility)| *best = best.max(utility));
    }

    /// Each user's best among `sites`.
    pub fn best_of<'a>(&self, sites: impl IntoIterator<Item = &'a usize>) -> Vec<f32> {
        let mut best = vec![0.0; self.users];
        sites.into_iter().for_each(|&site| self.add(site, &mut best));
        best
    }

    /// What `site` adds for users who already have `best`.
    pub fn gain(&self, site: usize, best: &[f32]) -> f64 {
        const LANES: usize = 16;
        let above = |utility: f32, best: f32| if utility > best { utility - best } else { 0.0 };
        let blocks = self.of_site(site).chunks(64 * LANES).zip(best.chunks(64 * LANES));
        let sums = blocks.map(|(utilities, best)| {
            // Separate sums let the compiler use vectors.
            let ((utilities, last_utilities), (best, last_best)) =
                (utilities.as_chunks::<LANES>(), best.as_chunks::<LANES>());
            let mut sums = [0.0; LANES];
            for (utilities, best) in utilities.iter().zip(best) {
                sums = std::array::from_fn(|lane| sums[lane] + above(utilities[lane], best[lane]));
            }
            let rest = last_utilities.iter().zip(last_best).map(|(&utility, &best)| above(utility, best));
            f64::from(sums.into_iter().chain(rest).sum::<f32>())
        });
        sums.sum()
    }

    /// The site outside `taken` that adds the most to `best`, and its gain.
    pub fn best_addition(&self, best: &[f32], taken: &[usize]) -> Option<(usize, f64)> {
        let mut is_free = vec![true; self.sites()];
        taken.iter().for_each(|&site| is_free[site] = false);
        let sites = (0..self.sites()).into_par_iter().with_min_len(1 + 100_000 / self.users);
        let gains = sites.filter(|&site| is_free[site]).map(|site| (site, self.gain(site, best)));
        gains.max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)))
    }

    /// Adds the best site to `sites` until they are `count`.
    pub fn greedy(&self, mut sites: Vec<usize>, count: usize, run: &Run) -> Result<Vec<usize>> {
        let mut best = self.best_of(&sites);
        while sites.len() < count
            && let Some((site, _)) = self.best_addition(&best, &sites)
        {
            self.add(site, &mut best);
            sites.push(site);
            run.check()?;
        }
        Ok(sites)
    }

    /// Replaces one site at a time, but none of the first `kept`, while that gains anything.
    fn swap(&self, sites: &mut [usize], kept: usize, run: &Run) -> Result<()> {
        let (free, mut unchanged) = (sites.len() - kept, 0);
        for place in (kept..sites.len()).cycle().take(MOST_SWAP_ROUNDS * free) {
            let others = self.best_of(sites[..place].iter().chain(&sites[place + 1..]));
            let own = self.gain(sites[place], &others);
            match self.best_addition(&others, sites) {
                Some((site, gain)) if gain > own + NEGLIGIBLE => (sites[place], unchanged) = (site, 1),
                _ => unchanged += 1,
            }
            if unchanged == free {
                break;
            }
            run.check()?;
        }
        Ok(())
    }

    /// The best set of `count` sites that has the first `kept`. The search begins with the sites of `start`.
    pub fn best_set(&self, kept: usize, count: usize, start: &[usize], run: &Run) -> Result<Selection> {
        let fixed = Vec::from_iter(0..kept);
        let mut sites = self.greedy(if start.is_empty() { &fixed } else { start }.to_vec(), count, run)?;
        self.swap(&mut sites, kept, run)?;
        if sites.len() <= kept + 1 || sites.len() == self.sites() {
            return Ok(Selection { sites, exact: true });
        }
        let (base, record) = (self.best_of(&fixed), total(&self.best_of(&sites)));
        let mut search = BranchAndBound { utilities: self, sites, record, path: fixed, effort: 0 };
        let exact = search.explore(&base, total(&base), &Vec::from_iter(kept..self.sites()));
        Ok(Selection { sites: search.sites, exact })
    }
}

pub(super) fn total(best: &[f32]) -> f64 {
    best.iter().copied().map(f64::from).sum()
}

struct BranchAndBound<'a> {
    utilities: &'a Utilities,
    /// The best set so far, which is worth `record`.
    sites: Vec<usize>,
    record: f64,
    path: Vec<usize>,
    effort: usize,
}

impl BranchAndBound<'_> {
    /// Tries every way to complete `path` from `open`. False if the effort ran out first.
    fn explore(&mut self, best: &[f32], utility: f64, open: &[usize]) -> bool {
        let missing = self.sites.len() - self.path.len();
        if missing == 0 {
            self.sites.clone_from(&self.path);
            self.record = utility;
            return true;
        }
        self.effort += (open.len() + 1) * (self.utilities.users + CELLS_PER_TRY);
        if self.effort > EXACT_EFFORT {
            return false;
        }
        let mut gains = Vec::from_iter(open.iter().map(|&site| (site, self.utilities.gain(site, best))));
        gains.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (open, gains): (Vec<usize>, Vec<f64>) = gains.into_iter().unzip();
        for (index, next) in gains.windows(missing).enumerate() {
            // Sites together never gain more than they do one by one.
            if utility + next.iter().sum::<f64>() <= self.record + NEGLIGIBLE {
                break;
            }
            let mut raised = best.to_vec();
            self.utilities.add(open[index], &mut raised);
            self.path.push(open[index]);
            let finished = self.explore(&raised, utility + next[0], &open[index + 1..]);
            self.path.pop();
            if !finished {
                return false;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn the_search_finds_what_trying_every_set_finds() {
        let (run, users, sites, mut greedy_misses) = (Run::new(0), 37, 11, 0);
        for case in 0..60 {
            let mut rng = run.rng(case);
            let cells = (0..users * sites).map(|_| rng.random::<f32>().powi(4) / users as f32).collect();
            let (utilities, kept, count) =
                (Utilities { users, cells }, case as usize % 3, 2 + case as usize % 5);
            let sets = (0..1_u32 << sites).filter(|set| set.count_ones() as usize == count);
            let sets = sets.filter(|set| set.trailing_ones() as usize >= kept);
            let utility = |sites: &[usize]| total(&utilities.best_of(sites));
            let most = sets
                .map(|set| utility(&Vec::from_iter((0..sites).filter(|site| set >> site & 1 == 1))))
                .fold(0.0, f64::max);
            let found = utilities.best_set(kept, count, &[], &run).unwrap();
            assert!(found.exact && found.sites.len() == count && (0..kept).eq(found.sites[..kept].to_vec()));
            assert!((utility(&found.sites) - most).abs() < 1e-6, "case {case}");
            let mut swapped = utilities.greedy(Vec::from_iter(0..kept), count, &run).unwrap();
            let greedy = utility(&swapped);
            utilities.swap(&mut swapped, kept, &run).unwrap();
            assert!(utility(&swapped) >= greedy);
            greedy_misses += usize::from(greedy < most - 1e-6);
        }
        assert!(greedy_misses > 5, "{greedy_misses}");
    }
}
