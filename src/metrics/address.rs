//! Addresses: one slot per dimension, holding a member or the sentinel of a rolled-up dimension.

use itertools::Itertools;
use percent_encoding::percent_decode_str;

use super::GroupingSet;
use crate::diagnostic::wording::count;
use crate::diagnostic::{Result, problem};

pub const SEPARATOR: &str = "::";
const NULL: &str = "(null)";
const EMPTY: &str = "(empty)";

/// A value of a dimension, in its text form; `None` is NULL.
pub type Member = Option<String>;

pub fn sentinel(dimension: &str) -> String {
    format!("dim_{dimension}")
}

/// The address of the grand total, which is also the long table's `dim_key`.
pub fn dim_key(dimensions: &[String]) -> String {
    dimensions.iter().map(|name| sentinel(name)).join(SEPARATOR)
}

pub fn label(member: &Member) -> &str {
    match member.as_deref() {
        None => NULL,
        Some("") => EMPTY,
        Some(text) => text,
    }
}

/// The member that a user means by a label.
pub fn from_label(text: &str) -> Member {
    match text {
        NULL => None,
        EMPTY => Some(String::new()),
        _ => Some(text.to_owned()),
    }
}

/// A member as it stands in an address, where it cannot be taken for anything else.
pub fn encode(member: &Member) -> String {
    let Some(text) = member.as_deref().filter(|text| !text.is_empty()) else {
        return label(member).to_owned();
    };
    let reserved = text.starts_with("dim_") || matches!(text, "*" | NULL | EMPTY);
    let mut encoded = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let before_hex =
            text.as_bytes().get(at + 1..at + 3).is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit));
        if c == ':' || c == '%' && before_hex || at == 0 && reserved {
            encoded += &format!("%{:02X}", c as u32);
        } else {
            encoded.push(c);
        }
    }
    encoded
}

pub fn decode(slot: &str) -> Member {
    from_label(slot).map(|text| percent_decode_str(&text).decode_utf8_lossy().into_owned())
}

#[derive(Clone, Debug, PartialEq)]
pub enum Slot {
    RolledUp,
    /// `*`: each real member.
    Any,
    Members(Vec<Member>),
}

/// The series of one grouping set that a report asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern(pub Vec<Slot>);

impl Pattern {
    pub fn parse(text: &str, dimensions: &[String]) -> Result<Self> {
        let slots: Vec<_> = text.split(SEPARATOR).filter(|_| !text.is_empty()).collect();
        if slots.len() != dimensions.len() {
            return Err(problem!(
                "this address has {}, but the cube has {}",
                count(slots.len(), "slot"),
                dimensions.len()
            )
            .note(format!("the grand total is `{}`", dim_key(dimensions)))
            .help("addresses by name, such as `by: [region]`, survive a change of the cube list"));
        }
        let slots = slots.iter().zip(dimensions).enumerate().map(|(index, (&slot, dimension))| match slot {
            "*" => Ok(Slot::Any),
            _ if slot == sentinel(dimension) => Ok(Slot::RolledUp),
            _ if slot.starts_with("dim_") => Err(problem!("slot {} is not `{slot}`", index + 1)
                .help(format!("it is `{}` in `{}`", sentinel(dimension), dim_key(dimensions)))),
            _ => Ok(Slot::Members(vec![decode(slot)])),
        });
        slots.collect::<Result<_>>().map(Self)
    }

    pub fn by_name<'a>(
        named: impl IntoIterator<Item = (&'a str, Slot)>,
        dimensions: &[String],
    ) -> Result<Self> {
        let mut slots = vec![Slot::RolledUp; dimensions.len()];
        for (name, slot) in named {
            let unknown = || problem!("the cube has no dimension `{name}`").suggest(name, dimensions);
            slots[dimensions.iter().position(|known| known == name).ok_or_else(unknown)?] = slot;
        }
        Ok(Self(slots))
    }

    /// As [`Self::parse`] reads it. Of several members in a slot, the first is written.
    pub fn to_text(&self, dimensions: &[String]) -> String {
        let slot = |(slot, dimension): (&Slot, &String)| match slot {
            Slot::RolledUp => sentinel(dimension),
            Slot::Any => "*".to_owned(),
            Slot::Members(members) => encode(&members[0]),
        };
        self.0.iter().zip(dimensions).map(slot).join(SEPARATOR)
    }

    pub fn set(&self) -> GroupingSet {
        GroupingSet::rolling_up(self.0.iter().positions(|slot| *slot == Slot::RolledUp))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_member_comes_back_from_its_address(
            member in prop::option::of("(dim_|\\*|\\(null\\)|\\(empty\\)|:|%|3A|25|é|x| ){0,4}")
        ) {
            let address = format!("{}::dim_b", encode(&member));
            let pattern = Pattern::parse(&address, &["a".into(), "b".into()]).unwrap();
            prop_assert_eq!(pattern.0, [Slot::Members(vec![member]), Slot::RolledUp]);
        }

        #[test]
        fn any_pattern_that_is_read_is_written_back(
            slots in prop::collection::vec("(dim_a|dim_b|\\*|\\(null\\)|:|%|3A|FF|\\PC){0,3}", 1..4)
        ) {
            let dimensions = &["a".to_owned(), "b".to_owned(), "c".to_owned()][..slots.len()];
            if let Ok(pattern) = Pattern::parse(&slots.join(SEPARATOR), dimensions) {
                prop_assert_eq!(Pattern::parse(&pattern.to_text(dimensions), dimensions), Ok(pattern));
            }
        }
    }
}
