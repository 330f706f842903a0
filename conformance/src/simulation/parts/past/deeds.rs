//! What must hold once a hub has answered that it has named, reverted, erased or deleted.

use syncline_wire::Epoch;
use syncline_wire::native::{Inquiry, Keys, Point, ReasonCode, Reply};

use super::{Asked, OWNER, PartsSimulation};
use crate::simulation::parts::checks::keys;
use crate::simulation::referee::{Broken, Promise};

impl PartsSimulation {
    pub(super) fn check_deed(
        &mut self,
        device: usize,
        asked: &Asked,
        inquiry: &Inquiry,
        reply: Reply,
    ) -> Result<(), Broken> {
        let model = &mut self.past.model;
        match (inquiry, reply) {
            (Inquiry::Name { name, .. }, Reply::Done { revision, .. }) => {
                model.versions.extend(
                    (revision >= model.deleted && model.deleted <= asked.head && !asked.is_upset)
                        .then(|| (name.clone(), revision)),
                );
                Ok(())
            }
            (Inquiry::Erase { .. } | Inquiry::Delete { .. }, Reply::Done { .. }) => {
                let head = model.head();
                model.erasures.iter_mut().for_each(|it| _ = it.answered.get_or_insert(head));
                model.gone.values_mut().for_each(|time| _ = time.get_or_insert(self.elapsed));
                let is_erasure = matches!(inquiry, Inquiry::Erase { .. });
                *(if is_erasure { &mut self.tally.erasures } else { &mut self.tally.deletions }) +=
                    1;
                self.check_rows()
            }
            _ if asked.is_upset => Ok(()),
            // There was no such room.
            (Inquiry::Erase { .. } | Inquiry::Delete { .. }, Reply::Refused(_))
                if asked.head == model.deleted =>
            {
                Ok(())
            }
            (Inquiry::Name { at: Some(at), .. }, Reply::Refused(reason)) => {
                self.check_refusal(asked, (&[at], &"-".into()), &reason)
            }
            (Inquiry::Revert { keys, to, message, .. }, Reply::Done { revision, .. }) => {
                self.check_revert((device, asked), (keys, to, message), revision)
            }
            (Inquiry::Revert { .. }, Reply::Refused(reason))
                if device != OWNER && reason.code == ReasonCode::Forbidden
                    || !self.past.policy.is_on() =>
            {
                Ok(())
            }
            (Inquiry::Revert { keys, to, .. }, Reply::Refused(reason)) => {
                self.check_refusal(asked, (&[to], keys), &reason)
            }
            (_, reply) => Err(Promise::TruePast.broken(format_args!("{inquiry:?} gets {reply:?}"))),
        }
    }

    /// Each cell is as it was, unless another save has changed it since the revert was asked for.
    fn check_revert(
        &mut self,
        (device, asked): (usize, &Asked),
        (wanted, to, message): (&Keys, &Point, &Option<String>),
        done: Epoch,
    ) -> Result<(), Broken> {
        let (model, readable) = (&self.past.model, self.readable(device));
        let Some(to) = self.epoch_of(to).filter(|to| *to >= model.deleted) else { return Ok(()) };
        let is_own = |other: &Option<String>| other == message;
        let meanwhile = &model.moments[asked.head.get() as usize + 1..=done.get() as usize];
        self.tally.reverts += u64::from(meanwhile.iter().any(|save| is_own(&save.message)));
        for key in keys()
            .filter(|key| wanted.covers(key) && readable.covers(key) && !self.may_hide(key, to))
        {
            let is_raced = meanwhile.iter().any(|save| {
                !is_own(&save.message)
                    && (save.changes.contains_key(&key) || save.author.is_empty())
            });
            let [then, now] = [to, done].map(|epoch| model.at(epoch).state.get(&key));
            Promise::TruePast.require(
                is_raced || then == now,
                format_args!("{key} is reverted to {now:?} at {done}, and was {then:?} at {to}"),
            )?;
        }
        Ok(())
    }
}
