//! Loads the `webhook` step.

use super::{
    step_file::{HookType, WebhookEntry},
    step_load::{Loaded, StepLoader},
};
use crate::{
    input::Position,
    steps::{Admission, Hook},
};

impl StepLoader<'_> {
    pub(super) fn hook(&self, entry: WebhookEntry, at: Position) -> Loaded<Hook> {
        let WebhookEntry { kind, rules, settings, when, deny, patch, convert } = entry;
        let admission = kind != HookType::Conversion;
        let misplaced = [
            ("rules", rules.is_some() && !admission),
            ("settings", settings.is_some() && !admission),
            ("deny", deny.is_some() && !admission),
            ("when", when.is_some() && deny.is_none() && patch.is_none()),
            ("patch", patch.is_some() && (kind != HookType::Mutating || deny.is_some())),
            ("convert", convert.is_some() && admission),
        ];
        if let Some((key, _)) = misplaced.into_iter().find(|(_, misplaced)| *misplaced) {
            let hint = "a validating webhook can `deny`, a mutating one `deny` or `patch`, a conversion one `convert`";
            return Err(self.refuse(at, format!("`{key}` has no effect on this webhook"), hint));
        }
        if !admission {
            let conversions = convert.unwrap_or_default().0;
            conversions
                .iter()
                .try_for_each(|conversion| self.template(&conversion.patch, &["object"]))?;
            return Ok(Hook::Conversion(conversions));
        }
        let rules = rules.ok_or_else(|| {
            let hint =
                "such as `rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`";
            self.refuse(at, "an admission webhook needs `rules`", hint)
        })?;
        [&rules]
            .into_iter()
            .chain(&settings)
            .try_for_each(|template| self.template(template, &[]))?;
        patch.iter().try_for_each(|patch| self.template(patch, &["request"]))?;
        when.iter()
            .try_for_each(|when| self.located(when.at, self.check(&["request"], |known| when.check(known))))?;
        Ok(Hook::Admission(Box::new(Admission {
            mutating: kind == HookType::Mutating,
            rules,
            settings,
            when: when.map(|when| when.value),
            deny: deny.map(|deny| self.text(deny, &["request"])).transpose()?,
            patch,
        })))
    }
}
