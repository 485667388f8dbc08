//! Small training sets for the tests of the point models.

use qoscast_core::{Cell, Entities, Estimator, Features, Predictor, Row, Run, Shape, Training};

pub struct Sample {
    pub rows: Vec<Row>,
    pub validation: Vec<Row>,
    pub shape: Shape,
    pub features: [Features; 2],
}

fn entities(count: usize, columns: &[(&str, &[&str])]) -> Features {
    let mut entities = Entities::default();
    for index in 0..count {
        let entity = entities.ids.intern(&index.to_string());
        for (name, values) in columns {
            entities.column_mut(name).set(entity, values[index]);
        }
    }
    Features::new(&entities)
}

impl Sample {
    /// The cells of a user × service × time tensor for which `value` gives one.
    pub fn from_fn(
        [users, services, slices]: [usize; 3],
        value: impl Fn(u32, u32, u32) -> Option<f32>,
    ) -> Self {
        let rows = (0..users * services * slices).filter_map(|i| {
            let [user, service, time] =
                [i / slices / services, i / slices % services, i % slices].map(|x| x as u32);
            Some(Row { user, service, time, value: value(user, service, time)? })
        });
        Self {
            rows: rows.collect(),
            validation: Vec::new(),
            shape: Shape { users, services, slices },
            features: [entities(users, &[]), entities(services, &[])],
        }
    }

    /// One line for each user, with 0 for a missing value.
    pub fn matrix<const SERVICES: usize>(lines: &[[f32; SERVICES]]) -> Self {
        Self::from_fn([lines.len(), SERVICES, 1], |u, s, _| {
            Some(lines[u as usize][s as usize]).filter(|&v| v > 0.0)
        })
    }

    pub fn with_attributes(mut self, users: &[(&str, &[&str])], services: &[(&str, &[&str])]) -> Self {
        self.features = [entities(self.shape.users, users), entities(self.shape.services, services)];
        self
    }

    pub fn training(&self) -> Training<'_> {
        let [users, services] = &self.features;
        Training {
            rows: &self.rows,
            validation: &self.validation,
            shape: self.shape,
            users,
            services,
            scale: 1.0,
        }
    }

    pub fn fit<E: Estimator>(&self, settings: &E) -> E::Fitted {
        settings.fit(&self.training(), &Run::new(0)).unwrap()
    }

    pub fn ask(model: &impl Predictor, user: u32, service: u32, time: u32) -> f32 {
        let mut out = [0.0];
        model.predict(&[Cell { user, service, time }], &mut out);
        out[0]
    }
}
