//! A registry as a Mermaid flowchart.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Write};

use super::Registry;
use crate::Profile;

pub(super) struct Mermaid<'a>(pub(super) &'a Registry);

impl fmt::Display for Mermaid<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Keys such as `end` mean something to Mermaid, so nodes are numbered.
        let ids: HashMap<&str, usize> =
            self.0.profiles().enumerate().map(|(id, profile)| (&*profile.key, id)).collect();
        let id = |key: &str| ids.get(key).copied().unwrap_or_default();
        let mut groups = BTreeMap::<&str, Vec<&Profile>>::new();
        for profile in self.0.profiles() {
            groups
                .entry(self.0.root_of(&profile.key).unwrap_or(&profile.key))
                .or_default()
                .push(profile);
        }

        writeln!(f, "flowchart LR")?;
        for (root, members) in groups {
            let indent = if members.len() > 1 { "    " } else { "  " };
            if members.len() > 1 {
                writeln!(f, "  subgraph g{}[\"{}\"]", id(root), Label(root))?;
            }
            for profile in &members {
                let name = if *profile.name == *profile.key {
                    String::new()
                } else {
                    format!(": {}", profile.name)
                };
                let global = if profile.global { " (global)" } else { "" };
                writeln!(
                    f,
                    "{indent}a{}[\"{}{}{global}\"]",
                    id(&profile.key),
                    Label(&profile.key),
                    Label(&name)
                )?;
            }
            if members.len() > 1 {
                writeln!(f, "  end")?;
            }
        }
        for profile in self.0.profiles() {
            let from = id(&profile.key);
            for delegate in &profile.delegates {
                writeln!(f, "  a{from} -->|delegates| a{}", id(delegate.key()))?;
            }
            for handoff in &profile.handoffs {
                writeln!(f, "  a{from} ==>|hands off| a{}", id(handoff.key()))?;
            }
            for (index, step) in profile.steps.iter().enumerate() {
                writeln!(f, "  a{from} -.->|step {}| a{}", index + 1, id(step.key()))?;
            }
        }
        Ok(())
    }
}

/// Text that cannot end its label or be read as markup.
struct Label<'a>(&'a str);

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            ' ' | '-' | '_' | ':' | '.' | ',' => f.write_char(c),
            _ if c.is_alphanumeric() => f.write_char(c),
            _ if c.is_control() => f.write_char(' '),
            _ => write!(f, "#{};", u32::from(c)),
        })
    }
}
