/// A distribution whose cumulative probability is linear between knots. Two knots at one value
/// make a point mass. Median, mean, quantiles and chances all come from it, so they agree.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    /// (value, probability of at most that value); neither falls, and the second runs from 0 to 1.
    pub knots: Vec<(f32, f32)>,
}

/// The line through two points, at `x` between them.
fn between((x0, y0): (f32, f32), (x1, y1): (f32, f32), x: f32) -> f32 {
    match x >= x1 {
        true => y1,
        false => (y0 + (y1 - y0) * ((x - x0) / (x1 - x0))).min(y1),
    }
}

impl Distribution {
    pub fn quantile(&self, level: f32) -> f32 {
        let swap = |(value, p): (f32, f32)| (p, value);
        match self.knots.partition_point(|&(_, p)| p < level) {
            0 => self.knots[0].0,
            next if next == self.knots.len() => self.knots[next - 1].0,
            next => between(swap(self.knots[next - 1]), swap(self.knots[next]), level),
        }
    }

    pub fn median(&self) -> f32 {
        self.quantile(0.5)
    }

    fn chance_at(&self, next: usize, value: f32) -> f32 {
        match next {
            0 => 0.0,
            next if next == self.knots.len() => 1.0,
            next => between(self.knots[next - 1], self.knots[next], value),
        }
    }

    pub fn chance_at_most(&self, value: f32) -> f32 {
        self.chance_at(self.knots.partition_point(|&(x, _)| x <= value), value)
    }

    pub fn chance_below(&self, value: f32) -> f32 {
        self.chance_at(self.knots.partition_point(|&(x, _)| x < value), value)
    }

    fn sum_over_segments(&self, term: impl Fn((f32, f32), (f32, f32)) -> f32) -> f32 {
        self.knots.array_windows().map(|&[a, b]| term(a, b)).sum()
    }

    pub fn mean(&self) -> f32 {
        self.sum_over_segments(|(x0, p0), (x1, p1)| (p1 - p0) * 0.5 * (x0 + x1))
    }

    /// The integral of F(1 − F): half the expected gap between two draws.
    pub fn spread(&self) -> f32 {
        self.sum_over_segments(|(x0, p0), (x1, p1)| {
            (x1 - x0) * (0.5 * (p0 + p1) - (p0 * p0 + p0 * p1 + p1 * p1) / 3.0).max(0.0)
        })
    }

    /// The mixture of `members`, which are (distribution, weight). It is exact at about a hundred
    /// knots, which follow the members' quantiles.
    pub fn pooled(members: &[(Self, f32)]) -> Self {
        const LEVELS: [f32; 13] = [0.0, 0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99, 1.0];
        const MOST_STEPS: usize = 96;
        let mut values: Vec<f32> = members.iter().flat_map(|(d, _)| LEVELS.map(|l| d.quantile(l))).collect();
        values.sort_unstable_by(f32::total_cmp);
        let steps = MOST_STEPS.min(values.len() - 1);
        let total: f32 = members.iter().map(|(_, weight)| weight).sum();
        let mut knots = Vec::with_capacity(2 * steps + 2);
        let mut grid: Vec<f32> = (0..=steps).map(|step| values[step * (values.len() - 1) / steps]).collect();
        grid.dedup();
        knots.extend(grid.iter().flat_map(|&value| [(value, 0.0); 2]));
        for (member, weight) in members {
            // The grid and the member's knots both rise, so one walk finds every place.
            let mut next = 0;
            for [below, at_most] in knots.as_chunks_mut().0 {
                let value = below.0;
                next += member.knots[next..].iter().take_while(|knot| knot.0 < value).count();
                let equal = member.knots[next..].iter().take_while(|knot| knot.0 == value).count();
                let chance = member.chance_at(next, value);
                below.1 += weight * chance;
                at_most.1 += weight * if equal == 0 { chance } else { member.chance_at(next + equal, value) };
            }
        }
        knots.iter_mut().for_each(|knot| knot.1 = (knot.1 / total).min(1.0));
        Self { knots }
    }

