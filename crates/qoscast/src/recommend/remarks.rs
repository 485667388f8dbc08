//! What a ranking says beside its figures.

use std::collections::{BTreeMap, BTreeSet};

use qoscast_core::{Parameter, Run, Side, message};
use qoscast_live::{Direction, Effect, Scope};

use crate::Model;

const MOST_NOTICES: usize = 5;

/// Whether an incident is worth a word in a ranking.
pub(super) fn is_notable(effect: &Effect) -> bool {
    match effect.direction {
        Direction::Failing => effect.chance >= 0.1,
        _ => effect.chance >= 0.25 && effect.factor.ln().abs() >= 0.1,
    }
}

#[derive(Default)]
pub(super) struct Remarks {
    /// The incidents that moved a service within a ranking, or out of it.
    moved: BTreeMap<(Scope, Direction), Effect>,
    /// The services in a ranking that are no longer probed.
    silent: BTreeSet<u32>,
    /// Whether a machine was left out of its own ranking.
    pub left_out_self: bool,
}

impl Remarks {
    pub fn moved_by(&mut self, effects: &[Effect]) {
        self.moved.extend(effects.iter().map(|effect| ((effect.scope, effect.direction), *effect)));
    }

    /// The note of a service that is listed.
    pub fn note(&mut self, model: &Model, service: u32, effects: &[Effect]) -> Option<String> {
        self.moved_by(effects);
        let mut parts = Vec::from_iter(effects.iter().map(|effect| model.describe_effect(effect)));
        if model.live().is_silent(&model.world(), service) {
            self.silent.insert(service);
            parts.push("silent, so these figures are old".into());
        }
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    pub fn add(&mut self, other: Self) {
        self.moved.extend(other.moved);
        self.silent.extend(other.silent);
        self.left_out_self |= other.left_out_self;
    }

    pub fn report(self, model: &Model, run: &Run) {
        if self.left_out_self {
            run.notice(
                message!["the users and the services are the same machines, so none is ranked for itself"]
                    .advise(message![Parameter::IncludeSelf, " changes that"]),
            );
        }
        let mut moved = Vec::from_iter(self.moved.into_values());
        moved.sort_by_key(|effect| effect.scope.ids());
        for effect in moved.iter().take(MOST_NOTICES) {
            run.notice(format!("an incident changed the ranking: {}", model.describe_effect(effect)));
        }
        if moved.len() > MOST_NOTICES {
            run.notice(format!("{} more incidents changed the ranking", moved.len() - MOST_NOTICES));
        }
        if !self.silent.is_empty() {
            let ids = &model.entities(Side::Service).ids;
            let names =
                Vec::from_iter(self.silent.iter().take(MOST_NOTICES).map(|&service| ids.name(service)));
            let more = if self.silent.len() > names.len() { " and more" } else { "" };
            run.notice(format!(
                "silent while other services are still probed, and so ranked on old figures: {}{more}",
                names.join(", ")
            ));
        }
    }
}