    /// Becomes the mixture in which `other` has this `chance`.
    pub fn mix_in(&mut self, other: &Self, chance: f32) {
        let mut values = Vec::from_iter(self.knots.iter().chain(&other.knots).map(|knot| knot.0));
        values.sort_by(f32::total_cmp);
        values.dedup();
        let knots = values.into_iter().flat_map(|value| {
            let mixed =
                |of: fn(&Self, f32) -> f32| chance * of(other, value) + (1.0 - chance) * of(self, value);
            [Self::chance_below, Self::chance_at_most].map(|of| (value, mixed(of).min(1.0)))
        });
        self.knots = knots.collect();
    }

    /// Moves every value to the nearest of `allowed`, which rise.
    pub fn round_to(&mut self, allowed: &[f32]) {
        let (mut knots, mut reached) = (Vec::new(), 0.0);
        for (index, &value) in allowed.iter().enumerate() {
            let next = allowed.get(index + 1).map_or(1.0, |next| self.chance_at_most(0.5 * (value + next)));
            if next > reached {
                knots.extend([(value, reached), (value, next)]);
                reached = next;
            }
        }
        self.knots = knots;
    }

    /// Becomes the mixture of `base` and point masses at `samples`, which are (value, weight) and
    /// sorted by value.
    pub fn set_mixture(&mut self, base: &Self, base_weight: f32, samples: &[(f32, f32)]) {
        let total = base_weight + samples.iter().map(|&(_, weight)| weight).sum::<f32>();
        self.knots.clear();
        let (mut next, mut mass) = (0, 0.0);
        let mut push = |value: f32, p: f32, mass: f32| {
            self.knots.push((value, ((p * base_weight + mass) / total).min(1.0)));
        };
        for &(value, weight) in samples {
            while let Some(&(x, p)) = base.knots.get(next).filter(|knot| knot.0 <= value) {
                push(x, p, mass);
                next += 1;
            }
            let p = base.chance_at(next, value);
            push(value, p, mass);
            mass += weight;
            push(value, p, mass);
        }
        for &(x, p) in &base.knots[next..] {
            push(x, p, mass);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Distribution;

    fn uniform() -> Distribution {
        Distribution { knots: vec![(0.0, 0.0), (6.0, 1.0)] }
    }

    #[test]
    fn a_uniform_has_its_known_summaries() {
        let d = uniform();
        assert_eq!((d.median(), d.mean(), d.quantile(0.25)), (3.0, 3.0, 1.5));
        assert_eq!([-1.0, 1.5, 7.0].map(|x| d.chance_at_most(x)), [0.0, 0.25, 1.0]);
        assert!((d.spread() - 1.0).abs() < 1e-6);
    }

    #[test]
    fn a_mixture_has_both_levels() {
        let mut d = Distribution { knots: vec![(1.0, 0.0), (2.0, 1.0)] };
        d.mix_in(&Distribution { knots: vec![(10.0, 0.0), (20.0, 1.0)] }, 0.75);
        assert_eq!((d.chance_at_most(5.0), d.quantile(0.625)), (0.25, 15.0));
        d.round_to(&[2.0, 12.0, 18.0]);
        assert_eq!([0.2, 0.6, 0.7].map(|level| d.quantile(level)), [2.0, 12.0, 18.0]);
    }

    #[test]
    fn a_mixture_jumps_at_its_samples() {
        let mut d = Distribution::default();
        d.set_mixture(&uniform(), 2.0, &[(3.0, 1.0), (10.0, 1.0)]);
        assert_eq!((d.chance_below(3.0), d.chance_at_most(3.0)), (0.25, 0.5));
        assert_eq!((d.quantile(0.3), d.quantile(0.9)), (3.0, 10.0));
        assert_eq!(d.mean(), 0.5 * 3.0 + 0.25 * 3.0 + 0.25 * 10.0);
    }
}
